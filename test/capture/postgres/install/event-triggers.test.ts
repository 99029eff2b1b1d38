import { describe, expect, test } from "vitest";
import { installationSql } from "../../../../capture/postgres/install/install.ts";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { psql } from "../../../support/programs.ts";

const SHOP = `
  create table ddl_log (id serial primary key, entry text);
  create table item (id serial primary key, name text, note text, updated_at timestamptz);
  create function touch() returns trigger language plpgsql as $$ begin new.updated_at = now(); return new; end $$;
  create trigger touch before insert or update on item for each row execute function touch();
  insert into item (name, note) values ('a', 'kept'), ('b', 'too')`;

/** As such logs are often written: the table has no schema. */
const LOGGING = `
  create function log_ddl() returns event_trigger language plpgsql as $$ begin
    insert into ddl_log (entry) select concat(tg_tag, ' ', min(object_identity)) from pg_event_trigger_ddl_commands();
  end $$;
  create event trigger log_ddl on ddl_command_end execute function log_ddl()`;

const GUARANTEE = { BELAY_GATE: "guarantee", BELAY_GUARD_DEFAULTS: "off", BELAY_GATE_GUARANTEE_UNPROVABLE: "block" };

const logOf = async (shop: TestGateway) =>
  (await shop.direct.query("select entry from ddl_log order by id")).map(({ entry }) => entry);

describe.each(["may", "may not"])("an owner who %s set session_replication_role", (right) => {
  test("has the agent's DDL and its undo in a DDL log, and none of Belay's", async () => {
    await using shop = await startGateway(SHOP, GUARANTEE);
    if (right === "may") await shop.allowSilencing();
    await shop.direct.query(LOGGING);
    await shop.agent.end();

    await shop.database.uninstall();
    expect(await psql(shop.owner.url, installationSql())).toMatchObject({ status: 0 });
    await shop.database.uninstall();
    expect(await shop.database.install()).toEqual([]);
    await shop.database.registerGateway();
    expect(await logOf(shop)).toEqual([]);

    const writer = await shop.newRun();
    await writer.agent.query("delete from item where id = 2; select setval('item_id_seq', 1)");
    await writer.agent.query("update item set name = 'c' where id = 1");
    for (let id = 0; id < 8; id++) await writer.agent.query(`insert into ddl_log values (${-1 - id})`);
    await shop.database.compiledProofs.close();
    expect(
      await shop.direct.query(
        "select from belay.compiled_proof c join pg_proc p on p.oid = routine and p.xmin = c.xmin",
      ),
    ).toHaveLength(1);
    await writer.planUndo();
    expect((await writer.undo()).conflicts).toEqual([]);
    expect(await logOf(shop)).toEqual([]);

    const before = await wholeDatabase(shop.direct);
    const migrator = await shop.newRun();
    await migrator.agent.query("create table memo (id int); insert into memo values (1)");
    await migrator.agent.query("alter table item drop column note");
    await migrator.agent.query("alter sequence item_id_seq cache 2");
    expect(await logOf(shop)).toEqual([
      "CREATE TABLE public.memo",
      "ALTER TABLE public.item",
      "ALTER SEQUENCE public.item_id_seq",
    ]);
    const [{ effects }] = await migrator.actions();
    expect(effects.filter(({ op }) => op === "delete")).toEqual([]);

    expect((await migrator.undo()).conflicts).toEqual([]);
    expect(await logOf(shop)).toEqual(["ALTER SEQUENCE public.item_id_seq", "ALTER TABLE public.item", "DROP TABLE "]);
    await shop.direct.query("delete from ddl_log");
    expect(await wholeDatabase(shop.direct)).toEqual(before);
  });
});

test("where it can be silenced, an event trigger that forbids triggers stops the agent's and not Belay's", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE);
  await shop.allowSilencing();
  await shop.direct.query(`
    create function forbid() returns event_trigger language plpgsql as $$ begin raise 'no triggers here'; end $$;
    create event trigger forbid on ddl_command_start when tag in ('CREATE TRIGGER') execute function forbid()`);
  await shop.agent.query("begin; create table memo (updated_at timestamptz); insert into memo values (now())");
  expect((await shop.agent.query("show session_replication_role")).rows).toEqual([
    { session_replication_role: "origin" },
  ]);
  await shop.agent.query("commit");
  await expect(
    shop.agent.query("create trigger touch before update on memo for each row execute function touch()"),
  ).rejects.toThrow("no triggers here");
});

test("a log whose deletes would set off a trigger keeps its rows", async () => {
  await using shop = await startGateway(
    `${SHOP}; create trigger kept after delete on ddl_log for each row execute function touch()`,
  );
  await shop.direct.query(LOGGING);
  await shop.agent.query("create table memo (id int)");
  expect(await logOf(shop)).toContain("CREATE TRIGGER belay_capture on public.memo");
});

test("an event trigger that would remove a row when the table is dropped fails the drill, as it would the undo", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE);
  await shop.direct.query(`${LOGGING};
    create function forget() returns event_trigger language plpgsql as $$ begin delete from public.ddl_log where id > 0; end $$;
    create event trigger forget on sql_drop execute function forget()`);
  await expect(shop.agent.query("create table memo (id int)")).rejects.toThrow("belay: blocked");
});
