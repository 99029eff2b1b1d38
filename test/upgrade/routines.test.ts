import { expect, test } from "vitest";
import { startGateway } from "../support/gateway.ts";

/** The inverses that the first release stored name these in their SQL, so each has to stay as it is called. */
const CALLED_BY_STORED_INVERSES = [
  "arm(oid, bigint)",
  "clear_rows(regclass)",
  "expect_attribute_unused(regtype, text)",
  "expect_fit(regclass, text, text, text)",
  "expect_rows(regclass, text[], text)",
  "expect_unwritten(regclass, text, text, jsonb, integer)",
  "expect_unwritten_below(regclass, text, text, text[])",
  "merge_rows(regclass, jsonb, text[], text[])",
  "note_return(regclass, text, oid, jsonb)",
  "prune_rows(regclass, jsonb, text[], text[])",
  "restore_columns(regclass, jsonb, text[], boolean, text[], jsonb)",
  "restore_rows(regclass, jsonb, text[])",
  "set_sequence(regclass, text)",
  "switch_constraint_triggers(regclass, name, jsonb)",
  "text_of(anyelement)",
  "wind_sequence(regclass, bigint, boolean, text)",
].map((signature) => `belay.${signature}`);

const ROUTINES = `
  select oid, oid::regprocedure::text as name, pg_get_functiondef(oid) as definition
  from pg_proc where pronamespace = 'belay'::regnamespace order by 2`;

test("installing drops the routines that are obsolete, and keeps what is still called", async () => {
  await using shop = await startGateway("create table item (id int primary key); insert into item values (1)");
  const fresh = await shop.direct.query(ROUTINES);
  await shop.asOwner(`
    create function belay.retired() returns int language sql as 'select 1';
    create function belay.retired_too(n int default belay.retired()) returns int language sql as 'select n';
    create function belay.retired_guard() returns trigger language plpgsql as 'begin return null; end';
    create trigger retired after insert on belay.run execute function belay.retired_guard();
    create function belay.arm(relation text) returns void language sql as '';
    drop function belay.is_armed(oid), belay.condition_in(pg_node_tree);
    create function belay.is_armed(relation oid) returns text language sql as 'select null';
    create function belay.condition_in(other_name pg_node_tree) returns text language sql as 'select null';
    create function belay.compiled_7(bytea) returns bytea language plpgsql as 'begin return belay.retired(); end';
    create function belay.in_a_view() returns int language sql as 'select 1';
    create view report as select belay.in_a_view() as one;
    update belay.installation set source_digest = 'of an earlier Belay'`);

  await shop.database.install();

  const kept = ["belay.compiled_7(bytea)", "belay.in_a_view()"];
  const remade = ["belay.is_armed(oid)", "belay.condition_in(pg_node_tree)"];
  const comparable = (routines) =>
    routines
      .filter(({ name }) => !kept.includes(name))
      .map((routine) => (remade.includes(routine.name) ? routine.definition : routine));
  expect(comparable(await shop.direct.query(ROUTINES))).toEqual(comparable(fresh));
  expect(await shop.direct.query("select one, belay.compiled_7('') as proof from report")).toEqual([
    { one: 1, proof: null },
  ]);
  expect(
    await shop.direct.query("select name from unnest($1::text[]) name where to_regprocedure(name) is null", [
      CALLED_BY_STORED_INVERSES,
    ]),
  ).toEqual([]);
  await shop.agent.query("delete from item where id = 1");
  await shop.undo();
  expect(await shop.direct.query("table item")).toEqual([{ id: 1 }]);
});

test("schema belay from before the first release is refused by its version, and can be uninstalled", async () => {
  await using shop = await startGateway();
  await shop.direct.query("update belay.installation set version = 4");
  await expect(shop.database.install()).rejects.toThrow(/schema belay is at version 4, .*"belay uninstall"/);
  await shop.database.uninstall();
  expect(await shop.database.isInstalled()).toBe(false);
});
