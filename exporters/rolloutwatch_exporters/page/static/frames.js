// Shapes the server's columns for drawing.

/** Only the steps that have samples: a source need not be in every step. */
export function frameOf({ steps, columns }) {
  const present = steps.map((_, index) => index).filter((index) => columns.samples?.[index]);
  const pick = (values) => (present.length === steps.length ? values : present.map((index) => values[index]));
  return {
    steps: pick(steps),
    keys: Object.keys(columns),
    has: (key) => columns[key]?.some((value) => value !== null) ?? false,
    occurs: (key) => columns[key]?.some(Boolean) ?? false,
    values: (key) => pick(columns[key] ?? steps.map(() => null)),
  };
}

/** Every step that any of the frames has, and a function that spreads one frame's values over those. */
export function align(frames) {
  const steps = [...new Set(frames.flatMap((frame) => frame.steps))].sort((a, b) => a - b);
  const places = new Map(steps.map((step, index) => [step, index]));
  const spreadOut = (frame, values) => {
    const aligned = Array(steps.length);
    frame.steps.forEach((step, index) => (aligned[places.get(step)] = values[index]));
    return aligned;
  };
  return { steps, spreadOut };
}

/** A reason that a step lacks has a share of 0, not an unknown one. */
export function reasonShares(frame, name) {
  return frame.values(`stop_reason/${name}/ratio`).map((share) => share ?? 0);
}
