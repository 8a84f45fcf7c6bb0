// @ts-check
// Runs Grafana's own transformations. Each line of input holds a table and a panel's transformations, and each line of
// output the resulting frames. The argument is the folder in which the npm packages are installed.

import { createRequire } from "node:module";
import { argv, stdin } from "node:process";
import { createInterface } from "node:readline";

const require = createRequire(`${argv[2]}/`);
// The library needs a window. This dependency of it would want a whole document, if it saw one while it loads.
require("react-use");
Object.assign(globalThis, { window: Object.assign(new EventTarget(), { localStorage: {} }) });
/** @type {typeof import("@grafana/data")} */
const grafana = require("@grafana/data");
/** @type {typeof import("rxjs")} */
const { lastValueFrom } = require("rxjs");

// Grafana's application fills the registry, and adds an editor to each entry.
grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformation) => ({
    id: transformation.id,
    name: transformation.name,
    transformation,
    editor: () => null,
    imageDark: "",
    imageLight: "",
  })),
);

for await (const line of createInterface(stdin)) {
  const { fields, transformations } = JSON.parse(line);
  const frames = await lastValueFrom(grafana.transformDataFrame(transformations, [grafana.createDataFrame({ fields })]));
  const shown = frames.map((frame) =>
    frame.fields.map((field) => ({
      name: grafana.getFieldDisplayName(field, frame, frames),
      type: field.type,
      values: field.values,
    })),
  );
  console.log(JSON.stringify(shown));
}
