import { expect, test } from "vitest";
import { afterWrites, application, rows } from "./scene.ts";

const STOCK = `
  create table shelf (id int primary key); insert into shelf values (1), (2);
  create table stock (id int primary key, shelf int references shelf, n int);
  insert into stock select g, 1, 0 from generate_series(1, 1500) g; update stock set shelf = 2 where id = 1500;
  create table tally (n int); insert into tally values (1)`;

const OWN_LOCKS = `
  select from pg_locks l join pg_stat_activity using (pid) join pg_class c on c.oid = l.relation
  where datname = current_database() and application_name = 'belay' and relnamespace = 'public'::regnamespace`;

/** The blocker is a superuser's, so the owner who undoes is not shown its details. */
async function blockedBy(agent, holding) {
  const scene = await afterWrites(STOCK, agent, "");
  const app = await application(scene);
  await app.query(`set application_name = 'billing'; begin; ${holding}`);
  return { ...scene, app, pid: app.processID };
}

test.for([
  ["one of many rows", "update stock set n = n + 1", "select from stock where id = 700 for update", "stock"],
  ["a row without a key", "update tally set n = 2", "select from tally for update", "tally"],
  ["the parent of a row", "delete from stock where id = 1500", "select from shelf where id = 2 for update", "shelf"],
  ["a table that loses an index", "create index on stock (n)", "select from stock", "stock"],
])("an undo names the transaction that holds %s, and waits with nothing locked", async ([, agent, holding, table]) => {
  const scene = await blockedBy(agent, holding);
  const named: string[] = [];
  const undoing = scene.undo({ onBlocked: (blocker) => named.push(blocker) });
  await expect.poll(() => named, { timeout: 20_000 }).not.toEqual([]);
  for (let look = 0; look < 20; look++) {
    expect(await scene.direct.query(OWN_LOCKS)).toEqual([]);
    await scene.direct.query("select pg_sleep(0.01)");
  }

  await scene.app.query("commit");
  expect(await undoing).toMatchObject({ applied: true });
  expect(await scene.state()).toEqual(scene.start);
  expect(named).toEqual([
    expect.stringMatching(
      `pid ${scene.pid} \\(application billing, role postgres, open for at least \\d+ s\\).* public.${table}$`,
    ),
  ]);
});

test("an undo that waits holds up neither a concurrent index build nor another run's undo", async () => {
  const scene = await blockedBy("update stock set n = 1 where id = 1", "select from stock where id = 1 for update");
  const other = await scene.newRun();
  await other.agent.query("update tally set n = 2");
  const named: string[] = [];
  const undoing = scene.undo({ onBlocked: (blocker) => named.push(blocker) });
  await expect.poll(() => named).not.toEqual([]);

  await scene.direct.query("create index concurrently on shelf (id)");
  expect(await other.undo()).toMatchObject({ applied: true });
  await scene.app.query("commit");
  expect(await undoing).toMatchObject({ applied: true });
  expect(await scene.state()).toEqual(scene.start);
});

test("an undo that gives up says for whom it waited, and has changed nothing", async () => {
  const scene = await blockedBy("update stock set n = 5 where id < 3", "update stock set shelf = 2 where id = 1");
  await expect(scene.undo({ patienceMs: 1500 })).rejects.toThrow(
    new RegExp(`^nothing was changed.* pid ${scene.pid} .*billing.* public.stock\\. Let that finish`),
  );
  expect(await rows(scene, "(select n from stock where id < 3)")).toEqual(["5", "5"]);
});

test("a dry run that meets a migration lets go of its other tables, and starts again", async () => {
  const scene = await blockedBy("update stock set n = 5 where id = 1; update tally set n = 2", "lock tally");
  await expect(scene.planUndo({ patienceMs: 0 })).rejects.toThrow("A table is locked against readers");

  const planning = scene.planUndo();
  await expect.poll(() => scene.direct.query(`${OWN_LOCKS} and not granted`)).not.toEqual([]);
  await scene.app.query("lock stock; commit");
  expect(await planning).toMatchObject({ actions: 1, blocked: false, notes: [] });
});
