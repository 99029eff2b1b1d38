import { renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { UsageError } from "../../base/errors.ts";
import { parsePolicyFile } from "../../policy/file.ts";
import { loadPolicy } from "../../policy/policy.ts";
import { PolicySource } from "../../policy/source.ts";
import { scratchFile, scratchFolder } from "../support/folder.ts";
import { effect, judge } from "./judge.ts";

const load = (text) => loadPolicy({ policyFile: scratchFile("policy.json", text), guardDefaults: true });
const onDeletes = (verdict) =>
  JSON.stringify({ rules: [{ id: "deletes", match: { op: "delete" }, verdict }] }, null, 2);
const verdictOf = (policy) => judge([effect("delete")], { policy }).verdict;

test.each([
  [{ audit: { role: "logs" } }, /key "tables.audit.role" must be log or data/],
  [{ audit: { stamp: ["at"] } }, /unknown key "stamp"/],
  [{ "^audit.+": { role: "log" } }, /not a regular expression/],
  [[{ role: "log" }], /a key for each table/],
])("the tables %j are refused", (tables, message) => {
  expect(() => parsePolicyFile("policy.json", JSON.stringify({ tables }))).toThrow(message);
});

test("a file saved on Windows, with a comment and a capitalised verdict, reads the same", () => {
  expect(verdictOf(load(`\uFEFF// Reviewed\n${onDeletes(" Block")}`.replaceAll("\n", "\r\n")))).toBe("block");
});

test.each([
  ['{"id": "x", "match": {"tabel": "t"}, "verdict": "block"}', 'rule "x": key "match" has the unknown key "tabel"'],
  ['{"id": "x", "match": {}, "verdikt": "block"}', 'rule "x" has the unknown key "verdikt"'],
  [
    '{"id": "x", "match": {}, "verdict": "deny"}',
    'key "verdict" is "deny", but must be one of: allow, warn, require_approval, block',
  ],
  ['{"id": "x", "match": {"minRows": "5"}, "verdict": "warn"}', 'key "match.minRows" must be a whole number'],
  ['{"id": "x", "match": {"table": []}, "verdict": "warn"}', 'key "match.table" must not be an empty list'],
  ['{"id": "x", "match": {"table": "db.public.t"}, "verdict": "warn"}', "must be NAME or SCHEMA.NAME"],
  ['{"id": "x", "match": {"op": "a", "op": "b"}, "verdict": "warn"}', 'rule "x": key "match.op" is given twice'],
  ['{"id": "x", "match": {"op": ["drop", "delte"]}, "verdict": "warn"}', 'key "match.op" is "delte", but must match'],
  ['{"id": "x", "match": {"tool": "mcp"}, "verdict": "warn"}', 'key "match.tool" must be sql, s3, shell'],
  ['{"id": "x", "match": {"table": "^pay.+"}, "verdict": "warn"}', "not a regular expression"],
  ['{"id": "x", "match": {"bucket": "s3://files"}, "verdict": "warn"}', "must be a bucket's name alone"],
  ['{"id": "x", "match": {"table": "t", "path": "x"}, "verdict": "warn"}', "can never hold"],
  ['{"id": "x", "verdict": "warn"}', 'rule "x": key "match" is missing'],
  ['{"match": {}, "verdict": "warn"}', 'rule 1: key "id" must be text'],
  ['{"id": "builtin-dorp", "verdict": "warn"}', "names no built-in; they are builtin-drop"],
  ['{"id": "builtin-drop", "match": {}, "verdict": "warn"}', "cannot be set for a built-in"],
  [
    '{"id": "x", "match": {}, "verdict": "warn"}, {"id": "x", "match": {}, "verdict": "allow"}',
    "is also that of rule 1",
  ],
  ['{"id": "x" "verdict": "warn"}', "it is not valid JSON"],
])("%s is rejected", (rules, message) => {
  const attempt = () => load(`{"rules": [\n${rules}\n]}`);
  expect(attempt).toThrow(UsageError);
  expect(attempt).toThrow("policy.json, line 2: ");
  expect(attempt).toThrow(message);
});

test("a missing, empty or UTF-16 file is no empty policy", () => {
  expect(() => loadPolicy({ policyFile: join(scratchFolder(), "absent.json"), guardDefaults: true })).toThrow(
    "absent.json",
  );
  expect(() => load("")).toThrow(UsageError);
  expect(() => load(Buffer.from(`\uFEFF${onDeletes("block")}`, "utf16le"))).toThrow("utf-8");
});

test("the policy follows its file through edits, renames and relinks, and outlives a broken one", async () => {
  const folder = scratchFolder();
  const [policyFile, draft, target] = ["policy.json", "draft", "target"].map((name) => join(folder, name));
  const logged: string[] = [];
  writeFileSync(policyFile, onDeletes("allow"));
  const source = new PolicySource(
    { policyFile, guardDefaults: true },
    pino({}, { write: (line) => logged.push(line) }),
  );
  onTestFinished(() => source.close());
  const becomes = (verdict) => expect.poll(() => verdictOf(source.current)).toBe(verdict);

  writeFileSync(policyFile, onDeletes("warn"));
  await becomes("warn");

  writeFileSync(draft, onDeletes("block"));
  renameSync(draft, policyFile);
  await becomes("block");

  const lastGood = source.current;
  writeFileSync(policyFile, onDeletes("blok"));
  await expect.poll(() => logged.join()).toContain("blok");
  rmSync(policyFile);
  await expect.poll(() => logged.join()).toContain("ENOENT");
  expect(source.current).toBe(lastGood);

  writeFileSync(target, onDeletes("require_approval"));
  symlinkSync(target, policyFile);
  await becomes("hold");
});

test.each(["rules:\n  - id: x\n", "# Ours\r\n---\r\nrules: []"])("YAML is called by its name", (text) =>
  expect(() => load(text)).toThrow("it is YAML"),
);
