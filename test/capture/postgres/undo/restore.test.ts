import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { type Ledger, openLedger } from "../../../../ledger/ledger.ts";
import { checkRuns } from "../../../../recovery/monitor.ts";
import { applyUndo } from "../../../../recovery/undo.ts";
import { createDatabase } from "../../../support/database.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { stateOf } from "../../../support/gateway.ts";
import { ACCOUNTS, afterWrites, kinds } from "./scene.ts";

/** A gap in the column numbers, which a restore closes, and two tables that only their names tell apart. */
const SETUP = `${ACCOUNTS};
  alter table account drop email, add email text default 'a';
  create table first (id int primary key, v text); create table second (id int primary key, v text);
  insert into first values (1, 'first'); insert into second values (1, 'second')`;
const AGENT = [
  "delete from account where id = 1",
  "update account set balance = balance + 1, email = 'b'",
  "delete from first",
  "delete from second",
];

const program = (name, words, input?) => execFileSync(join(inject("postgresPrograms"), name), words, { input });

/** A copy in a new database, and what the commands would have there with the given ledger, or else a new home. */
async function restored(scene, { dumpFlags = [], ledger }: { dumpFlags?: string[]; ledger?: Ledger } = {}) {
  const direct = await createDatabase();
  const dump = program("pg_dump", [...dumpFlags, scene.direct.url]);
  program("psql", ["-Xq", "-o", "/dev/null", direct.url], dump);
  const database = await ProtectedDatabase.open({ backendUrl: direct.url });
  const newLedger = await openLedger(join(scratchFolder(), "home"));
  onTestFinished(async () => {
    await Promise.all([database.close(), newLedger.close()]);
    await direct[Symbol.asyncDispose]();
  });
  return {
    direct,
    database,
    undo: () => applyUndo(ledger ?? newLedger, database, { id: scene.run, direction: "undo", onConflict: "abort" }),
    monitor: () => checkRuns(ledger ?? newLedger, database),
  };
}

test("a dump restored elsewhere is undone without the home, whatever the tables are called by then", async () => {
  const scene = await afterWrites(SETUP, AGENT);
  const child = await scene.newRun({ parent: scene.run });
  await child.agent.query("insert into first values (2, 'child')");
  const damaged = await scene.state();
  const copy = await restored(scene);
  await copy.direct.query(
    "alter table first rename to x; alter table second rename to first; alter table x rename to second",
  );

  expect(await copy.monitor()).toMatchObject([
    { run: scene.run, state: "stable" },
    { run: child.run, state: "stable" },
  ]);
  expect(await copy.undo()).toMatchObject({ applied: true, actions: 5 });
  expect(await stateOf(copy.direct)).toEqual({ ...scene.start, first: scene.start.second, second: scene.start.first });
  expect(await scene.state()).toEqual(damaged);
});

test("the old home follows its database to a restored copy", async () => {
  const scene = await afterWrites(SETUP, AGENT, "alter table first add tag text default 'new'");
  await scene.actions();
  const copy = await restored(scene, { ledger: scene.ledger });
  expect(await copy.undo()).toMatchObject({ applied: true });
  expect(await stateOf(copy.direct)).toEqual({ ...scene.start, first: ["(1,first,new)"] });
  expect((await scene.ledger.runSummary(scene.run))?.counts).toMatchObject({ committed: 0, undone: 4 });
});

test.for([
  ["a column was dropped after the run", "alter table account drop plan"],
  ["a column was renamed after the run", "alter table account rename plan to tier"],
  ["a table lost its trigger", "drop trigger belay_capture on first"],
])("where %s, a restored copy refuses instead of guessing", async ([, change]) => {
  const copy = await restored(await afterWrites(SETUP, AGENT, change));
  const before = await stateOf(copy.direct);
  expect(kinds((await copy.undo()).conflicts)).toContain("table-lost");
  expect(await stateOf(copy.direct)).toEqual(before);
});

test("a restore without Belay's records is a loss, not a run with nothing to undo", async () => {
  const scene = await afterWrites(SETUP, AGENT);
  await scene.actions();
  const copy = await restored(scene, { dumpFlags: ["--exclude-table-data=belay.action"], ledger: scene.ledger });
  expect(await copy.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "record-lost" }] });
  expect(await copy.monitor()).toMatchObject([{ state: "lost", retired: false }]);
});
