import { expect, test } from "vitest";
import { ACCOUNTS, afterWrites, application, expectUndone, kinds, rows, triggersOn } from "./scene.ts";

const ADD_TEN = "update account set balance = balance + 10";

/** Resolves once the undo is waiting for a lock. */
const undoWaits = ({ direct }) =>
  expect
    .poll(
      () =>
        direct.query(
          "select from pg_stat_activity where datname = current_database() and application_name = 'belay' and wait_event_type = 'Lock'",
        ),
      { interval: 5 },
    )
    .not.toEqual([]);

test("undoing a run ends its connections and its sub-agents', and leaves another run's", async () => {
  const scene = await afterWrites(ACCOUNTS, ADD_TEN);
  const [child, stranger] = [await scene.newRun({ parent: scene.run }), await scene.newRun()];
  await child.agent.query("delete from note");
  await scene.agent.query("begin; update account set plan = 'uncommitted'");
  await scene.planUndo();
  await scene.agent.query("select");

  await expectUndone(scene);
  await expect(scene.agent.query("commit")).rejects.toThrow(/terminat|not queryable/i);
  await expect(child.agent.query("select")).rejects.toThrow(/terminat|not queryable/i);
  await stranger.agent.query("select");
  expect(await scene.state()).toEqual(scene.start);
});

test("an application that locks in the opposite order is never the deadlock's victim", async () => {
  const scene = await afterWrites(ACCOUNTS, `${ADD_TEN}; update note set body = 'agent'`);
  await scene.direct.query(`alter database ${scene.direct.name} set deadlock_timeout = '400ms'`);
  const app = await application(scene);
  await app.query("begin; select from note for update");
  const undoing = scene.undo();
  await undoWaits(scene);
  await app.query("update account set balance = balance + 1; commit");
  expect(await undoing).toMatchObject({ applied: true });
  expect(await rows(scene, "(select distinct balance from account)")).toEqual(["101"]);
});

test("a child that commits while the undo waits is not left without its parent, even in replica mode", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS}; ${triggersOn("account")}`,
    "insert into account values (9, 'a', 'b', 0)",
  );
  const app = await application(scene);
  await app.query("begin; insert into note values (5, 9, 'late')");
  const undoing = scene.undo();
  await undoWaits(scene);
  await app.query("commit");
  expect(kinds((await undoing).conflicts)).toEqual(["child-gained"]);
});

test("a parent that is deleted while the undo waits does not get its child back, even in replica mode", async () => {
  const scene = await afterWrites(`${ACCOUNTS}; ${triggersOn("note")}`, "delete from note");
  const app = await application(scene);
  await app.query("begin; delete from account where id = 1");
  const undoing = scene.undo();
  await undoWaits(scene);
  await app.query("commit");
  expect(kinds((await undoing).conflicts)).toEqual(["parent-gone"]);
});

test("busy writers of the same rows lose no update and get no error", async () => {
  const scene = await afterWrites(ACCOUNTS, [ADD_TEN, ADD_TEN, "update note set body = 'agent'"]);
  const undo = { finished: false };
  const writers = [1, 2, 3].map(async (id) => {
    const app = await application(scene);
    let writes = 0;
    for (; !undo.finished; writes++)
      await app.query(`select from note for update; update account set balance = balance + 1 where id = ${id}`);
    return `${id},${100 + writes}`;
  });
  await expectUndone(scene).finally(() => (undo.finished = true));
  const expected = await Promise.all(writers);
  expect(await rows(scene, "(select id, balance from account)")).toEqual(expected);
});

test("of several undos of one run, one applies", async () => {
  const scene = await afterWrites(ACCOUNTS, ADD_TEN, "update account set balance = balance + 1");
  const results = await Promise.all([scene.undo(), scene.undo(), scene.undo()]);
  expect(results.filter(({ applied }) => applied)).toHaveLength(1);
  expect(results.flatMap(({ conflicts }) => conflicts)).toEqual([]);
  expect(await rows(scene, "(select distinct balance from account)")).toEqual(["101"]);
});

test("an undo that is cut off after its writes has changed nothing, and can be repeated", async () => {
  const scene = await afterWrites(ACCOUNTS, `${ADD_TEN}; delete from note`);
  const damaged = await scene.state();
  const killer = await application(scene);
  let killed;
  const onProgress = ({ phase }) => {
    if (phase !== "verifying") return;
    killed ??= killer.query(
      "select pg_terminate_backend(pid, 5000) from pg_locks where relation = 'account'::regclass and mode = 'RowExclusiveLock' and database = (select oid from pg_database where datname = current_database())",
    );
  };
  // Its last step is to mark the actions as undone, so it cannot finish first.
  await scene.direct.query("begin; select from belay.action for update");
  await expect(scene.undo({ onProgress })).rejects.toThrow(/terminat|not queryable/i);
  await killed;
  await scene.direct.query("rollback");
  expect(await scene.state()).toEqual(damaged);
  await expectUndone(scene);
  expect(await scene.state()).toEqual(scene.start);
});
