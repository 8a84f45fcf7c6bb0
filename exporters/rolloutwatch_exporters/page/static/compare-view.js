// Several runs on the same charts.

import { COMPARED } from "./chart-specs.js";
import { chartGrid, extrasSection, sharedAxis } from "./charts.js";
import { RUN_COLOURS } from "./colours.js";
import { h } from "./dom.js";
import { chartControls, sourceFilter, splitFilter } from "./filters.js";
import { UNKNOWN } from "./format.js";
import { align, frameOf, reasonShares } from "./frames.js";
import { icon } from "./icons.js";
import { go, link } from "./route.js";
import { pendingNote, seriesOf } from "./run-view.js";
import { metricColumns } from "./step-parts.js";
import { badge, section, swatch, table, waiting } from "./widgets.js";

const MOST_REASONS = 6;

const union = (lists) => [...new Set(lists.flat())];

function latestMetrics(frame) {
  const pairs = frame?.keys.map((key) => [key, frame.values(key).at(-1) ?? null]) ?? [];
  return Object.fromEntries(pairs.filter(([, value]) => value !== null));
}

function latestTable(route, runs) {
  const without = (name) => {
    const [run, ...compare] = runs.map((one) => one.name).filter((other) => other !== name);
    return link({ ...route, run, compare });
  };
  return h(
    "div.card.flush",
    {},
    table(
      [
        {
          title: "Run",
          kind: "name",
          cell: ({ name, colour }) => h("a.keyed", { href: link({ run: name }) }, swatch(colour), name),
        },
        {
          title: "Health",
          cell: ({ outline }) => (outline.data ? badge(outline.data.health) : outline.missing && "no such run"),
        },
        { title: "Latest step", kind: "number", cell: ({ frame }) => frame?.steps.at(-1) ?? UNKNOWN },
        ...metricColumns(),
        {
          title: "",
          kind: "tick",
          cell: ({ name }) => h("a.remove", { href: without(name), "aria-label": `Remove ${name}` }, icon("close")),
        },
      ],
      runs.map((run) => ({ ...run, metrics: latestMetrics(run.frame) })),
      (run) => run.name,
    ),
  );
}

function charts(route, runs) {
  const { steps, spreadOut } = align(runs.map(({ frame }) => frame));
  const choose = (step) =>
    go({ ...route, run: runs.find(({ frame }) => frame.steps.includes(step)).name, compare: [], step });
  const axis = sharedAxis(route, steps, { choose });
  const specOf = ([key, title, note, unit], valuesOf = (frame) => frame.values(key)) =>
    runs.some(({ frame }) => frame.has(key)) && {
      title,
      note,
      unit,
      series: runs.map(({ name, colour, frame }) => ({
        label: name,
        colour,
        values: spreadOut(frame, valuesOf(frame)),
      })),
    };
  const all = (name) => union(runs.map(({ series }) => series[name]));
  const reasons = union(all("reasons").map(({ name }) => name))
    .filter((name) => name !== "unknown")
    .slice(0, MOST_REASONS);
  const reasonSpecs = reasons
    .map((name) =>
      specOf([`stop_reason/${name}/ratio`, name, "Share of samples", "share"], (frame) => reasonShares(frame, name)),
    )
    .filter(Boolean);
  const pending = runs.reduce((sum, { series }) => sum + (series.pending ?? 0), 0);
  const tools = h(
    "div.tools",
    {},
    pendingNote(pending),
    steps.length > 1 && chartControls(route, axis),
    splitFilter(route, all("splits"), runs[0].series.split),
    sourceFilter(route, all("sources").sort()),
  );
  if (steps.length < 2) return section("By step", [h("p.note", {}, "Charts need more than one step."), tools]);
  return [
    section("By step", tools, chartGrid(COMPARED.map((one) => specOf(one)).filter(Boolean), axis)),
    reasonSpecs.length > 0 && section("Stop reasons", null, chartGrid(reasonSpecs, axis)),
    extrasSection(route, all("extras").sort(), (name) => specOf([`extra/${name}/mean`, name, "Mean", "score"]), axis),
  ];
}

export function compareView(route, store) {
  const split = route.split ?? seriesOf(store, route.run, route).data?.split;
  const runs = [route.run, ...route.compare].slice(0, RUN_COLOURS.length).map((name, place) => {
    const { data: series } = seriesOf(store, name, place ? { ...route, split } : route);
    return {
      name,
      series,
      frame: series && frameOf(series),
      colour: RUN_COLOURS[place],
      outline: store.get("run", { run: name }),
    };
  });
  const loaded = runs.filter(({ series }) => series);
  return [
    h("div.title", {}, h("h1", {}, `Comparing ${runs.length} runs`)),
    latestTable(route, runs),
    loaded.length ? charts(route, loaded) : store.isLoading && waiting("Loading the runs…"),
  ];
}
