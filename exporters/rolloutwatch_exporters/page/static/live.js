// Gets documents from the server.

export class Missing extends Error {}
export class Starting extends Error {}

const PATIENCE_MS = 60_000;

/** `earlier` is the last answer to the same question. */
export async function fetchDocument(name, parameters, earlier) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined));
  if (earlier?.mark) query.set("have", earlier.mark);
  // Built without the address's user and password, which `fetch` refuses. The browser still sends them.
  const address = new URL(`api/page/${name}?${query}`, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("it does not answer");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.status === 404 && answer.error) throw new Missing(answer.error);
  if (response.status === 503 && answer.error) throw new Starting(answer.error);
  if (!response.ok || !answer.now) throw new Error(answer.error ?? `it answers with status ${response.status}`);
  answer.received = performance.now();
  return answer.kept ? continued(earlier, answer) : answer;
}

/** The server's clock, which goes on while no answer comes. */
export function serverTime({ now, received }) {
  return now + (performance.now() - received) / 1000;
}

/** The server sent only the steps after the first `kept`. */
function continued(earlier, answer) {
  const { kept, steps } = answer;
  const columns = {};
  for (const key of Object.keys({ ...earlier.columns, ...answer.columns })) {
    const head = earlier.columns[key]?.slice(0, kept) ?? Array(kept).fill(null);
    columns[key] = head.concat(answer.columns[key] ?? steps.map(() => null));
  }
  return { ...answer, steps: earlier.steps.slice(0, kept).concat(steps), columns };
}
