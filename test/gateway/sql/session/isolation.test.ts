import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";

const SETUP = `
  create table a (id int primary key, n int); create table b (like a including all); create table c (like a including all);
  insert into a values (1, 0); insert into b table a; insert into c table a`;

test.each(["serializable", "repeatable read"])(
  "under %s, agents on unrelated rows never fail each other",
  async (level) => {
    await using shop = await startGateway(SETUP, { BELAY_GATE: "guarantee" });
    const agents = [shop.agent, await shop.connect(), await shop.connect()];
    const before = await shop.state();
    for (let round = 0; round < 8; round++) {
      for (const [at, agent] of agents.entries()) {
        const update = `update ${"abc"[at]} set n = n + 1 where id = 1`;
        await agent.query(`begin isolation level ${level}; ${update}; savepoint s; ${update}; release s`);
      }
      await Promise.all(agents.map((agent) => agent.query("commit")));
    }
    await shop.undo();
    expect(await shop.state()).toEqual(before);
  },
);

test("a real write skew still fails with 40001", async () => {
  await using shop = await startGateway(SETUP, { BELAY_GATE: "guarantee" });
  const other = await shop.connect();
  await shop.agent.query("begin isolation level serializable; update a set n = (select n + 1 from b) where id = 1");
  await other.query("begin isolation level serializable; update b set n = (select n + 1 from a) where id = 1");
  await shop.agent.query("commit");
  await expect(other.query("commit")).rejects.toMatchObject({ code: "40001" });
  expect((await other.query("select n from b")).rows).toEqual([{ n: 0 }]);
});

test("LOCK and SET do not take the snapshot early", async () => {
  await using shop = await startGateway(SETUP);
  await shop.agent.query("begin isolation level repeatable read; set local work_mem = '5MB'; lock table b");
  await shop.direct.query("update a set n = 7");
  expect((await shop.agent.query("select n from a")).rows).toEqual([{ n: 7 }]);
});

test.each([
  ["made", "create table fresh (id int); alter table fresh owner to pg_database_owner", "insert into fresh values (1)"],
  ["given a column", "alter table a add note text default 'new'", "delete from a where id = 1"],
  ["left without its triggers", "alter table a disable trigger all", "delete from a where id = 1"],
])("a write to a table that was %s after the snapshot is told to retry", async (_, change, write) => {
  await using shop = await startGateway(SETUP);
  await shop.agent.query("begin isolation level repeatable read; select 1");
  await shop.direct.query(change);
  const before = await shop.state();
  await expect(shop.agent.query(`${write}; commit`)).rejects.toMatchObject({ code: "40001" });

  await shop.database.arm();
  await shop.agent.query(`begin isolation level repeatable read; ${write}; commit`);
  await shop.undo();
  expect(await shop.state()).toEqual(before);
});
