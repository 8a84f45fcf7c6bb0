// Which of the stylesheet's colours stands for what. The hues follow Okabe and Ito, for colour-blind readers.

export const RUN_COLOURS = ["blue", "orange", "green", "pink", "sky", "red"];
const BY_KIND = { length: "orange", turn_limit: "pink", error: "red", unknown: "grey" };
const FOR_REASONS = ["calm", "blue", "green", "yellow", "pink", "orange", "red"];

export const cssColour = (name) => `var(--${name})`;

/** The commonest reasons' colours by name. A length limit, a turn cap and an error look the same in every run. */
export function reasonColours(reasons) {
  const shown = reasons.slice(0, FOR_REASONS.length);
  const colours = new Map();
  const isFree = (colour) => colour && ![...colours.values()].includes(colour);
  for (const { name, kind } of shown) if (isFree(BY_KIND[kind])) colours.set(name, BY_KIND[kind]);
  for (const { name } of shown) if (!colours.has(name)) colours.set(name, FOR_REASONS.find(isFree));
  return colours;
}
