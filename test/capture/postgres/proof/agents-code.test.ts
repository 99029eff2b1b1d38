import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { AGENTS_TABLES, expectNoMark, startWithAgentsTables } from "./agents-tables.ts";
import { unmetBy } from "./round-trip.ts";

let shop: Awaited<ReturnType<typeof startWithAgentsTables>>;
beforeAll(async () => {
  shop = await startWithAgentsTables();
});
afterEach(() => expectNoMark(shop));
afterAll(() => shop[Symbol.asyncDispose]());

async function expectDrilled(sql: string) {
  await shop.agent.query(sql);
  expect((await shop.actions()).at(-1)).toMatchObject({ status: "committed", score: 100, proof: { drilled: true } });
}

test.for(Object.keys(AGENTS_TABLES))("the drill runs the code of table %s as the agents' role", (table) =>
  expectDrilled(`update ${table} set n = n + 10 where id = 1; delete from ${table} where id = 2`),
);

test("an owner's table on which the agent has few rights is drilled beside one of the agent's that refers to it", async () => {
  await shop.asOwner(`insert into payroll values (1); grant delete on payroll to ${shop.backend.name}`);
  await shop.asAgentsRole("create table slip (id amount primary key references payroll); insert into slip values (1)");
  await shop.database.arm();
  await expectDrilled("delete from slip; delete from payroll");
  await expectDrilled("insert into payroll values (2); insert into slip values (2)");
});

test("neither a routine compiled for a frequent write nor a bulk write's reversal runs an index's function", async () => {
  const bump = "update indexed set n = n + 10 where id = 1";
  const [{ table }] = await shop.direct.query(`select 'indexed'::regclass::oid as "table"`);
  await shop.asOwner(`select belay.compile_proof('[{"table": ${table}, "updated": 1}]')`);
  await expectDrilled(bump);
  await expectDrilled(bump);
  await expectDrilled("insert into generated select i, i from generate_series(10, 1200) i");
});

test.for([
  "alter table checked drop constraint checked_n_check",
  "alter table typed alter n type text",
  "alter table generated drop n cascade",
  "drop table keyless",
])("the drill of a schema change runs that code as the agents' role: %s", expectDrilled);

test("code that alters the routine which runs it, or the session, gains nothing", async () => {
  const asAgent = (statement: string) =>
    `select from belay.as_agent($$${statement}$$, null, null, 'public', true) t (nothing text);`;
  const inUndo = (...statements: string[]) =>
    shop.database.admin.useOnce((client) =>
      client.query(`select belay.serve_role('${shop.backend.name}'); ${statements.map(asAgent).join("")}`),
    );

  await inUndo("alter function pg_temp.belay_runner security invoker", "insert into triggered values (9, 9)");
  await expect(inUndo("reset role")).rejects.toMatchObject({ code: "42501" });
  for (const statement of [
    "set search_path = public, pg_catalog",
    "set belay.agent_role = ''",
    "declare at_commit cursor with hold for select watched(id) from team",
  ])
    await expect(inUndo(statement), statement).rejects.toThrow(/changed the session's/);
});

test("where the agents' role cannot run the undo, the proof fails and says why", async () => {
  const { backend, owner } = shop;
  await shop.asAgentsRole(`revoke delete on triggered from ${backend.name}; grant all on triggered to ${owner.name}`);
  expect(await unmetBy(shop, "insert into triggered values (5, 5)")).toEqual(["invertible", "executor"]);
  expect(JSON.stringify((await shop.actions()).at(-1))).toContain("it lacks DELETE on public.triggered");

  await shop.direct.query(`grant all on queried to ${owner.name}; revoke ${backend.name} from ${owner.name}`);
  expect(await unmetBy(shop, "insert into queried values (5, 5)")).toEqual(["invertible", "executor"]);
  expect(JSON.stringify((await shop.actions()).at(-1))).toContain(`GRANT ${backend.name} TO ${owner.name}`);
});
