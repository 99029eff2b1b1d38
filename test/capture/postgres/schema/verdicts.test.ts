import { describe, expect, test } from "vitest";
import { forgetRun } from "../../../../recovery/retention.ts";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { CLINIC, FAMILY, STRICT } from "./cases.ts";
import { sharedGateway } from "./shared-gateway.ts";

const ODDITIES = `${FAMILY};
  create type size as (width int, height int);
  create table crate (sizes size[]); insert into crate values (array[(1, 2)::size]);`;

test.for([
  ["alter type size drop attribute height", "public.crate.sizes holds values of public.size"],
  ["create operator family ranks using btree; drop operator family ranks using btree", "operator family public.ranks"],
  ["alter table bird no inherit animal", "public.bird"],
  ["alter role all set work_mem = '1MB'", "all roles"],
  ["create role short_lived", "pg_authid"],
  ["begin isolation level repeatable read; drop table bird; commit", "READ COMMITTED"],
])("%s fails the proof and says why", async ([statement, named]) => {
  await using zoo = await startGateway(ODDITIES, STRICT, { roles: "superuser" });
  const before = await wholeDatabase(zoo.direct);
  await expect(zoo.agent.query(statement)).rejects.toMatchObject({
    code: "42501",
    message: expect.stringContaining(named),
  });
  expect(await wholeDatabase(zoo.direct)).toEqual(before);
});

test("in advise mode the band tells the truth, and undo names what it cannot take back", async () => {
  await using zoo = await startGateway(ODDITIES, { BELAY_GUARD_DEFAULTS: "off" });
  await zoo.agent.query("drop table bird");
  await zoo.agent.query("alter type size drop attribute height");

  expect((await zoo.actions()).map(({ band }) => band)).toEqual(["automatic", "manual"]);
  expect((await zoo.undo()).conflicts).toMatchObject([
    { kind: "no-inverse", reason: expect.stringContaining("public.size") },
  ]);
  await zoo.undo({ onConflict: "skip" });
  expect(await zoo.direct.query("select wingspan from bird")).toEqual([{ wingspan: 30 }]);
});

test("a block that picks another table than in its rehearsal is not vouched for", async () => {
  await using zoo = await startGateway(
    "create table t1 (a int); create table t2 (a int); create table t3 (a int); create sequence turn",
    STRICT,
  );
  const fickle = "do $$ begin execute format('drop table %I', 't' || nextval('turn')); end $$";
  await expect(zoo.agent.query(fickle)).rejects.toThrow(/rehearsal/);
  expect(await zoo.direct.query("select count(*)::int as n from pg_tables where tablename ~ '^t[123]$'")).toEqual([
    { n: 3 },
  ]);
});

test("saved values count against the size limit, and are erased with the run's images", async () => {
  await using small = await startGateway(CLINIC, { ...STRICT, BELAY_MAX_IMAGE_BYTES: "100" });
  await expect(small.agent.query("drop table visit cascade")).rejects.toThrow(/BELAY_MAX_IMAGE_BYTES/);

  await using clinic = await startGateway(CLINIC, STRICT);
  await clinic.agent.query("drop table visit cascade");
  await forgetRun(clinic.ledger, clinic.database, clinic.run);
  expect(await clinic.direct.query("select from belay.saved_row union all select from belay.schema_change")).toEqual(
    [],
  );
  expect((await clinic.undo()).conflicts).toMatchObject([{ kind: "images-gone" }]);
});

test("a rule sees how many rows a drop takes", async () => {
  await using clinic = await startGateway(CLINIC, STRICT);
  await clinic.agent.query("drop table visit cascade");
  const [{ effects }] = await clinic.actions();
  expect(effects).toContainEqual(
    expect.objectContaining({ op: "drop", subject: "table public.visit", rows: 12, dropsData: true }),
  );
});

test("a plain owner can drop a schema with all that is in it, and undo that", async () => {
  await using clinic = await startGateway(
    `create schema app; set search_path = app; ${CLINIC}; reset search_path`,
    STRICT,
  );
  const before = await wholeDatabase(clinic.direct);
  await clinic.agent.query("alter table app.visit drop notes");
  await clinic.agent.query("drop schema app cascade");
  expect((await clinic.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(clinic.direct)).toEqual(before);
});

test("a migration sent by the extended protocol is captured too", async () => {
  await using clinic = await startGateway(CLINIC, STRICT);
  const before = await wholeDatabase(clinic.direct);
  for (const text of [
    "alter table visit drop notes",
    "create index concurrently on visit (vet)",
    "drop view workload",
  ]) {
    await clinic.agent.query({ text, name: text });
  }
  await clinic.agent.query("create table brief as select * from visit where minutes < $1", [25]);
  expect((await clinic.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(clinic.direct)).toEqual(before);
});

test("a rule sees the rows that a change of type overwrites, and a DELETE under a name that is yet to be given", async () => {
  await using clinic = await startGateway(CLINIC);
  await expect(
    clinic.agent.query("do $$ begin alter table visit rename to past; delete from past; end $$"),
  ).rejects.toThrow("builtin-no-where");

  await clinic.agent.query('alter table "Vet" alter fee type int');
  expect((await clinic.actions()).at(-1)?.effects).toMatchObject([{ op: "alter", rows: 5 }]);
});

test("what a deferred trigger writes after the last change of schema is drilled too", async () => {
  await using shop = await startGateway(
    `create table sale (id int); create table stock (n int); create table spare (id int);
     insert into stock values (-1); alter table stock add check (n > 0) not valid;
     create function sell() returns trigger language plpgsql as $$ begin delete from stock where n < 0; return null; end $$;
     create constraint trigger sell after insert on sale initially deferred for each row execute function sell()`,
    STRICT,
  );
  await expect(shop.agent.query("insert into sale values (1); alter table spare add note text")).rejects.toThrow(
    "stock_n_check",
  );
});

describe("indexes", () => {
  const startWith = sharedGateway();

  test.for(["", "concurrently"])("what a failed build left can be dropped %s, and does not come back", async (how) => {
    const shop = await startWith("create table tag (name text); insert into tag values ('a'), ('a')");
    const build = "create unique index concurrently once on tag (name)";
    await expect(shop.direct.query(build)).rejects.toMatchObject({ code: "23505" });
    await shop.agent.query(`drop index ${how} once`);
    await expect(shop.agent.query(build)).rejects.toMatchObject({ code: "23505" });
    await shop.agent.query(`drop index ${how} once`);
    expect((await shop.undo()).conflicts).toEqual([]);
    expect(await shop.direct.query("select from pg_indexes where tablename = 'tag'")).toEqual([]);
  });

  test("one that calls a function is rebuilt when that is put back", async () => {
    const step = (n) => `create or replace function step(int) returns int immutable language sql as 'select $1 + ${n}'`;
    const shop = await startWith(
      `${step(1)}; create table n (v int); insert into n values (1); create index stepped on n (step(v))`,
    );
    await shop.agent.query(`${step(10)}; reindex index stepped`);
    expect((await shop.undo()).conflicts).toEqual([]);
    expect(await shop.direct.query("set enable_seqscan = off; select v from n where step(v) = 2")).toEqual([{ v: 1 }]);
    await shop.direct.query("reset enable_seqscan");
  });
});
