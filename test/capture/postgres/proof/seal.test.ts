import { expect, test } from "vitest";
import { close, extended, functionCall, query, SYNC, WireClient } from "../../../gateway/sql/session/wire-client.ts";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE } from "./round-trip.ts";

const SETUP = `
  create table item (id int primary key);
  create function add_item(id int) returns int language sql as $$ insert into item values (id) returning id $$;
  create procedure in_batches() language plpgsql as $$ begin perform add_item(1); commit; perform add_item(2); end $$;`;

const COMMITTING = ["call in_batches()", "do $$ begin insert into item values (1); commit; end $$"];

const UNPROVABLE = [
  "begin; declare c cursor with hold for select add_item(1); commit",
  "begin; insert into item values (9); set constraints all immediate; declare c cursor with hold for select add_item(1); commit",
  "declare c cursor with hold for select add_item(1)",
];

test("in guarantee mode, nothing commits where no proof can run first", async () => {
  await using shop = await startGateway(SETUP, GUARANTEE);
  for (const sql of UNPROVABLE) {
    await expect(shop.agent.query(sql), sql).rejects.toMatchObject({ code: "42501" });
    await shop.agent.query("rollback");
    expect(await shop.state()).toEqual({ item: [] });
  }
});

test("each commit of a procedure or a block is proved by the seal", async () => {
  await using shop = await startGateway(
    `${SETUP}
    create table job (id int primary key, n int, updated_at timestamptz, up int references job deferrable initially deferred);
    insert into job select generate_series(1, 6);
    create table job_audit (id int);
    create function touch() returns trigger language plpgsql as $$
      begin new.updated_at := now(); insert into job_audit values (new.id); return new; end $$;
    create trigger touch before update on job for each row execute function touch();
    create table old (n int); insert into old values (1), (-1); alter table old add check (n > 0) not valid`,
    GUARANTEE,
  );
  const backfill = `do $$ begin loop
    update job set n = id, up = 1 where id in (select id from job where n is null limit 2);
    exit when not found; commit; perform pg_sleep(0); end loop; end $$`;
  for (const sql of [...COMMITTING, backfill]) await expectProvedAndUndone(shop, sql);

  // No undo could put the second row back.
  const run = await shop.newRun();
  const block = "do $$ begin delete from old where n = 1; commit; delete from old where n = -1; commit; end $$";
  await expect(run.agent.query(block)).rejects.toThrow(/blocked.*undo cannot be proved.*check/);
  expect(await run.actions()).toMatchObject([
    { score: 100, statements: [block], effects: [{ op: "delete", rows: 1 }] },
  ]);
  expect((await shop.state()).old).toEqual(["(-1)"]);

  await expect(run.agent.query("do $$ begin truncate job; commit; end $$")).rejects.toThrow("emptied or dropped");
  await expect(run.agent.query("do $$ begin drop table job; commit; end $$")).rejects.toThrow(
    /held.*only plain writes/,
  );
  const late = "begin; declare c cursor with hold for select add_item(1); commit";
  await expect(run.agent.query(late)).rejects.toMatchObject({ code: "42501" });
});

test("in advise mode it commits as unproven, and can be undone", async () => {
  await using shop = await startGateway(SETUP);
  for (const sql of [...COMMITTING, ...UNPROVABLE]) {
    const run = await shop.newRun();
    await run.agent.query(sql);
    expect((await shop.state()).item, sql).toContain("(1)");
    expect(new Set((await run.actions()).map(({ band }) => band)), sql).toEqual(new Set(["assisted"]));
    await run.undo();
    expect(await shop.state(), sql).toEqual({ item: [] });
  }
});

test("a late write does not raise the rating of what the proof had found", async () => {
  await using shop = await startGateway(`${SETUP} create table old (id int); insert into old values (1)`, {
    BELAY_GUARD_DEFAULTS: "off",
  });
  await shop.agent.query(
    "begin isolation level repeatable read; truncate old; declare c cursor with hold for select add_item(1); commit",
  );
  expect(await shop.actions()).toMatchObject([{ band: "impossible" }]);
});

test("a read that someone has just turned into a write does not commit unproved", async () => {
  await using shop = await startGateway(`${SETUP} create view report as select 1 as n`, GUARANTEE);
  await shop.agent.query("select n from report");
  await shop.direct.query("create or replace view report as select add_item(1) as n");

  // Which of the two happens depends on whether the gateway still remembers the read.
  await shop.agent.query("select n from report").then(
    async () => expect(await shop.actions()).toMatchObject([{ score: 100 }]),
    async () => expect(await shop.state()).toEqual({ item: [] }),
  );
});

test("a prepared transaction is proved, and undone once committed", async () => {
  await using shop = await startGateway(SETUP, GUARANTEE);
  await shop.agent.query(`begin; insert into item values (1); prepare transaction '${shop.run}'`);
  const stranger = await shop.newRun();
  await expect(stranger.agent.query(`commit prepared '${shop.run}'`)).rejects.toMatchObject({ code: "42501" });

  await shop.agent.query(`commit prepared '${shop.run}'`);
  expect(await shop.actions()).toMatchObject([{ score: 100 }]);
  await shop.undo();
  expect(await shop.state()).toEqual({ item: [] });
});

test("a procedure can commit by the extended protocol, also behind a driver's Close", async () => {
  await using shop = await startGateway(SETUP);
  using client = await WireClient.to(shop.url);
  expect(await client.send(close("S", "old"), extended("call in_batches()"), SYNC).until("Z")).toContain("C CALL");
});

test("a query proves the unfinished batch that it commits", async () => {
  await using shop = await startGateway(SETUP, GUARANTEE);
  using client = await WireClient.to(shop.url);
  await client.send(extended("insert into item values (1)"), query("select 1")).until("Z I");
  expect(await shop.actions()).toMatchObject([{ score: 100 }]);
});

test("a FunctionCall message that writes is proved", async () => {
  await using shop = await startGateway(SETUP, GUARANTEE);
  const [{ oid }] = await shop.direct.query("select 'add_item'::regproc::oid");
  using client = await WireClient.to(shop.url);
  expect(await client.send(functionCall(oid, "7")).until("Z")).toEqual(["V 7", "Z I"]);
  expect(await shop.actions()).toMatchObject([{ score: 100, effects: [{ op: "insert", rows: 1 }] }]);
});
