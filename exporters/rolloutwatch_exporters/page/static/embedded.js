// Gets documents from the parcels inside an offline file, which offline.py wrote.

import { Missing } from "./live.js";

const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const addressOf = (element) => JSON.stringify(JSON.parse(new TextDecoder().decode(bytesOf(element.dataset.parcel))));
const parcels = new Map(
  [...document.querySelectorAll("[data-parcel]")].map((element) => [addressOf(element), element]),
);

export const isOffline = parcels.size > 0;

async function unpack(...address) {
  const element = parcels.get(JSON.stringify(address));
  if (!element) return null;
  const packed = new Blob([bytesOf(element.textContent)]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}

export async function embeddedDocument(name, parameters) {
  if (name === "runs") return unpack("runs");
  const run = await unpack("run", parameters.run);
  if (!run) throw new Missing("this report has no such run");
  if (name === "run") return run;

  const split = parameters.split ?? run.splits[0];
  const whole = (await unpack("series", run.run, split, "")) ?? {
    split,
    splits: run.splits,
    sources: [],
    reasons: [],
    extras: [],
    steps: [],
    columns: {},
  };
  if (name === "series") {
    if (!parameters.source) return whole;
    return (await unpack("series", run.run, split, parameters.source)) ?? { ...whole, steps: [], columns: {} };
  }
  const index = whole.steps.indexOf(parameters.step);
  if (index < 0) throw new Missing("this report has no such step");
  const { steps, reasons } = await unpack("steps", run.run, split, Math.floor(index / whole.parcel));
  return { ...steps[index % whole.parcel], reasons, running: [] };
}
