import { expect, test } from "vitest";
import { expectProvedAndUndone, GUARANTEE, unmetBy } from "../proof/round-trip.ts";
import { startGateway } from "../../../support/gateway.ts";

const ITEMS =
  "create table item (id int primary key, n int); insert into item select g, 0 from generate_series(1, 9) g;";

test("counted rows without images are excused by a rollback", async () => {
  const retry = `create function add(id int) returns void language plpgsql as $$
    begin insert into item values (id); exception when unique_violation then update item set n = 1 where item.id = $1; end $$`;
  await using shop = await startGateway(ITEMS + retry, GUARANTEE);
  await expectProvedAndUndone(
    shop,
    "select add(1)",
    "do $$ begin delete from item where id = 2; begin insert into item values (1); exception when others then null; end; end $$",
    "begin; delete from item where id = 3; savepoint s; delete from item where id = 4; rollback to s; commit",
    "begin; delete from item where id = 5; rollback and chain; delete from item where id = 6; commit and chain; delete from item where id = 7; commit",
  );
});

test("and by nothing else", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  // A fault that no check of the installation would find.
  await shop.direct.query(`
    create or replace function belay.is_captured() returns boolean language sql return false;
    update belay.installation set catalog_digest = belay.catalog_digest()`);
  expect(await unmetBy(shop, "delete from item where id = 1")).toContain("capture");
});

test("a write to a table that Citus has distributed fails the proof, though no counter moves", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.direct.query(`
    set allow_system_table_mods = on;
    create table pg_catalog.pg_dist_partition as select 'item'::regclass as logicalrelid;
    grant select on pg_catalog.pg_dist_partition to public`);
  expect(await unmetBy(shop, "delete from item where id = 1000")).toContain("capture");
});

test("triggers are silenced on a host that allows session_replication_role only by a SET statement", async () => {
  const stamped = `create function bump() returns trigger language plpgsql as $$ begin new.n := old.n + 1; return new; end $$;
    create trigger bump before update on item for each row execute function bump()`;
  await using shop = await startGateway(ITEMS + stamped, GUARANTEE);
  await shop.allowSilencing();
  await shop.direct.query(`
    alter function pg_catalog.has_parameter_privilege(text, text) rename to real_has_parameter_privilege;
    create function pg_catalog.has_parameter_privilege(text, text) returns boolean return false;
    alter function pg_catalog.set_config rename to real_set_config;
    create function pg_catalog.set_config(text, text, boolean) returns text language plpgsql as $$ begin
      if $1 = 'session_replication_role' then raise insufficient_privilege; end if;
      return real_set_config($1, $2, $3);
    end $$`);
  await expectProvedAndUndone(shop, "update item set n = 7 where id = 1");
});

test("a drill gives way to the application, which is never a deadlock's victim", async () => {
  const lines = "create table line (id int primary key, item int references item); insert into line values (1, 1)";
  await using shop = await startGateway(ITEMS + lines, GUARANTEE);
  await shop.agent.query("begin; delete from line where id = 1");
  await shop.direct.query("begin; select from item where id = 1 for update");
  const purchase = shop.direct.query("update line set item = 2; commit");

  await expect(shop.agent.query("commit")).rejects.toMatchObject({ code: "40001" });
  await purchase;
  await expectProvedAndUndone(shop, "delete from line where id = 1");
});

test("what was proved is undone although a foreign key leads to a table that the owner may not read", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.direct.query(`
    create table account (id int primary key); insert into account values (0);
    create table remark (item int references item);
    alter table item add foreign key (n) references account`);
  await expectProvedAndUndone(shop, "delete from item where id = 1; insert into item values (10, 0)");
});
