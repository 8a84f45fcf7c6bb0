// Holds the documents that the current view asks for, and keeps them fresh.

import { embeddedDocument, isOffline } from "./embedded.js";
import { Missing, fetchDocument } from "./live.js";

const REFRESH_MS = 1000;
const RETRY_MS = 2000;
const IDLE_KEPT = 12;
const load = isOffline ? embeddedDocument : fetchDocument;

export class Store {
  #entries = new Map();
  #wanted = new Set();
  #changed;

  constructor(changed) {
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.#wanted.forEach((entry) => this.#wake(entry)));
  }

  /** Runs `view`, which calls `get`. What it no longer asks for stops refreshing. */
  track(view) {
    const before = this.#wanted;
    this.#wanted = new Set();
    const result = view();
    for (const entry of this.#wanted) if (!before.has(entry)) this.#wake(entry);
    const idle = [...this.#entries].filter(([, entry]) => !this.#wanted.has(entry));
    for (const [key] of idle.slice(0, -IDLE_KEPT)) this.#entries.delete(key);
    return result;
  }

  /** Gives `data` once it has come, or `missing` if there is no such thing. */
  get(name, parameters = {}) {
    const key = JSON.stringify([name, parameters]);
    if (!this.#entries.has(key)) this.#entries.set(key, { name, parameters });
    const entry = this.#entries.get(key);
    this.#wanted.add(entry);
    return entry;
  }

  get isLoading() {
    return [...this.#wanted].some((entry) => !entry.data && !entry.missing && !entry.failure);
  }

  /** Why the server cannot be asked, and why it cannot hear the workers. */
  get trouble() {
    const entries = [...this.#wanted];
    return {
      failure: entries.find((entry) => entry.failure)?.failure,
      problem: entries.find((entry) => entry.data?.problem)?.data.problem,
      asOf: Math.max(0, ...entries.map((entry) => entry.data?.now ?? 0)),
    };
  }

  async #wake(entry) {
    const isSettled = entry.data || entry.missing;
    if (entry.busy || !this.#wanted.has(entry) || (isSettled && (isOffline || document.hidden))) return;
    clearTimeout(entry.timer);
    entry.busy = true;
    const began = performance.now();
    try {
      Object.assign(entry, {
        data: await load(entry.name, entry.parameters, entry.data),
        missing: false,
        failure: null,
      });
    } catch (error) {
      Object.assign(
        entry,
        error instanceof Missing ? { data: null, missing: true, failure: null } : { failure: error },
      );
    }
    entry.busy = false;
    // A slow answer is asked for less often, so that open tabs cannot keep the server busy.
    const usual = Math.max(REFRESH_MS, Math.min(3 * (performance.now() - began), 5 * REFRESH_MS));
    entry.timer = setTimeout(() => this.#wake(entry), entry.failure ? RETRY_MS : entry.data?.pending ? 0 : usual);
    this.#changed();
  }
}
