// The top of a run: its name, health and pace, and anything that was not counted.

import { h } from "./dom.js";
import { isOffline } from "./embedded.js";
import { UNKNOWN, count, plural, rate } from "./format.js";
import { link } from "./route.js";
import { badge, blindNote, emptyState, lastSample, meter, notice } from "./widgets.js";

export function noSuchRun(name) {
  const why = isOffline
    ? "This report does not hold it."
    : "It will appear here with its first sample. A run that has long been idle is forgotten.";
  return emptyState(
    ["There is no run called ", h("code", {}, name)],
    h("p", {}, why),
    h("a.button", { href: "#" }, "See all runs"),
  );
}

function showBlindChecks() {
  const list = document.getElementById("blind-checks");
  list.scrollIntoView({ block: "center" });
  list.focus({ preventScroll: true });
}

function facts(run) {
  const fact = (label, ...value) => h("div", { key: label }, h("dt", {}, label), h("dd", {}, value));
  const open = run.open.find(({ step }) => step === run.step);
  const progress =
    open?.started > 0 &&
    h(
      "span.progress",
      { title: `${count(open.samples)} of ${count(open.started)} rollouts have finished` },
      meter(open.samples / open.started, "accent"),
    );
  return h(
    "dl.facts",
    {},
    fact(
      "Step",
      run.step === null ? UNKNOWN : h("a", { href: link({ run: run.run, step: run.step }) }, run.step),
      progress,
    ),
    fact("Samples", count(run.samples)),
    run.rate !== null && fact("Rate", rate(run.rate)),
    run.running !== null && fact("Running", count(run.running)),
    run.last_sample !== null && fact("Last sample", lastSample(run, run)),
  );
}

function uncounted({ lost, rejected, invalid }) {
  const listed = (counts) =>
    Object.entries(counts)
      .map(([name, amount]) => `${name} ${count(amount)}`)
      .join(", ");
  const total = Object.values(lost).reduce((sum, amount) => sum + amount, 0);
  const sentences = [
    total > 0 && `Workers lost ${plural(total, "sample")} (${listed(lost)}), which these figures leave out.`,
    rejected > 0 && `${plural(rejected, "sample")} could not be counted.`,
    listed(invalid) && `Invalid values were taken as unknown: ${listed(invalid)}.`,
  ].filter(Boolean);
  return sentences.length > 0 && notice(total ? "warning" : "info", sentences.join(" "));
}

export function runHead(name, run) {
  return [
    h(
      "div.title",
      {},
      h("h1", {}, name),
      run && badge(run.health),
      run?.finished && h("span.tag", {}, "finished"),
      run && blindNote(run) && h("button.quiet", { onclick: showBlindChecks }, blindNote(run)),
      run && facts(run),
    ),
    run && uncounted(run),
  ];
}
