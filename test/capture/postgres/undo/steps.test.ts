// Runs that need more locks than Postgres's lock table holds, on a cluster whose table is small.
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { Cluster } from "../../../../cli/local/cluster.ts";
import { checkRuns } from "../../../../recovery/monitor.ts";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { memoryFolder } from "../../../support/memory-folder.ts";
import { impactOf } from "../impact/scene.ts";
import { STRICT } from "../schema/cases.ts";
import { application, expectUndone, kinds } from "./scene.ts";

const LOCK_TABLE = 10 * 20;

let gateway: TestGateway;
beforeAll(async () => {
  const folder = memoryFolder();
  const cluster = new Cluster(folder);
  cluster.create("secret");
  await cluster.start({ fsync: "off", autovacuum: "off", max_locks_per_transaction: 10, max_connections: 20 });
  gateway = await startGateway("", STRICT, { cluster: cluster.url("postgres") });
  return async () => {
    await gateway[Symbol.asyncDispose]();
    cluster.stop("immediate");
    rmSync(folder, { recursive: true, force: true });
  };
});

const times = (count: number, sql: (n: number) => string) => Array.from({ length: count }, (_, n) => sql(n));
const table = (name: string) => `create table ${name} (id int primary key, v text unique)`;

/** Each of the statements is a transaction. */
async function afterRun(setup: string[], statements: string[]) {
  for (const sql of setup) await gateway.asOwner(sql);
  await gateway.database.arm();
  const scene = { ...gateway, ...(await gateway.newRun()) };
  const start = await dump();
  for (const sql of statements) await scene.agent.query(sql);
  await scene.agent.end();
  return { ...scene, start };
}

const dump = () => wholeDatabase(gateway.direct);

/** Looks on while the work runs. */
async function withinLockTable<Result>(work: () => Promise<Result>) {
  // An earlier dry run's connection closes seconds later, and locks its temporary tables to drop them.
  await expect.poll(() => gateway.direct.query("select from pg_class where relname = 'belay_plan'")).toEqual([]);
  const [working, seen] = [work(), [0]];
  const ended = working.then(Boolean, Boolean).then(() => true);
  while (!(await Promise.race([ended, sleep(10)]))) {
    const [{ locks }] = await gateway.direct.query(
      "select count(distinct (locktype, relation, objid))::int as locks from pg_locks where not fastpath",
    );
    seen.push(locks);
  }
  expect(Math.max(...seen)).toBeLessThanOrEqual(LOCK_TABLE);
  return working;
}

const statuses = async (scene) => [...new Set<string>((await scene.actions()).map(({ status }) => status))].toSorted();

test("tables with rows, made in many transactions, are undone and redone in steps, and a conflict changes nothing", async () => {
  const scene = await afterRun(
    [],
    [...times(20, (n) => table(`a${n}`)), ...times(20, (n) => `insert into a${n} values (1, 'ours')`)],
  );
  const end = await dump();
  const plan = await withinLockTable(scene.planUndo);
  expect(plan).toMatchObject({ actions: 40, blocked: false });
  expect(plan.tables).toHaveLength(20);
  expect(plan.notes[0]).toContain(`it commits in steps, ${plan.steps} in all`);
  expect(await withinLockTable(() => checkRuns(scene.ledger, scene.database))).toContainEqual(
    expect.objectContaining({ run: scene.run, state: "stable" }),
  );

  for (const [write, repair, kind] of [
    ["insert into a0 values (2, 'theirs')", "delete from a0 where id = 2", "in-use"],
    ["update a19 set v = 'theirs'", "update a19 set v = 'ours'", "row-edited"],
    ["create view theirs as table a0", "drop view theirs", "in-use"],
  ]) {
    await scene.asOwner(write);
    const refused = await withinLockTable(scene.undo);
    expect(refused).toMatchObject({ applied: false, blocked: true });
    expect(kinds(refused.conflicts)).toContain(kind);
    await scene.asOwner(repair);
    expect(await statuses(scene)).toEqual(["committed"]);
  }

  expect(await withinLockTable(scene.undo)).toMatchObject({ applied: true, actions: 40, steps: plan.steps });
  expect(await dump()).toEqual(scene.start);
  expect(await withinLockTable(() => scene.undo({ direction: "redo" }))).toMatchObject({ applied: true, actions: 40 });
  expect(await dump()).toEqual(end);
  expect(await statuses(scene)).toEqual(["committed"]);
  await expectUndone(scene);
});

