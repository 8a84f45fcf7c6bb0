// Reduces many steps to the columns of pixels that a chart has room for. A column keeps its lowest and highest value
// beside its mean, and the chart draws all three, so that one bad step among thousands still shows.

export const COLUMN_PIXELS = 2;

/** Groups the indices from `first` to `last` as `{x, first, last}`. With room enough, each step is its own column. */
export function columnsOf(steps, first, last, xOf) {
  const columns = [];
  let slot = null;
  for (let index = first; index <= last; index++) {
    const here = Math.floor(xOf(steps[index]) / COLUMN_PIXELS);
    if (here === slot) columns.at(-1).last = index;
    else columns.push({ first: index, last: index });
    slot = here;
  }
  return columns.map((column) => ({ ...column, x: (xOf(steps[column.first]) + xOf(steps[column.last])) / 2 }));
}

/** Null where the steps lack the value, which is a gap; undefined where the series has none of these steps. */
export function spread(values, column) {
  let [low, high, sum, known, nothing] = [Infinity, -Infinity, 0, 0, undefined];
  for (let index = column.first; index <= column.last; index++) {
    const value = values[index];
    if (value === null) nothing = null;
    if (value === null || value === undefined) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
    sum += value;
    known++;
  }
  return known ? { x: column.x, last: column.last, low, high, mean: sum / known } : nothing;
}

/** The unbroken stretches of a series. */
export function stretchesOf(values, columns) {
  const stretches = [[]];
  for (const column of columns) {
    const point = spread(values, column);
    if (point) stretches.at(-1).push(point);
    else if (point === null) stretches.push([]);
  }
  return stretches.filter((stretch) => stretch.length);
}

/** A weighted mean of the last `reach` pixels. It never looks ahead, which would show a break before it happened. */
export function smoothed(points, reach) {
  return points.map(({ x }) => {
    const weights = points.map((other) => (other.x > x ? 0 : Math.max(reach - (x - other.x), 0)));
    const sum = weights.reduce((total, weight, index) => total + weight * points[index].mean, 0);
    return { x, mean: sum / weights.reduce((total, weight) => total + weight) };
  });
}

/** The index that strays furthest from its neighbours in any series, so that pointing at a spike finds it. */
export function mostUnusual(allValues, column) {
  let [chosen, furthest] = [column.first, 0];
  for (const values of allValues) {
    const mean = spread(values, column)?.mean;
    for (let index = column.first; index <= column.last; index++) {
      const distance = Math.abs((values[index] ?? mean) - mean);
      if (distance > furthest) [chosen, furthest] = [index, distance];
    }
  }
  return chosen;
}
