// Paints a chart on a canvas: axes, the steps of findings, and then stacks, bands and lines.

import { UNITS } from "./format.js";
import { COLUMN_PIXELS, spread, stretchesOf } from "./thin.js";

const WIDEST_BAR = 56;
const RANGE_OPACITY = 0.38;

export function paint(canvas, spec, layout) {
  const [ratio, style] = [devicePixelRatio, getComputedStyle(canvas)];
  canvas.width = Math.round(canvas.clientWidth * ratio);
  canvas.height = Math.round(canvas.clientHeight * ratio);
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  Object.assign(pen, { font: `11px ${style.fontFamily}`, lineJoin: "round", lineCap: "round" });
  const scene = {
    ...layout, pen, spec,
    snap: (position) => Math.round(position * ratio) / ratio,
    isOpen: (index) => spec.open.includes(spec.steps[index]),
    use(colour, opacity = 1) {
      pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--${colour}`);
      pen.globalAlpha = opacity;
    },
  };
  paintAxes(scene);
  paintFindings(scene);
  const drawn = spec.series.filter((series) => series.colour);
  if (spec.isStacked) return paintStack(scene, drawn);
  for (const series of drawn.filter((one) => one.over)) paintBand(scene, series);
  for (const series of drawn.filter((one) => !one.over).reverse()) paintLine(scene, series);
}

function paintAxes({ pen, spec, use, snap, left, right, bottom, xOf, yOf, xTicks, yTicks }) {
  Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
  for (const tick of yTicks) {
    use(tick === yTicks[0] ? "border-strong" : "grid");
    pen.fillRect(left, snap(yOf(tick)), right - left, 1);
    use("muted");
    pen.fillText(UNITS[spec.unit].tick(tick), left - 8, yOf(tick), left - 8);
  }
  Object.assign(pen, { textAlign: "center", textBaseline: "top" });
  for (const tick of xTicks) {
    const words = UNITS.count.tick(tick);
    pen.fillText(words, Math.min(xOf(tick), right + 10 - pen.measureText(words).width / 2), bottom + 9);
  }
}

/** Each severity is one path, so that findings that overlap do not darken each other. */
function paintFindings({ pen, spec, use, snap, left, right, top, bottom, xOf, gapPixels }) {
  for (const severity of ["info", "warning", "critical"]) {
    const spans = spec.findings
      .filter((finding) => finding.severity === severity && finding.last_step >= spec.from && finding.first_step <= spec.to)
      .map((finding) => [xOf(finding.first_step), xOf(finding.last_step)])
      .map(([from, to]) => [Math.max(from - Math.max(gapPixels / 2, 2), left), Math.min(to + Math.max(gapPixels / 2, 2), right)]);
    for (const [opacity, height] of [[0.1, bottom - top + 8], [0.9, 3]]) {
      use(`${severity}-mark`, opacity);
      pen.beginPath();
      for (const [from, to] of spans) pen.rect(snap(from), top - 8, snap(to) - snap(from), height);
      pen.fill();
    }
  }
}

/** The commonest reason goes on top, so that the rare ones share a baseline and their peaks rise over it. */
function paintStack({ pen, use, snap, columns, gapPixels, yOf, isOpen }, drawn) {
  const half = Math.min(Math.max(gapPixels / 2, COLUMN_PIXELS), WIDEST_BAR / 2);
  const space = gapPixels >= 6 ? Math.min(gapPixels * 0.08, 3) : 0;
  columns.forEach((column, place) => {
    const reach = (other) => Math.min(other ? Math.abs(other.x - column.x) / 2 : Math.max(gapPixels, COLUMN_PIXELS) / 2, half);
    const [from, to] = [snap(column.x - reach(columns[place - 1]) + space), snap(column.x + reach(columns[place + 1]) - space)];
    const bar = (low, high) => pen.fillRect(from, snap(yOf(high)), to - from, snap(yOf(low)) - snap(yOf(high)));
    let base = 0;
    const layers = drawn.toReversed().map(({ colour, values }) => {
      const { mean, high } = spread(values, column);
      return { colour, base, top: (base += mean), peak: Math.min(base - mean + high, 1) };
    });
    for (const layer of layers) {
      use(layer.colour, column.first === column.last && isOpen(column.last) ? 0.45 : 1);
      bar(layer.base, layer.top);
    }
    for (const layer of layers.filter(({ top, peak }) => peak > top + 1e-9).sort((a, b) => b.peak - a.peak)) {
      use(layer.colour, 0.6);
      bar(layer.top, layer.peak);
    }
  });
}

function paintBand({ pen, use, columns, yOf }, { values, over, colour, opacity }) {
  const floors = stretchesOf(over, columns);
  use(colour, opacity);
  stretchesOf(values, columns).forEach((stretch, index) => {
    const outline = [
      ...stretch.map((point) => [point.x, yOf(point.high)]),
      ...floors[index].toReversed().map((point) => [point.x, yOf(point.mean)]),
    ];
    trace(pen, outline);
    pen.lineWidth = 6;
    if (stretch.length > 1) pen.fill();
    else pen.stroke();
  });
}

function paintLine({ pen, use, snap, columns, yOf, gapPixels, isOpen }, { values, colour }) {
  const place = (point) => [point.x, yOf(point.mean)];
  for (const stretch of stretchesOf(values, columns)) {
    use(colour, RANGE_OPACITY);
    for (const { x, low, high } of stretch.filter((point) => point.high > point.low)) {
      const from = Math.floor(x / COLUMN_PIXELS) * COLUMN_PIXELS;
      pen.fillRect(snap(from), yOf(high), snap(from + COLUMN_PIXELS) - snap(from), yOf(low) - yOf(high));
    }
    use(colour);
    pen.lineWidth = gapPixels < 3 ? 1.25 : 1.75;
    const isFilling = isOpen(stretch.at(-1).last);
    const done = isFilling ? stretch.slice(0, -1) : stretch;
    trace(pen, done.map(place));
    pen.stroke();
    if (stretch.length === 1 || gapPixels > 28) done.forEach((point) => dot(pen, place(point), gapPixels < 3 ? 1.5 : 2.5));
    if (isFilling) {
      pen.setLineDash([2, 4]);
      trace(pen, stretch.slice(-2).map(place));
      pen.stroke();
      pen.setLineDash([]);
      dot(pen, place(stretch.at(-1)), 3.5);
      use("surface");
      dot(pen, place(stretch.at(-1)), 2);
    }
  }
}

function trace(pen, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
}

function dot(pen, [x, y], radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}
