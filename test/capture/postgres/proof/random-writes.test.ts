import fc from "fast-check";
import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { GUARANTEE } from "./round-trip.ts";

const VALUES = {
  text: ["''", "'a,\"b\\'", "'(NULL)'"],
  float8: ["0.1::float8 + 0.2", "'NaN'", "'-0'"],
  numeric: ["1.0", "1.00", "1e40"],
  json: ["'null'", `'{"a" :1}'`, "'[]'"],
  "int[]": ["'{}'", "'{NULL}'", "'[2:3]={1,2}'"],
  xml: [`'<?xml version="1.0"?><p/>'`, "'<p/>'", "e'\\n<p/>'"],
  mood: ["'glad'", "'sad, too'", "''"],
  regclass: ["'audit'", "'t0'", "'pg_class'"],
};
const TABLES = 3;

const table = fc.record({
  type: fc.constantFrom(...Object.keys(VALUES)),
  shape: fc.constantFrom("keyed", "keyed", "partitioned", "keyless"),
  link: fc.constantFrom(
    "",
    "on delete cascade on update cascade",
    "on delete set null on update set null",
    "initially deferred",
  ),
  unique: fc.boolean(),
  audited: fc.boolean(),
  /** `@` is the table. */
  extra: fc.constantFrom(
    "",
    "alter table @ add twice int generated always as (n * 2) stored",
    "alter table @ add serial int generated always as identity",
    "alter table @ add check (num_nulls(@.*) = 0 and tableoid <> 0)",
    "create function fits(@) returns boolean language sql immutable as 'select $1.n <> 0'; alter table @ add check (fits(@.*))",
    "alter table @ add check (n <> 2) not valid",
  ),
});

function schemaOf(tables) {
  const parts = tables.map(({ type, shape, link, unique, audited, extra }, at) => {
    const parent = at > 0 && tables[at - 1].shape === "keyless" ? at : Math.max(at - 1, 0);
    const references = link && tables[parent].shape !== "keyless" ? `references t${parent} ${link}` : "";
    return `
      create table t${at} (id int ${shape === "keyless" ? "" : "primary key"}, parent int ${references},
        n int ${unique && shape === "keyed" ? "unique" : ""}, v ${type}) ${shape === "partitioned" ? "partition by hash (id)" : ""};
      ${shape === "partitioned" ? [0, 1].map((part) => `create table t${at}_${part} partition of t${at} for values with (modulus 2, remainder ${part});`).join("") : ""}
      insert into t${at} select g, (g + 1) / 2, g, (${VALUES[type][0]})::${type} from generate_series(1, 5) g;
      set constraints all immediate;
      ${shape === "partitioned" ? "" : extra.replaceAll("@", `t${at}`)};
      ${audited ? `create trigger audit after insert or update or delete on t${at} for each row execute function audit();` : ""}`;
  });
  return `drop schema public cascade; create schema public; create table audit (what text);
    create type mood as enum ('glad', 'sad, too', '');
    create function audit() returns trigger language plpgsql as $$ begin insert into audit values (tg_op); return null; end $$;
    ${parts.join("")}`;
}

const WRITES = [
  (t, id, v) => `insert into ${t} values (${id + 3}, ${id}, ${id + 10}, ${v}) on conflict do nothing`,
  (t, id, v) => `update ${t} set v = ${v} where id <= ${id}`,
  (t, id) => `update ${t} set n = n + 100 where id >= ${id}`,
  (t, id) => `update ${t} set id = id + 7 where id = ${id}`,
  (t, id) => `update ${t} set parent = ${id} where id > 2`,
  (t) => `update ${t} set n = -n; update ${t} set n = 6 + n`,
  (t, id) => `delete from ${t} where id = ${id}`,
  (t, id) => `savepoint s; delete from ${t} where id > ${id}; rollback to s`,
  (t) => `truncate ${t} cascade`,
];
const write = fc.tuple(fc.nat(WRITES.length - 1), fc.nat(TABLES - 1), fc.integer({ min: 1, max: 5 }), fc.nat(3));
const transactions = fc.array(fc.array(write, { minLength: 1, maxLength: 4 }), { minLength: 2, maxLength: 5 });

/** Row texts leave out what xml was stored with. */
async function stateWithXml(shop, tables) {
  const state = await shop.state();
  for (const [at, { type }] of tables.entries())
    if (type === "xml") state[`xml ${at}`] = await shop.direct.query(`select id, v::text from t${at} order by 1, 2`);
  return state;
}

test.each([
  ["a superuser", "superuser"],
  ["a plain owner", "owner"],
] as const)("for %s, whatever passes the drill is undone exactly, as the dry run said", async (_, roles) => {
  await using shop = await startGateway("", GUARANTEE, { roles });
  const counts = { committed: 0, held: 0 };
  const property = fc.asyncProperty(
    fc.array(table, { minLength: TABLES, maxLength: TABLES }),
    transactions,
    fc.boolean(),
    async (tables, work, areMoved) => {
      await shop.asOwner(schemaOf(tables));
      const before = await stateWithXml(shop, tables);
      const run = await shop.newRun();
      for (const writes of work) {
        const statements = writes.map(([kind, at, id, value]) =>
          WRITES[kind](`t${at}`, id, VALUES[tables[at].type][value] ?? "null"),
        );
        await run.agent.query(`begin; ${statements.join("; ")}; commit`).then(
          () => counts.committed++,
          async (error) => {
            if (error.message.startsWith("belay: held")) counts.held++;
            else if (!/^(23...|55006)$/.test(error.code)) throw error;
            await run.agent.query("rollback");
          },
        );
      }
      await run.agent.end();
      // Rows that have left their places are found by the planner, and the others by their images.
      if (areMoved) await shop.direct.query("vacuum full t0, t1, t2");
      expect(await run.planUndo({ exact: true })).toMatchObject({ conflicts: [], notes: [] });
      expect((await run.undo({ exact: true })).conflicts).toEqual([]);
      expect(await stateWithXml(shop, tables)).toEqual(before);
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 10),
    endOnFailure: true,
  });
  expect(counts.held).toBeLessThan(counts.committed / 4);
});
