import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readToolsFile } from "../../../capture/tool/declarations.ts";
import { loadPolicy } from "../../../policy/policy.ts";
import { readMachine } from "../../../recovery/machines/read.ts";
import { scratchFile } from "../../support/folder.ts";

const preset = (name) => readFileSync(new URL(`../../../presets/${name}`, import.meta.url), "utf8");
const TOOLS = { version: 1, servers: { shop: { command: ["shop"], tools: { order: { effect: "external" } } } } };

test.each([
  ["a policy", preset("strict.json"), (policyFile) => loadPolicy({ policyFile, guardDefaults: true }).digest],
  ["a tools file", JSON.stringify(TOOLS, null, 2), readToolsFile],
  ["a machine", preset("machines/deployment/RECOVERY.yaml"), (file) => readMachine(file).digest],
])("%s reads the same with CRLF and a byte-order mark", (_, clean, read) => {
  const file = scratchFile("saved", clean);
  const expected = read(file);
  writeFileSync(file, `\uFEFF${clean.replaceAll("\n", "\r\n")}`);
  expect(read(file)).toEqual(expected);
});
