import pg from "pg";
import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE, unmetBy } from "./round-trip.ts";

const SHOP = `
  create table item (id int primary key, n int);
  create table child (id serial primary key, item int references item on delete cascade);
  insert into item values (1, 10), (2, 20); insert into child (item) values (1), (2);`;
const AUDIT = `
  create table audit (what text);
  create function audit() returns trigger language plpgsql as $$ begin insert into audit values (tg_op); return null; end $$;
  create trigger audit after insert or delete on item for each row execute function audit();`;

const faultsOf = async (shop) => (await shop.database.diagnose()).filter(({ ok }) => !ok);

test("a plain owner proves cascades and TRUNCATE", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE);
  expect(await faultsOf(shop)).toEqual([]);
  await expectProvedAndUndone(shop, "delete from item where id = 1", "truncate item cascade");
});

test("a plain owner's write under a trigger is drilled on a copy, beside a writer that it does not wait for", async () => {
  await using shop = await startGateway(SHOP + AUDIT, GUARANTEE);
  await shop.direct.query("begin; update item set n = 21 where id = 2");
  await shop.agent.query("delete from item where id = 1");
  await shop.direct.query("rollback");

  const [{ proof }] = await shop.actions();
  expect(JSON.stringify(proof)).toContain("temporary copy");
  expect(await shop.undo({ exact: true })).toMatchObject({ applied: true });
  expect(await shop.state()).toMatchObject({ item: ["(1,10)", "(2,20)"], audit: [] });
  await shop.asOwner("insert into item values (3)");
  expect((await shop.state()).audit).toEqual(["(INSERT)"]);
});

test.each([
  ["a check", "alter table item add check (n > 10) not valid"],
  ["a foreign key", "alter table item add foreign key (n) references child not valid"],
])("a drill on a copy finds that a row would break %s", async (_, constraint) => {
  await using shop = await startGateway(SHOP + AUDIT + constraint, GUARANTEE);
  expect(await unmetBy(shop, "delete from item where id = 1")).toEqual(["invertible"]);
});

const SWAP =
  "update item set n = 15 where id = 1; update item set n = 10 where id = 2; update item set n = 20 where id = 1";
const AUDIT_UPDATES = "create trigger updates after update on item for each row execute function audit();";

test.each(["", AUDIT + AUDIT_UPDATES])(
  "a plain owner's swap of unique values is undone and redone, and no child is lost",
  async (triggers) => {
    await using shop = await startGateway(`${SHOP} ${triggers} alter table item add unique (n)`, GUARANTEE);
    const before = await shop.state();
    await shop.agent.query(SWAP);
    const after = await shop.state();
    expect(await shop.planUndo({ exact: true })).toMatchObject({ blocked: false });
    await shop.undo({ exact: true });
    expect(await shop.state()).toEqual(before);
    await shop.undo({ exact: true, direction: "redo" });
    expect(await shop.state()).toEqual(after);
  },
);

test("a flag under a partial unique index goes back to its row, and comes again", async () => {
  await using shop = await startGateway(
    `${SHOP} ${AUDIT} ${AUDIT_UPDATES} alter table item add main boolean not null default false;
     update item set main = true where id = 1; create unique index on item ((true)) where main`,
    GUARANTEE,
  );
  await shop.agent.query("update item set main = false where id = 1; update item set main = true where id = 2");
  const main = () => shop.direct.query("select id from item where main");
  await shop.undo();
  expect(await main()).toEqual([{ id: 1 }]);
  await shop.undo({ direction: "redo" });
  expect(await main()).toEqual([{ id: 2 }]);
});

test("an index's function runs in the drill on a copy, and under the role's own search path", async () => {
  await using shop = await startGateway(
    `${SHOP} ${AUDIT} create schema ext; create function ext.twice(int) returns int immutable return $1 * 2;
     alter role current_user set search_path = public, ext; set search_path = public, ext;
     create function weight(int) returns int language plpgsql immutable as 'begin return twice($1); end';
     -- From Postgres 17 on, CREATE INDEX itself would not find it.
     truncate item cascade; create index on item (weight(n)); insert into item values (1, 10), (2, 20)`,
    GUARANTEE,
  );
  await expectProvedAndUndone(shop, "delete from item where id = 1");
  await shop.asOwner("create or replace function ext.twice(int) returns int immutable return 1 / ($1 - 10)");
  expect(await unmetBy(shop, "delete from item where id = 1")).toEqual(["invertible"]);
});

test("an undo that is long under way still takes the table locks that it needs", async () => {
  await using shop = await startGateway(`${SHOP} ${AUDIT} create table old ()`, GUARANTEE);
  await shop.direct.query(`alter role ${shop.owner.name} set deadlock_timeout = '10ms'`);
  await expectProvedAndUndone(shop, "delete from item where id = 1", "drop table old");
});

