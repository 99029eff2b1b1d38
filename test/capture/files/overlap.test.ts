import { expect, test } from "vitest";
import { checkRuns } from "../../../recovery/monitor.ts";
import { APPLIED, kindsOf, startProject } from "./project.ts";

const FILES = "echo 0 | tee a b c";

test("sync, the monitor and a dry run leave a running command open", async () => {
  const { act, begin, sh, plan, undo, tree, ledger, journal } = await startProject(FILES);
  const before = tree();
  await act("rm c");
  const running = await begin();
  sh("echo 1 > a");
  expect(await checkRuns(ledger, journal)).toMatchObject([{ state: "stable" }]);
  expect(kindsOf(await plan())).toEqual(["outcome-unknown a"]);
  expect(await undo()).toMatchObject({ blocked: true });
  expect(await ledger.action(running.action)).toMatchObject({ status: "pending" });
  sh("echo 1 > b");
  await running.finish();
  expect(await undo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(before);
  expect(await ledger.verify()).toMatchObject({ intact: true });
});

test("what a command does after its run was undone is recorded too", async () => {
  const { begin, sh, undo, tree } = await startProject(FILES);
  const [before, running] = [tree(), await begin({ touches: ["a", "b"] })];
  sh("rm a");
  expect(await undo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(before);
  sh("echo 1 > b");
  await running.finish();
  expect(await undo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(before);
});

test("with no word of a command's end, what may be a person's edit is a conflict", async () => {
  const { begin, sh, undo, read } = await startProject(FILES);
  await begin({ touches: ["a", "b"] });
  sh("rm a; echo someone > b; echo person > c");
  expect(kindsOf(await undo())).toEqual(["outcome-unknown b"]);
  await undo({ onConflict: "overwrite" });
  expect([read("a"), read("b"), read("c")]).toEqual(["0\n", "0\n", "person\n"]);
});

test("an agent that goes on at once is the author of what it named, and of nothing else", async () => {
  const { begin, sh, undo, checkpoints, run, ledger } = await startProject(FILES);
  await begin({ touches: ["a"] });
  sh("echo 1 > a");
  expect(await checkpoints.finishOpen([run])).toMatchObject([{ changes: 1 }]);
  const { action } = await begin();
  sh("echo 1 > b");
  await checkpoints.finishOpen([run], [action]);
  expect(await ledger.action(action)).toMatchObject({ status: "committed", band: "assisted" });
  expect(kindsOf(await undo())).toEqual(["outcome-unknown b"]);
});

test("an edit elsewhere while a command runs is not taken for the command's", async () => {
  const { act, undo } = await startProject(FILES);
  await act("rm a; echo person > b", { touches: ["a"] });
  expect(kindsOf(await undo())).toEqual(["outcome-unknown b"]);
});

test.each([
  ["first", 0],
  ["second", 1],
])("two overlapping commands that write one file are undone when the %s ends first", async (_, early) => {
  const { begin, sh, undo, redo, tree } = await startProject(FILES);
  const before = tree();
  const commands = [await begin()];
  sh("echo 1 | tee a b");
  commands.push(await begin());
  sh("echo 2 | tee a c");
  await commands[early].finish();
  sh("echo 3 > a; echo 0 > c");
  await commands[1 - early].finish();
  const after = tree();
  expect(await undo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(before);
  expect(await redo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(after);
});

test("of two runs in one project, each gets what it named, and neither what both may have done", async () => {
  const { begin, sh, undo, read, newRun } = await startProject(FILES);
  const other = await newRun();
  const [script, edit] = [await begin(), await other.begin({ narrow: true, touches: ["b"] })];
  sh("echo 1 | tee a b");
  await script.finish();
  await edit.finish();
  await undo();
  expect([read("a"), read("b")]).toEqual(["0\n", "1\n"]);
  const both = [await begin(), await other.begin()];
  sh("echo 1 > c");
  for (const command of both) await command.finish();
  expect(kindsOf(await undo())).toEqual(["outcome-unknown c"]);
  expect(kindsOf(await other.undo())).toEqual(["outcome-unknown c"]);
});

test("a background command stays open, and is not charged with later commands' changes", async () => {
  const { act, sh, undo, checkpoints, run, tree } = await startProject(FILES);
  const before = tree();
  expect(await act("echo 1 > a", { background: true })).toMatchObject({ status: "pending" });
  await act("echo 2 | tee a b");
  sh("echo late > c");
  expect(await checkpoints.finishOpen([run])).toMatchObject([{ changes: 2 }]);
  expect(kindsOf(await undo())).toEqual(["outcome-unknown c"]);
  await undo({ onConflict: "overwrite" });
  expect(tree()).toEqual(before);
});

test("a person's edit during a long command is a conflict, and what a build, a formatter or an install wrote is not", async () => {
  const { begin, sh, undo, read, checkpoints } = await startProject(
    `${FILES}; mkdir dist; echo dist > .gitignore; echo "f( 'x' )" > code.js; echo {} > package.json`,
  );
  const { action } = await begin({ opaque: true, touches: ["report.txt"] });
  sh(`echo 1 | tee dist/app.js report.txt package.json package-lock.json; echo 'f("x");' > code.js`);
  sh("echo person | tee -a a chapter.md; rm b");
  await checkpoints.finish(action, Date.now() - 60_000);
  expect(kindsOf(await undo())).toEqual(["outcome-unknown a", "outcome-unknown b", "outcome-unknown chapter.md"]);
  await undo({ onConflict: "skip" });
  expect(["a", "chapter.md", "code.js", "package.json"].map(read)).toEqual([
    "0\nperson\n",
    "person\n",
    "f( 'x' )\n",
    "{}\n",
  ]);
});
