// The controls that narrow a view. Each only changes the address.

import { h } from "./dom.js";
import { stepSpan } from "./format.js";
import { icon } from "./icons.js";
import { go, link } from "./route.js";
import { select } from "./widgets.js";

const withChosen = (names, chosen) => (chosen && !names.includes(chosen) ? [...names, chosen] : names);

export function splitFilter(route, splits, current) {
  const names = withChosen(splits, current);
  return names.length > 1 && select("Split", current, names.map((name) => [name, name]), (split) => go({ ...route, split }));
}

export function sourceFilter(route, sources) {
  const options = [["", "All"], ...withChosen(sources, route.source).map((name) => [name, name])];
  return (sources.length > 1 || route.source) && select("Source", route.source ?? "", options, (source) => go({ ...route, source }));
}

export function zoomReset(route, axis) {
  if (route.from === undefined && route.to === undefined) return h("span.note.hint", {}, "Click a step to open it. Drag to zoom.");
  return h("a.button.chosen", { href: link({ ...route, from: undefined, to: undefined }), title: "Show every step" },
    stepSpan(axis.from, axis.to), icon("close"));
}
