import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { AGENTS_TABLES, expectNoMark, startWithAgentsTables } from "../proof/agents-tables.ts";
import { expectBlocked, expectUndone, rows } from "./scene.ts";

let shop: Awaited<ReturnType<typeof startWithAgentsTables>>;
beforeAll(async () => {
  shop = await startWithAgentsTables();
});
afterEach(() => expectNoMark(shop));
afterAll(() => shop[Symbol.asyncDispose]());

async function afterRun(...queries: string[]) {
  const run = await shop.newRun();
  for (const sql of queries) await run.agent.query(sql);
  return { ...run, state: shop.state };
}

test("the dry run, the undo and the redo run the code of every kind of table as the agents' role", async () => {
  const before = await shop.state();
  const writes = Object.keys(AGENTS_TABLES).map(
    (name) => `update ${name} set n = 7 where id = 1; delete from ${name} where id = 2`,
  );
  const run = await afterRun(`${writes.join(";")}; insert into payroll values (1); delete from team where id = 2`);
  const after = await shop.state();

  expect((await run.planUndo()).conflicts).toEqual([]);
  await expectUndone(run);
  expect(await shop.state()).toEqual(before);
  await expectUndone(run, { direction: "redo" });
  expect(await shop.state()).toEqual(after);
  await expectUndone(run);
});

test("so do a merge with later work, a new column's default, a sequence and a TRUNCATE", async () => {
  const run = await afterRun(
    "update typed set n = n + 10 where id = 1",
    "delete from typed where id = 2",
    "truncate indexed",
  );
  await shop.asAgentsRole(`
    update typed set n = n + 100;
    alter table typed add ok boolean, add serial_number serial; alter table typed alter ok set default watched(1);
    create index on typed (id) where watched(0)`);
  await expectUndone(run);
  expect(await rows(shop, "typed")).toEqual(["1,101,,1", "2,2,t,2"]);
  expect(await rows(shop, "indexed")).toEqual(["1,1", "2,2"]);
});

test("and so does the inverse of a schema change", async () => {
  const before = await shop.state();
  const run = await afterRun(
    "alter table checked drop constraint checked_n_check",
    "alter table keyless alter n type text",
    "drop table indexed",
  );
  await expectUndone(run);
  expect(await shop.state()).toEqual(before);
});

test("with triggers silenced, keys are checked between the agent's table and one whose rows it may not see", async () => {
  await shop.allowSilencing();
  await shop.asOwner(`
    create table project (id int primary key); insert into project values (1), (2);
    alter table project enable row level security; create policy own on project using (id <> 1);
    grant all on project to ${shop.backend.name}`);
  await shop.asAgentsRole(`
    create table task (id amount primary key, project int references project, updated_at timestamptz);
    create function stamp() returns trigger language plpgsql as 'begin new.updated_at := now(); return new; end';
    create trigger stamp before update on task for each row execute function stamp();
    create index on task (project) where watched(0);
    insert into task values (1, 1), (2, 2)`);
  await shop.database.arm();
  const before = await shop.state();
  const run = await afterRun(
    "insert into project values (3)",
    "update task set project = 2",
    "delete from task where id = 2",
  );
  await expectUndone(run, { id: (await run.actions())[0].id, exact: true });
  await expectUndone(run, { exact: true });
  expect(await shop.state()).toEqual(before);
});

test("an undo that cannot run that code with the agent's rights is rejected", async () => {
  const { backend, owner } = shop;
  const run = await afterRun("delete from checked");
  await shop.direct.query(`revoke insert on checked from ${backend.name}; grant all on checked to ${owner.name}`);
  expect(await expectBlocked(run)).toMatchObject([
    { kind: "rejected", reason: expect.stringContaining("it lacks INSERT on public.checked") },
  ]);
});
