// What a chart says about the step under its cursor.

import { h } from "./dom.js";
import { titleOf } from "./findings.js";
import { UNITS, plural } from "./format.js";
import { icon } from "./icons.js";
import { swatch } from "./widgets.js";

export function tooltipContent(spec, index) {
  const [step, samples] = [spec.steps[index], spec.samples?.[index]];
  const findings = spec.findings.filter((finding) => finding.first_step <= step && step <= finding.last_step);
  const rows = spec.series.filter(({ values }) => !spec.isStacked || values[index]);
  return [
    h(
      "p.when",
      {},
      h("strong", {}, `Step ${step}`),
      " ",
      samples !== undefined && h("span", {}, plural(samples, "sample"), spec.open.includes(step) && " so far"),
    ),
    rows.map(({ label, colour, opacity, values, unit }) =>
      h(
        "p.reading",
        {},
        swatch(colour ?? "none", opacity && opacity * 1.6),
        h("span.name", {}, label),
        " ",
        h("strong", {}, UNITS[unit ?? spec.unit].value(values[index])),
      ),
    ),
    findings
      .slice(0, 3)
      .map((finding) => h("p.flag", { class: finding.severity }, icon(finding.severity), titleOf(finding.check))),
  ];
}
