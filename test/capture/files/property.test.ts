import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { APPLIED, startProject, treeOf } from "./project.ts";

const path = fc
  .array(fc.constantFrom("a", "b", "x\ny", "\xff"), { minLength: 1, maxLength: 3 })
  .map((names) => names.join("/"));
const KINDS = ["write", "write", "append", "folder", "remove", "move", "mode", "link", "hard link"] as const;
const operations = (maxLength) =>
  fc.array(fc.tuple(fc.constantFrom(...KINDS), path, path), { minLength: 1, maxLength });
const REFUSALS = ["ENOENT", "ENOTDIR", "EISDIR", "EEXIST", "ENOTEMPTY", "EINVAL", "EPERM", "ELOOP"];

let serial = 0;

function perform(root: string, [kind, first, second]) {
  const at = (name) => Buffer.concat([Buffer.from(root), Buffer.from(`/${name}`, "latin1")]);
  const [one, other] = [at(first), at(second)];
  try {
    if (kind === "write") fs.mkdirSync(at(join(first, "..")), { recursive: true });
    if (kind === "write") fs.writeFileSync(one, `content ${serial++}`);
    if (kind === "append") fs.appendFileSync(one, `more ${serial++}`);
    if (kind === "folder") fs.mkdirSync(one, { recursive: true });
    if (kind === "remove") fs.rmSync(one, { recursive: true });
    if (kind === "move") fs.renameSync(one, other);
    if (kind === "mode") fs.chmodSync(one, fs.statSync(one).mode ^ 0o011);
    if (kind === "link") fs.symlinkSync(Buffer.from(second, "latin1"), one);
    if (kind === "hard link" && fs.lstatSync(one).isFile()) fs.linkSync(one, other);
  } catch (error) {
    if (!REFUSALS.includes(error.code)) throw error;
  }
}

test("any operations on any tree are undone and redone exactly, whole or action by action", async () => {
  const { base, newRun } = await startProject();
  const commands = fc.array(operations(8), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(operations(20), commands, async (setup, steps) => {
    const root = fs.mkdtempSync(join(base, "case-"));
    const { act, undo, redo } = await newRun();
    for (const operation of setup) perform(root, operation);
    const history = [];
    for (const step of steps) {
      const before = treeOf(root);
      const { id } = await act(() => step.forEach((operation) => perform(root, operation)), { root });
      history.push({ id, before });
    }
    const last = treeOf(root);
    expect(await undo()).toMatchObject({ conflicts: APPLIED.conflicts });
    expect(treeOf(root)).toEqual(history[0].before);
    await redo();
    expect(treeOf(root)).toEqual(last);
    for (const { id, before } of history.toReversed()) {
      await undo({ id });
      expect(treeOf(root)).toEqual(before);
    }
  });
  await fc.assert(property, { seed: 7, numRuns: Number(process.env.PROPERTY_RUNS ?? 25) });
});
