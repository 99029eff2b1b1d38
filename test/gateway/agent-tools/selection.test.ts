import { afterAll, expect, test } from "vitest";
import { callTool } from "../../../gateway/agent-tools/tools.ts";
import { loadPolicy } from "../../../policy/policy.ts";
import { startGateway } from "../../support/gateway.ts";
import { scratchFile } from "../../support/folder.ts";

const shop = await startGateway(
  `create type size as enum ('s', 'l');
   create type mood as enum ('low');
   create function peek(mood) returns text language sql as 'select null';
   create cast (mood as text) with function peek as implicit;
   create table item (id int primary key, name varchar(20), price int, size size, made date, sold boolean, mood mood);
   create table payment (id int primary key);
   create table staff (id int primary key, name text, salary int);
   create table doc (id int primary key, body text);
   insert into item values (1, 'it''s', 10, 's', '2020-01-01', true), (2, 'a\\b', 20, 'l', '2021-01-01', false), (3, null, 30, 'l', '2022-01-01', false);
   insert into staff values (1, 'ann', 5000);
   insert into doc values (1, 'mine'), (2, 'theirs');
   alter table doc enable row level security;
   create policy own on doc using (id = 1)`,
  { BELAY_GUARD_DEFAULTS: "off" },
  { roles: "separate" },
);
afterAll(() => shop[Symbol.asyncDispose]());
await shop.direct.query(
  `revoke select on staff from ${shop.backend.name}; grant select (id, name) on staff to ${shop.backend.name}`,
);

async function newAgent(rules: object[] = []) {
  const run = await shop.newRun();
  const policyFile = scratchFile("policy.json", JSON.stringify({ rules }));
  const parts = {
    settings: shop.settings,
    ledger: shop.ledger,
    policy: { current: loadPolicy({ ...shop.settings, policyFile }) },
    database: async () => shop.database,
    resources: async () => shop.resources,
    origin: { run: run.run },
  };
  return { ...run, call: (tool, input = {}) => callTool(parts as never, tool, input) };
}

const prices = async () => (await shop.direct.query("select price from item order by id")).map(({ price }) => price);

test("an agent undoes a part of its work, and the rules judge only that part", async () => {
  const { agent, call, run } = await newAgent([
    { id: "append-only", match: { op: "delete", table: "payment" }, verdict: "block" },
    { id: "keep-items", match: { op: "delete", table: "item" }, verdict: "block" },
  ]);
  await agent.query("update item set price = 1; insert into item values (4); insert into payment values (1)");
  await shop.resources.sync(shop.ledger);
  const [{ at }] = await shop.ledger.actions(run);

  await expect(call("undo", { tables: ["payment"] })).rejects.toThrow(
    /append-only.*belay undo run_\w+ --table payment/,
  );
  await expect(call("undo", { tables: ["item"] })).rejects.toThrow("keep-items");
  expect(await call("undo", { until: new Date(Date.parse(at) - 1).toISOString() })).toMatchObject({ actions: 0 });
  expect(await call("undo", { tables: ["item"], where: "id = 1", since: at })).toMatchObject({
    applied: true,
    actionsLeft: 1,
  });
  expect(await prices()).toEqual([10, 1, 1, null]);
  expect(await call("undo", { columns: ["price"] })).toMatchObject({ applied: true });
  expect(await prices()).toEqual([10, 20, 30, null]);
  expect(await call("list_run")).toMatchObject({ actions: [{ status: "partly-undone" }] });
  for (const more of [{ exact: true }, { resolutions: {} }])
    await expect(call("undo", more)).rejects.toThrow("malformed");
});

test("a plain condition selects what it would in Postgres", async () => {
  const { agent, call } = await newAgent();
  await agent.query("update item set price = price + 100 where id <= 3");
  for (const where of [
    "name = 'it''s' or name like 'a\\\\%'",
    "id not in (1, 2) and name is null",
    "not sold and size = 'l' and id != -2.5",
    "made between date '2020-06-01' and '2021-06-01' -- last year",
    "id not between 2 and 3 or name ilike $$A%$$",
  ]) {
    const selected = await shop.direct.query(`select from item where id <= 3 and (${where}\n)`);
    expect(await call("preview_undo", { tables: ["item"], where }), where).toMatchObject({
      tables: [{ updated: selected.length }],
    });
  }
});

test("a condition is refused if it could tell the agent what its role may not read", async () => {
  const { agent, call } = await newAgent();
  await agent.query(
    "update item set sold = true where id = 2; update staff set name = 'a' where id = 1; update doc set body = 'x'",
  );
  for (const [table, where, problem] of [
    ["item", "id = (select salary from staff)", "a subquery"],
    ["item", "id in (select salary from staff)", "a subquery"],
    ["item", "length(name) = 1", "a function"],
    ["item", "item.to_json is null", "a qualified name"],
    ["item", "name::int = 1", "a cast"],
    ["item", "name = 'x'::mood", "a cast"],
    ["item", "id operator(public.=) 1", "the operator"],
    ["item", "name = current_user", "neither a column nor a literal"],
    ["item", "true) or (true", "syntax error"],
    ["item", "true union select where true", "more after"],
    ["item", "true; select 1", "more after"],
    ["item", "item is null", "has no column item"],
    ["item", "mood like 'l%'", "casts or operators of its own"],
    ["staff", "salary > 4000", "may not read public.staff.salary"],
    ["doc", "id = 1", "public.doc has row security"],
  ])
    await expect(call("preview_undo", { tables: [table], where }), where).rejects.toThrow(problem);
  await expect(call("preview_undo", { where: "id = 1" })).rejects.toThrow("exactly one");
  expect(await call("preview_undo", { tables: ["staff"], where: "name = 'ann'" })).toMatchObject({ actions: 1 });
});

test("an answer quotes no error, since that may hold a value", async () => {
  await shop.asOwner(`
    create function refuse() returns trigger language plpgsql as $$ begin
      if new.name = 'secret' then raise 'salary is %', new.salary; end if; return new; end $$;
    update staff set name = 'secret';
    create trigger refuse before update on staff for each row execute function refuse()`);
  const { agent, call } = await newAgent();
  await agent.query("update staff set name = 'b' where id = 1");
  const answer = await call("undo");
  expect(answer).toMatchObject({ applied: true });
  expect(JSON.stringify(answer)).not.toContain("salary");
});