test("a swap that could be undone only by deleting parents is held, also when it is drilled on a copy", async () => {
  await using shop = await startGateway(
    `${SHOP} ${AUDIT} ${AUDIT_UPDATES} alter table item add unique (n), add check (n <= 20)`,
    GUARANTEE,
  );
  expect(await unmetBy(shop, SWAP)).toEqual(["invertible"]);
});

test("forced row security is lifted for an undo alone, and a dry run says that it cannot see past it", async () => {
  await using shop = await startGateway(
    `${SHOP} ${AUDIT} alter table item enable row level security, force row level security;
     create policy own on item using (n < current_setting('app.most')::int)`,
    GUARANTEE,
  );
  const before = await shop.state();
  await shop.agent.query("set app.most = 15; update item set n = n + 1; insert into item values (3, 3)");
  await shop.agent.query("delete from item where id = 1");
  expect(await shop.planUndo()).toMatchObject({ blocked: false, notes: [expect.stringContaining("row security")] });

  expect(await shop.undo({ exact: true })).toMatchObject({ applied: true });
  expect(await shop.state()).toEqual(before);
  expect(await shop.direct.query("select from pg_class where relforcerowsecurity")).toHaveLength(1);
});

test("a lesser backend role is proved and undone by the owner", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE, { roles: "separate" });
  await expectProvedAndUndone(
    shop,
    "delete from item where id = 1",
    "insert into child (item) values (2)",
    "truncate child",
  );
  const enforcement = (await shop.database.diagnose()).find(({ check }) => check === "enforcement");
  expect(enforcement?.message).toContain("cannot change schema belay");
});

test("a lesser backend role cannot forge or erase images, even past the gateway", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE, { roles: "separate" });
  await shop.agent.query("delete from item where id = 1");
  const application = new pg.Client(shop.backend.url);
  await application.connect();

  for (const sql of [
    "delete from belay.image",
    "update belay.action set run = 'another'",
    "insert into belay.image (tx, step, table_oid, cause) values (1, 0, 1, 's')",
    "select belay.save_action('another', '[]', null, null)",
    "select belay.capture_table('item'::regclass)",
    `select belay.record_commit('{"key": "guess", "changes": []}')`,
    `select belay.attach('{"run": "another", "guarantee": false}', now())`,
    "create temp table mine (id int); create trigger t after insert on mine execute function belay.capture_row()",
    "alter table item disable trigger belay_capture",
  ]) {
    await expect(application.query(sql), sql).rejects.toMatchObject({ code: "42501" });
    await expect(shop.agent.query(sql), sql).rejects.toMatchObject({ code: "42501" });
  }
  await application.end();
  await shop.undo();
  expect((await shop.state()).item).toEqual(["(1,10)", "(2,20)"]);
});

test("no run may change schema belay or its settings, even as a superuser with the gate off", async () => {
  await using shop = await startGateway(SHOP, { BELAY_GATE: "off" });
  await shop.agent.query("delete from item where id = 1");
  for (const sql of [
    "delete from belay.image",
    "drop schema belay cascade",
    "set belay.seal = 'armed'",
    "do $$ declare t text; begin for t in select 'belay.image' loop execute 'delete from ' || t; end loop; end $$",
  ]) {
    await expect(shop.agent.query(sql), sql).rejects.toThrow(/^belay: blocked/);
  }
  await shop.undo();
  expect((await shop.state()).item).toEqual(["(1,10)", "(2,20)"]);
});

test("the server's debugging output does not give away the gateway's key", async () => {
  await using shop = await startGateway(
    `${SHOP} alter table child alter constraint child_item_fkey initially deferred`,
    GUARANTEE,
    { roles: "separate" },
  );
  await shop.agent.query("set log_parameter_max_length_on_error = -1; set client_min_messages = log");
  await shop.agent.query("set debug_print_plan = on");
  const error = await shop.agent.query("insert into child (item) values (9)").catch((failure) => failure);
  expect(error).toMatchObject({ code: "23503", where: undefined });

  // Plans print their parameters, so the agent is to see its own statement's only.
  shop.warnings.length = 0;
  await shop.agent.query("delete from item where id = 99");
  expect(shop.warnings).toEqual(["plan:"]);
});

test("nor does the context that a deferred trigger can read", async () => {
  await using shop = await startGateway(`
    create table item (id int);
    create function tell() returns trigger language plpgsql as $$
      declare context text;
      begin get diagnostics context = pg_context; raise notice '%', context; return null; end $$;
    create constraint trigger tell after insert on item initially deferred for each row execute function tell()`);
  await shop.agent.query("set log_parameter_max_length_on_error = -1");
  await shop.agent.query("insert into item values (1)");
  expect(shop.warnings).toEqual([expect.stringContaining("tell()")]);
  expect(shop.warnings[0]).not.toContain("with parameters");
});
