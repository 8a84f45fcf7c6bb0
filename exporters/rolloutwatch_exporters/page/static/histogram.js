// How many rollouts took how many turns.

import { h } from "./dom.js";
import { count, percent, plural } from "./format.js";
import { roundStride } from "./scales.js";

const MOST_BARS = 50;
const FEWEST_BARS = 8;

/** `turns` holds `[turns, rollouts]` pairs in ascending order. */
export function histogram(turns) {
  const [lowest, highest] = [Math.min(turns[0][0], 1), turns.at(-1)[0]];
  const width = Math.max(roundStride((highest - lowest + 1) / MOST_BARS), 1);
  const start = width === 1 ? lowest : 0;
  const bars = Array(Math.max(Math.floor((highest - start) / width) + 1, FEWEST_BARS)).fill(0);
  for (const [value, rollouts] of turns) bars[Math.floor((value - start) / width)] += rollouts;

  const [total, tallest] = [bars.reduce((sum, one) => sum + one), Math.max(...bars)];
  const stride = Math.max(roundStride(tallest / 4), 1);
  const ticks = Array.from({ length: Math.ceil(tallest / stride) + 1 }, (_, index) => index * stride);
  const labelEvery = width * Math.max(roundStride(bars.length / 10), 1);
  return h(
    "div.histogram",
    { class: width > 1 ? "ranges" : null },
    ticks.map((tick) =>
      h("div.rule", { "--share": tick / ticks.at(-1), "aria-hidden": "true" }, h("span", {}, count(tick))),
    ),
    h(
      "ol",
      {},
      bars.map((rollouts, index) => {
        const from = start + index * width;
        const span = width === 1 ? plural(from, "turn") : `${count(from)}–${count(from + width - 1)} turns`;
        const words = `${span}: ${plural(rollouts, "rollout")} (${percent(rollouts / total)})`;
        const classes = [rollouts && "some", index > bars.length / 2 && "late"].filter(Boolean).join(" ");
        return h(
          "li",
          { key: index, class: classes, "--share": rollouts / ticks.at(-1), "aria-label": words, "data-words": words },
          from % labelEvery === 0 && h("span", { "aria-hidden": "true" }, count(from)),
        );
      }),
    ),
  );
}
