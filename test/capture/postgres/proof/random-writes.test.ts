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
});

function schemaOf(tables) {
  const parts = tables.map(({ type, shape, link, unique, audited }, at) => {
    const parent = at > 0 && tables[at - 1].shape === "keyless" ? at : Math.max(at - 1, 0);
    const references = link && tables[parent].shape !== "keyless" ? `references t${parent} ${link}` : "";
    return `
      create table t${at} (id int ${shape === "keyless" ? "" : "primary key"}, parent int ${references},
        n int ${unique && shape === "keyed" ? "unique" : ""}, v ${type}) ${shape === "partitioned" ? "partition by hash (id)" : ""};
      ${shape === "partitioned" ? [0, 1].map((part) => `create table t${at}_${part} partition of t${at} for values with (modulus 2, remainder ${part});`).join("") : ""}
      insert into t${at} select g, (g + 1) / 2, g, (${VALUES[type][0]})::${type} from generate_series(1, 5) g;
      ${audited ? `create trigger audit after insert or update or delete on t${at} for each row execute function audit();` : ""}`;
  });
  return `drop schema public cascade; create schema public; create table audit (what text);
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

test.each([
  ["a superuser", "superuser", /^(23...|55006)$/],
  // It cannot silence triggers, so some of its writes are rightly held.
  ["a plain owner", "owner", /^(23...|55006|42501)$/],
] as const)("for %s, random schemas and writes, then undo, equal the start", async (_, roles, excusable) => {
  await using shop = await startGateway("", GUARANTEE, { roles });
  const property = fc.asyncProperty(
    fc.array(table, { minLength: TABLES, maxLength: TABLES }),
    transactions,
    async (tables, work) => {
      await shop.direct.query(`set role ${shop.owner.name}; ${schemaOf(tables)}; reset role`);
      const before = await shop.state();
      const run = await shop.newRun();
      for (const writes of work) {
        const statements = writes.map(([kind, at, id, value]) =>
          WRITES[kind](`t${at}`, id, VALUES[tables[at].type][value] ?? "null"),
        );
        await run.agent.query(`begin; ${statements.join("; ")}; commit`).catch(async (error) => {
          if (!excusable.test(error.code)) throw error;
          await run.agent.query("rollback");
        });
      }
      await run.agent.end();
      expect((await run.undo()).conflicts).toEqual([]);
      expect(await shop.state()).toEqual(before);
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 15),
    endOnFailure: true,
  });
});
