import { expect, test } from "vitest";
import { startGateway } from "../support/gateway.ts";

const SETUP = `
  create table account (id int primary key, tenant text);
  insert into account values (1, 'a'), (2, 'b');
  alter table account enable row level security;
  create policy own on account using (tenant = current_user);
  create policy narrow on account as restrictive using (id > 0);
  create function allowed(int) returns boolean language sql as 'select true';
  create policy vetted on account as restrictive using (allowed(id));
  create policy demo on account for select using (tenant = 'demo');
  create table open as select 1 id;
  grant select on open to public;
  create view accounts as select * from account;
  create table empty (id int primary key);
  create table plain (id int primary key);
  insert into plain values (1);`;

const outcome = (query) =>
  query.then(
    () => "ran",
    ({ message }) => /^belay: (held|blocked)/.exec(message)?.[1] ?? message,
  );

test("what opens existing rows to others is held in the default mode", async () => {
  await using scene = await startGateway(SETUP);
  for (const sql of [
    "alter table account disable row level security",
    "grant select on account to public",
    "grant all on accounts to public",
    "grant select (tenant) on account to public",
    "grant select on all tables in schema public to public",
    "create policy everyone on account using (true)",
    "alter policy own on account using (true)",
    "drop policy narrow on account",
    "drop function allowed cascade",
    "drop policy own on account; create policy own on account using (tenant <> current_user)",
    "do $$ begin execute 'grant select on plain to public'; end $$",
  ])
    expect([sql, await outcome(scene.agent.query(sql))]).toEqual([sql, "held"]);
});

test("empty tables, the run's own tables and what only narrows are not", async () => {
  await using scene = await startGateway(SETUP);
  for (const sql of [
    "grant select on empty to public",
    "create table mine (id int primary key); insert into mine values (1); grant select on mine to public",
    "grant update on mine to public",
    "alter table plain enable row level security",
    "create policy first on plain using (id = 1)",
    "create policy narrower on account as restrictive using (id > 1)",
    "drop policy own on account",
    "create policy own on account using (tenant = current_user)",
    "drop policy demo on account; create policy demo on account for select using (tenant = 'demo')",
    "grant select on open to public",
    "revoke all on account from public",
  ])
    expect([sql, await outcome(scene.agent.query(sql))]).toEqual([sql, "ran"]);
});

test.each(["owner", "superuser"])(
  "no setting lets an agent change the login of a backend that is %s",
  async (roles) => {
    await using scene = await startGateway(SETUP, { BELAY_GATE: "off", BELAY_GUARD_DEFAULTS: "off" }, { roles });
    const { name } = scene.backend;
    const stored = () => scene.direct.query("select * from pg_authid where rolname = $1", [name]);
    const before = await stored();
    for (const sql of [
      "alter role current_user password 'mine'",
      `alter user ${name} valid until '2001-01-01'`,
      "do $$ begin execute format('alter role %I password %L', current_user, 'mine'); end $$",
      `create role accomplice login in role ${name}`,
      `grant ${name} to pg_monitor`,
      `revoke connect on database ${scene.direct.name} from ${name}, public`,
      `alter database ${scene.direct.name} connection limit 0`,
      `alter role ${name} set default_transaction_read_only = on`,
    ])
      expect([sql, await outcome(scene.agent.query(sql))]).toEqual([sql, "blocked"]);
    expect(await stored()).toEqual(before);
  },
);

test("an owner's agent gets no image by way of statistics or XML", async () => {
  await using scene = await startGateway(SETUP);
  await scene.agent.query("delete from account where id > 0");
  await scene.direct.query("analyze");
  const { rows } = await scene.agent.query("select attname from pg_stats where schemaname = 'belay'");
  expect(rows.map(({ attname }) => attname)).toContain("cause");
  expect(rows.filter(({ attname }) => ["old_row", "record", "token"].includes(attname))).toEqual([]);
  for (const call of [
    "table_to_xml('belay.image', ",
    "schema_to_xml('belay', ",
    "database_to_xml(",
    "query_to_xml('table belay.action', ",
  ])
    expect([call, await outcome(scene.agent.query(`select ${call}true, false, '')`))]).toEqual([call, "blocked"]);
});
