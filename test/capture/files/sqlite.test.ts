import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { APPLIED, kindsOf, startProject } from "./project.ts";

/** Another process, since SQLite's locks mean nothing within one. */
function application(file: string) {
  const child = fork(join(import.meta.dirname, "application.js"), [file], { execArgv: [] });
  onTestFinished(() => void child.kill());
  async function query(sql: string) {
    child.send(sql);
    return (await once(child, "message"))[0];
  }
  const end = (signal?) => (signal ? child.kill(signal) : child.disconnect(), once(child, "exit"));
  return { query, end };
}

const table = (mode) => `pragma journal_mode = ${mode}; create table t (n); insert into t values (1), (2), (3)`;

test.each(["wal", "delete"])("a database in %s mode is restored under a program that has it open", async (mode) => {
  const { act, undo, redo, root } = await startProject();
  const app = application(join(root, "app.db"));
  await app.query(table(mode));
  const action = await act(() => app.query("drop table t; create table u (m)"), { drill: true });
  expect(action).toMatchObject({ score: 100, effects: [{ op: "update", subject: "file app.db" }] });
  await app.query("pragma wal_checkpoint(truncate)");
  await app.query("begin immediate");
  setTimeout(() => void app.query("rollback"), 150);
  expect(await undo()).toMatchObject(APPLIED);
  expect(await app.query("select n from t")).toEqual([1, 2, 3]);
  expect(await redo()).toMatchObject(APPLIED);
  expect(await app.query("select name from sqlite_schema")).toEqual(["u"]);
  await app.query("insert into u values (1)");
  expect(kindsOf(await undo())).toEqual(["object-changed app.db"]);
  expect(await app.query("select * from pragma_integrity_check")).toEqual(["ok"]);
});

test.each([
  ["wal", "insert into t select 9", "rm app.db*"],
  ["wal", "insert into t select 9", "echo junk > app.db"],
  ["delete", "insert into t select 9; pragma cache_size = 1; begin; update t set n = zeroblob(99999)", "rm app.db"],
])("a crashed %s database comes back with what was committed (%#)", async (mode, last, command) => {
  const { act, undo, root } = await startProject();
  const crashed = application(join(root, "app.db"));
  await crashed.query(`${table(mode)}; ${last}`);
  await crashed.end("SIGKILL");
  expect(await act(command, { touches: ["app.db"], drill: true })).toMatchObject({ score: 100 });
  expect(await undo()).toMatchObject(APPLIED);
  expect(readdirSync(root)).toEqual(["app.db"]);
  expect(await application(join(root, "app.db")).query("select n from t")).toEqual([1, 2, 3, 9]);
});

test("a closed database comes back byte for byte, and a damaged one fails the drill", async () => {
  const { act, begin, undo, root, tree } = await startProject();
  const file = join(root, "app.db");
  const app = application(file);
  await app.query(table("wal"));
  await app.end();
  const before = tree();
  await act("rm app.db", { drill: true });
  await undo();
  expect(tree()).toEqual(before);
  writeFileSync(file, readFileSync(file).fill(0xff, 4096, 4200));
  const { proof, band } = await begin({ drill: true });
  expect([band, proof.evidence.invertible]).toEqual(["manual", expect.stringContaining("integrity check")]);
});
