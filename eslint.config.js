// The scripts that begin with "// @ts-check" are linted too. A test makes sure that every new script does.

import js from "@eslint/js";
import globals from "globals";
import { readFileSync, readdirSync } from "node:fs";

const FOLDER = "exporters/rolloutwatch_exporters/page/static";
const checked = readdirSync(FOLDER)
  .map((name) => `${FOLDER}/${name}`)
  .filter((path) => readFileSync(path, "utf8").startsWith("// @ts-check\n"));

const rules = { ...js.configs.recommended.rules, eqeqeq: "error", "prefer-const": "error", "no-var": "error" };

export default [
  { ignores: [".venv", "build"] },
  { files: [...checked, "eslint.config.js"], languageOptions: { globals: globals.browser }, rules },
  { files: ["tests/grafana/*.js"], languageOptions: { globals: globals.nodeBuiltin }, rules },
];