test("one large transaction is cut between its statements, and an undo that is stopped goes on when it is repeated", async () => {
  const statements = times(16, (n) => `${table(`b${n}`)}; insert into b${n} values (${n}); update tally set n = n + 1`);
  const scene = await afterRun(
    ["create table tally (id int primary key, n int); insert into tally values (1, 0)"],
    [`begin; ${statements.join(";")}; commit`],
  );
  const end = await dump();

  // Too late for the check that comes first.
  const other = await application(scene);
  await other.query("begin; insert into b0 values (99)");
  const stopping = scene.undo();
  await expect.poll(() => scene.direct.query("select from pg_class where relname = 'b12'")).toEqual([]);
  await other.query("commit");
  expect(await stopping).toMatchObject({ applied: false, blocked: true, partial: true });
  expect(await statuses(scene)).toEqual(["partly-undone"]);

  await other.query("begin; delete from b0 where id = 99; commit");
  expect(await withinLockTable(scene.undo)).toMatchObject({ applied: true, actions: 1 });
  expect(await dump()).toEqual(scene.start);
  expect(await statuses(scene)).toEqual(["undone"]);

  await withinLockTable(() => expectUndone(scene, { direction: "redo" }));
  expect(await dump()).toEqual(end);
  await withinLockTable(() => expectUndone(scene));
  expect(await dump()).toEqual(scene.start);
});

test("a stranger's row in one of many partitions is foreseen, and skip leaves that partition", async () => {
  const scene = await afterRun(
    ["create table event (id int primary key, v text) partition by list (id)"],
    times(
      20,
      (n) => `create table c${n} partition of event for values in (${n}, ${n + 100}); insert into c${n} values (${n})`,
    ),
  );
  await scene.asOwner("insert into c3 values (103)");
  expect(kinds((await withinLockTable(scene.undo)).conflicts)).toEqual(["in-use"]);
  expect(await statuses(scene)).toEqual(["committed"]);

  const expected = { blocked: false, actions: 20, actionsLeft: 1, conflictCount: 1 };
  expect(await withinLockTable(() => scene.planUndo({ onConflict: "skip" }))).toMatchObject(expected);
  expect(await withinLockTable(() => scene.undo({ onConflict: "skip" }))).toMatchObject(expected);
  expect(await scene.direct.query("select id from event")).toEqual([{ id: 103 }]);
  await scene.asOwner("drop table event");
});

test("rows of many tables are traced and undone, and a view is refreshed once all of them are back", async () => {
  const scene = await afterRun(
    [
      ...times(36, (n) => `${table(`d${n}`)}; insert into d${n} values (1, 'old')`),
      "create materialized view cached as table d0",
    ],
    [...times(36, (n) => `update d${n} set v = 'new'`), "refresh materialized view cached"],
  );
  await scene.asOwner("update d35 set v = 'theirs'");
  expect((await withinLockTable(() => impactOf(scene))).edits).toEqual({ d35: 1 });
  await scene.asOwner("update d35 set v = 'new'");
  await withinLockTable(() => expectUndone(scene));
  expect(await dump()).toEqual(scene.start);
});

test("many tables that were dropped or rewritten come back", async () => {
  const scene = await afterRun(
    [],
    times(36, (n) => (n % 2 ? `drop table d${n}` : n ? `alter table d${n} alter id type bigint` : "select")),
  );
  expect(await withinLockTable(scene.undo)).toMatchObject({ applied: true, steps: expect.any(Number) });
  expect(await dump()).toEqual(scene.start);
});
