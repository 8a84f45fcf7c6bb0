// Where a chart's steps and values fall, and which round numbers mark its axes.

import { columnsOf, spread } from "./thin.js";

const MARGIN = { left: 48, right: 12, top: 12, bottom: 24 };
const CLOCK_STRIDES = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

export function roundStride(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
}

function multiples(first, last, stride) {
  return Array.from({ length: Math.max(last - first + 1, 0) }, (_, index) =>
    Number(((first + index) * stride).toPrecision(15)),
  );
}

/** The first index whose step is at least `step`. */
export function indexFrom(steps, step) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle] < step) low = middle + 1;
    else high = middle;
  }
  return low;
}

function valueTicks({ series, unit, isStacked }, visible) {
  if (isStacked) return [0, 0.25, 0.5, 0.75, 1];
  const spreads = series
    .filter((one) => one.colour)
    .map((one) => spread(one.values, visible))
    .filter(Boolean);
  let low = Math.min(...spreads.map((one) => one.low), unit === "score" && spreads.length ? Infinity : 0);
  let high = Math.max(...spreads.map((one) => one.high), low, unit === "share" ? 0.04 : -Infinity);
  if (high - low <= Math.abs(high) * 1e-9) [low, high] = low > 0 ? [0, high] : [low, low < 0 ? 0 : 1];
  const rough = (high - low) / 5;
  let stride = roundStride(rough);
  if (unit === "count") stride = Math.max(stride, 1);
  if (unit === "share" && high > 0.8 && high <= 1) stride = 0.25;
  if (unit === "seconds" && rough > 10)
    stride = CLOCK_STRIDES.find((clock) => clock >= rough) ?? 86400 * roundStride(rough / 86400);
  return multiples(Math.floor(low / stride + 1e-9), Math.ceil(high / stride - 1e-9), stride);
}

/** The usual distance between steps: 1 in training, and more in a split that is run now and then. */
function usualGap(steps, first, last) {
  const gaps = [];
  for (let index = Math.max(first + 1, last - 200); index <= last; index++) gaps.push(steps[index] - steps[index - 1]);
  return gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 1;
}

export function layOut(spec, width, height) {
  const { steps } = spec;
  const [first, last] = [indexFrom(steps, spec.from), indexFrom(steps, spec.to + 0.5) - 1];
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const gap = usualGap(steps, first, last);
  const [start, span] = [spec.from - gap / 2, spec.to - spec.from + gap];
  const xOf = (step) => left + ((step - start) / span) * (right - left);
  const yTicks = valueTicks(spec, { first, last });
  const stride = Math.max(roundStride(span / Math.max((right - left) / 56, 2)), 1);
  return {
    first,
    last,
    left,
    right,
    top,
    bottom,
    xOf,
    yTicks,
    gapPixels: (gap / span) * (right - left),
    columns: columnsOf(steps, first, last, xOf),
    xTicks: multiples(Math.ceil(spec.from / stride), Math.floor(spec.to / stride), stride),
    stepAt: (x) => start + ((x - left) / (right - left)) * span,
    yOf: (value) => bottom - ((value - yTicks[0]) / (yTicks.at(-1) - yTicks[0])) * (bottom - top),
  };
}
