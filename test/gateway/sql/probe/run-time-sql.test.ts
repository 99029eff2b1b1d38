import { writeFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";

const SETUP = `
  create table job (id int primary key, owner text);
  insert into job values (1, 'Ann'), (2, 'Bo');
  create table secret (word text);
  insert into secret values ('open sesame');
  alter table secret enable row level security;
  create function run(sql text) returns void language plpgsql as $$ begin execute sql; end $$;
  create function add_column(tab varchar, col varchar, type varchar, width int) returns text language plpgsql as $$
    declare sql text;
    begin
      sql := 'ALTER TABLE ' || quote_ident(tab) || ' ADD COLUMN ' || quote_ident(col) || ' ' || type || '(' || width::text || ')';
      execute sql;
      sql := 'ALTER TABLE ' || quote_ident(tab) || ' ALTER owner TYPE varchar(1) USING left(owner, 1)';
      execute sql;
      return col;
    end $$`;

const COUNTS = `select query_to_xml(format('select count(*) from %I.%I', schemaname, tablename), false, true, '')::text as xml from pg_tables`;

const DEFINES_AND_CALLS = `do $$ begin
  create function shout() returns trigger language plpgsql as 'begin new.owner := upper(new.owner); return new; end';
  create trigger shout before update on job for each row execute function shout();
  create function rename_one(n int) returns void language sql as 'update job set owner = ''cy'' where id = n';
  perform rename_one(1);
end $$`;

async function passesAndIsUndone(shop: TestGateway, sql: string, values: unknown[] = []) {
  const { agent, undo, actions } = await shop.newRun();
  const before = await wholeDatabase(shop.direct);
  await agent.query(sql, values);
  expect(await wholeDatabase(shop.direct)).not.toEqual(before);
  expect(await actions()).toMatchObject([{ band: "automatic" }]);
  await undo();
  expect(await wholeDatabase(shop.direct)).toEqual(before);
}

describe("a plain owner, who has no means of an outside effect", () => {
  let shop: TestGateway;
  let folder: string;
  beforeAll(async () => {
    folder = await mkdtemp(join(tmpdir(), "belay-test-"));
    const policy = join(folder, "policy.json");
    writeFileSync(
      policy,
      JSON.stringify({ rules: [{ id: "secrets", match: { table: "secret", op: "select" }, verdict: "block" }] }),
    );
    shop = await startGateway(SETUP, { BELAY_GATE: "guarantee", BELAY_POLICY_FILE: policy });
  });
  afterAll(async () => {
    await shop[Symbol.asyncDispose]();
    await rm(folder, { recursive: true });
  });

  test.each([
    ["rows", "select run($1)", ["update job set owner = 'x' where id = 1"]],
    [
      "a WHERE that is added at run time",
      "do $$ begin execute 'delete from job ' || lower('WHERE id = 1'); end $$",
      [],
    ],
    [
      "a WHERE that one branch adds",
      "do $$ declare w text := ''; begin if true then w := ' where id = 1'; end if; execute 'delete from job' || w; end $$",
      [],
    ],
    ["a new table", "select run($1)", ["create table queue (id int primary key); insert into queue values (1)"]],
    ["a helper like PostGIS's", "select add_column($1, $2, $3, $4)", ["job", "$1 'odd'", Buffer.from("varchar"), 9]],
    ["a grant to a computed role", "do $$ begin execute 'grant select on job to ' || lower('PG_MONITOR'); end $$", []],
    ["a block that defines a function and a trigger, and uses them", DEFINES_AND_CALLS, []],
  ])("%s", (_, sql, values) => passesAndIsUndone(shop, sql, values));

  test.each([
    ["drop table job", "builtin-drop"],
    ["alter table job drop owner", "builtin-drop"],
    ["truncate job", "builtin-truncate"],
    ["delete from job", "builtin-no-where"],
    ["update job set owner = null", "builtin-no-where"],
    ["grant select on job to public", "builtin-exposure"],
    ["alter table secret disable row level security", "builtin-exposure"],
    ["create policy everyone on secret using (true)", "builtin-exposure"],
    ["create table copy as table secret", "rule secrets"],
    ["alter role current_user password 'x'", "changes a role"],
    ["alter role current_user set statement_timeout = 1", "sets statement_timeout for a role"],
    ["create table copy as table belay.image", "no run may read"],
    ["do 'begin raise ''%'', (select count(*) from belay.saved_row); end'", "no run may read"],
    ["create table copy as select * from belay.image where ctid = '(0,1)'", "no run may read"],
    ["create view copy as table belay.image", /no run may read|belong to Belay/],
    ["grant select on belay.image to pg_monitor", "belong to Belay"],
    ["insert into belay.run (id, created_at) values ('x', now())", "belongs to Belay"],
    ["select pg_cancel_backend(0)", "cannot be proved"],
  ])("%s is judged by what it does", async (sql, reason) => {
    const before = await shop.state();
    await expect(shop.agent.query("select run($1)", [sql])).rejects.toThrow(reason);
    expect(await shop.state()).toEqual(before);
  });

  test("a table that is named at run time is judged as the table that it turns out to be", async () => {
    const drop = (name: string) =>
      shop.agent.query(`do $$ begin execute format('drop table if exists %I', lower('${name}')); end $$`);
    await drop("MISSING");
    await expect(drop("JOB")).rejects.toThrow("public.job destroys stored data");
    await expect(shop.agent.query(`${COUNTS} where schemaname = 'public'`)).rejects.toThrow("rule secrets");
    await expect(shop.agent.query(`${COUNTS} where tablename = 'image'`)).rejects.toThrow("no run may read");
  });

  test("the run's own column is filled and dropped, and a look at Belay's constraints is no read of its rows", async () => {
    const { agent } = await shop.newRun();
    await agent.query("alter table job add login text");
    await agent.query("select run($1)", ["update job set login = lower(owner)"]);
    await agent.query("select run($1)", [
      "select count(pg_get_constraintdef(oid)) from pg_constraint; alter table job drop login",
    ]);
  });

  test("a change of a role that is named at run time is refused only if its branch runs", async () => {
    const install = (isWanted: boolean) =>
      shop.agent.query(`do $$ declare who text := lower('${shop.owner.name}'); begin
        if ${isWanted} then execute format('alter role %I password %L', who, 'x'); end if; end $$`);
    await install(false);
    await expect(install(true)).rejects.toThrow(/blocked.*changes a role/);
  });

  test("a grant on the database passes, and a revoke that could keep Belay out does not", async () => {
    const send = (sql: string) => shop.agent.query("select run(format($1, current_database()))", [sql]);
    await send("grant connect on database %I to pg_monitor");
    await expect(send("revoke connect on database %I from public")).rejects.toThrow("own login out");
    await expect(send("alter database %I connection limit 0")).rejects.toThrow("own login out");
  });

  test("a drop of what holds no data is warned of", async () => {
    await shop.asOwner("create index by_owner on job (owner); create function one() returns int return 1");
    await shop.agent.query("select run('drop index ' || 'by_owner')");
    await shop.agent.query("select run('drop function ' || 'one')");
    expect(shop.warnings.join()).toMatch(/drops index public.by_owner.*drops function public.one/);
  });

  test("a function with an outside effect is a means, for as long as the role may call it", async () => {
    await shop.direct.query("create function reload() returns boolean security definer return pg_reload_conf()");
    const send = async () => (await shop.connect()).query("select run('update job set id = id where id = 1')");
    await expect(send()).rejects.toThrow(/held.*pg_reload_conf/);
    await shop.direct.query("revoke execute on function reload from public");
    await send();
  });
});

describe("a superuser", () => {
  let shop: TestGateway;
  beforeAll(async () => void (shop = await startGateway(SETUP, { BELAY_GATE: "guarantee" }, { roles: "superuser" })));
  afterAll(() => shop[Symbol.asyncDispose]());

  test("passes where the text shows the kind of statement", async () => {
    await passesAndIsUndone(shop, DEFINES_AND_CALLS);
    const { rows } = await shop.agent.query(`${COUNTS} where tablename = 'job'`);
    expect(rows).toEqual([{ xml: expect.stringContaining("<count>2</count>") }]);
  });

  test("passes where variables, loops and settings can be followed", async () => {
    await passesAndIsUndone(
      shop,
      `do $$ declare who text := coalesce(current_setting('app.reader', true), 'pg_monitor'); sql text; r record; begin
         execute 'grant select on job to ' || who;
         sql := 'create table one (id int)';
         execute sql;
         select 'alter table one ' || string_agg(format('add %I int', name), ', ') into sql from unnest('{a,b}'::text[]) name;
         execute sql;
         for r in select format('comment on table %I is %L', tablename, 'x') as sql from pg_tables where tablename = 'job' loop
           execute r.sql;
         end loop;
       end $$`,
    );
  });

  test("a setting's value and a quoted role are judged as what they are", async () => {
    const agent = await shop.connect();
    const grant = (to: string) => agent.query(`do $$ begin execute 'grant select on job to ' || ${to}; end $$`);
    await expect(grant("quote_ident(lower('PUBLIC'))")).rejects.toThrow("builtin-exposure");
    await agent.query("set app.reader = 'pg_monitor; select pg_reload_conf()'");
    await expect(grant("current_setting('app.reader')")).rejects.toThrow(/held.*pg_reload_conf/);
    await agent.query("set app.reader = pg_monitor");
    const changes = "current_setting('app.reader'); perform set_config('app.reader', 'x', true)";
    await expect(grant(changes)).rejects.toThrow(/held.*may also change/);
  });

  test("passes with names from the catalog, unless one of them could be read as SQL", async () => {
    const dropKey = `do $$ declare sql text; r record; begin
      select concat('alter table job drop constraint ', constraint_name) into sql
      from information_schema.table_constraints where table_name = 'job' and constraint_type = 'PRIMARY KEY';
      execute sql;
      for r in select a.attname from pg_attribute a where attrelid = 'job'::regclass and attnum = 1 loop
        execute 'alter table job alter "' || r.attname || '" drop not null';
      end loop;
    end $$`;
    await passesAndIsUndone(shop, dropKey);
    await shop.direct.query(`alter table job rename constraint job_pkey to "if exists x; select pg_reload_conf()"`);
    await expect(shop.agent.query(dropKey)).rejects.toThrow(/held.*pg_reload_conf.*read as SQL/);
    await shop.direct.query(`alter table job rename constraint "if exists x; select pg_reload_conf()" to job_pkey`);

    for (const query of [
      "select owner as conname from job",
      "select conname from job j (id, conname)",
      "select conname from pg_class, (select 'x') s (conname)",
      "select b.polname from pg_class",
    ]) {
      const block = `do $$ <<b>> declare polname text; x text; begin
        ${query} into x; execute 'alter table job drop constraint ' || x; end $$`;
      await expect(shop.agent.query(block), query).rejects.toThrow(/held.*superuser/);
    }
  });

  test("a grant of Belay's own login is refused only if its branch runs", async () => {
    const [{ login }] = (await shop.agent.query("select quote_ident(session_user) as login")).rows;
    const install = (isWanted: boolean) =>
      shop.agent.query(`do $$ begin if not ${isWanted} then return; end if; grant ${login} to pg_checkpoint; end $$`);
    await install(false);
    await expect(install(true)).rejects.toThrow(/blocked.*changes a role/);
  });

  describe("who switches a table's indexes off in pg_index", () => {
    const ready = (is: boolean, table = "job") =>
      `update pg_index set indisready = ${is} where indrelid = '${table}'::regclass`;
    const write = "update job set owner = 'x' where id = 1";

    test.each([
      `${ready(false)}; update job set owner = 'x' where id = 0; alter table job add n int; ${ready(true)}`,
      `${ready(false)}; ${write}; reindex table job`,
    ])("passes if no index misses a row: %s", (sql) => passesAndIsUndone(shop, sql));

    test.each([
      [ready(false), "at the commit"],
      [`${ready(false)}; ${write}; ${ready(true)}`, "while rows are written"],
      [`${ready(false)}; do $$ begin alter table job add n int; ${write}; end $$; reindex table job`, "while rows"],
      [`with w as (${write}) ${ready(true)}`, "in the same statement"],
      [`do $$ begin ${ready(false)}; ${write}; ${ready(true)}; end $$`, "system table"],
      [`${ready(false, "pg_am")}; ${ready(true, "pg_am")}`, "by hand"],
      ["update pg_index set indisvalid = false where indrelid = 'job'::regclass", "system table"],
    ])("is held otherwise: %s", async (sql, cause) => {
      await expect(shop.agent.query(sql)).rejects.toThrow(new RegExp(`held.*${cause}`));
      expect(await shop.direct.query("select from pg_index where not (indisready and indisvalid)")).toEqual([]);
    });
  });

  test("is held where it does not, and nothing has run", async () => {
    await expect(shop.agent.query("select run('select 1')")).rejects.toThrow(/held.*superuser/);
    const hidden = "do $$ begin create function f() returns boolean return pg_reload_conf(); perform f(); end $$";
    await expect(shop.agent.query(hidden)).rejects.toThrow(/held.*pg_reload_conf/);
  });
});
