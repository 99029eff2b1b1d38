import fc from "fast-check";
import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { triggersOn } from "./scene.ts";

/** `tag` names a row for the test, whatever happens to its key. */
const TABLES = `
  create table account (id int primary key, tag int, email text unique, plan text, balance int check (balance >= 0));
  create table note (id int primary key, account int references account on delete cascade on update cascade, body text);
  create table visit (tag int, page text)`;
const ROWS = `
  delete from account; delete from visit;
  insert into account select n, n, n, 'free', 100 from generate_series(1, 3) n;
  insert into note select n, n, 'hello' from generate_series(1, 3) n;
  insert into visit values (1, 'home'), (1, 'home'), (2, 'home')`;

/** `row` picks a row, and `fresh` is a number that no other write has. */
const SHARED_WRITES = [
  (row, fresh) => `update account set plan = 'plan ${fresh}' where tag = ${row}`,
  (row, fresh) => `update account set email = 'email ${fresh}' where tag = ${row}`,
  (row, fresh) => `update account set balance = balance + ${fresh} where tag in (${row}, ${row + 1})`,
  (row) => `update account set balance = balance - 70 where tag = ${row}`,
  (row, fresh) => `insert into account values (${fresh}, 4, 'email ${fresh}', 'new', 50)`,
  (row) => `delete from account where tag = ${row}`,
  (row, fresh) =>
    `insert into note select ${fresh}, min(id), 'new' from account where tag = ${row} having count(*) > 0`,
  (row, fresh) => `update note set body = 'body ${fresh}' where id = ${row}`,
  (row) => `delete from note where id = ${row}`,
  (row, fresh) => `insert into visit values (${row}, 'page ${fresh}')`,
  (row, fresh) => `update visit set page = 'page ${fresh}' where tag = ${row}`,
];
const AGENT_WRITES = [
  ...SHARED_WRITES,
  (row, fresh) => `update account set id = id + ${1000 * fresh} where tag = ${row}`,
  (row, fresh) => `update account set balance = ${1000 * fresh} where tag = ${row}`,
  (row, fresh) =>
    `insert into account values (${row}, 9, null, 'new', ${fresh}) on conflict (id) do update set balance = account.balance + excluded.balance`,
];

const write = (kinds) => fc.record({ kind: fc.nat(kinds.length - 1), row: fc.integer({ min: 1, max: 4 }) });
const turns = fc.array(
  fc.record({
    agent: fc.array(write(AGENT_WRITES), { minLength: 1, maxLength: 3 }),
    other: fc.array(write(SHARED_WRITES), { minLength: 1, maxLength: 3 }),
  }),
  { minLength: 1, maxLength: 4 },
);

function refused(error) {
  if (!error.code?.startsWith("23")) throw error;
}

/**
 * The other user writes to the live tables and to their copy in schema `alone`. A statement that a constraint refuses,
 * or that misses a row only because the agent removed it, has no counterpart without the agent and is left out.
 */
async function writeToBoth(direct, sql) {
  const name = sql.includes(" note ") ? "id" : "tag";
  const touched = async (schema) =>
    (await direct.query(`set search_path = ${schema}; ${sql} returning ${name} as name`)).map((row) => row.name);
  await direct.query("begin");
  const counts = await (async () => {
    const [live, alone] = [await touched("public"), await touched("alone")];
    const copies = (names, wanted) => names.filter((found) => found === wanted).length;
    return live.length > 0 && alone.every((found) => copies(alone, found) <= copies(live, found));
  })().catch(refused);
  await direct.query(counts ? "commit" : "rollback");
  return counts ?? false;
}

test.for([
  ["with Postgres checking too", "", 41],
  ["in replica mode", triggersOn("account", "note"), 42],
] as const)(
  "undo reports a conflict or leaves what the other user alone would have, %s",
  async ([, triggers, seed]) => {
    await using scene = await startGateway(
      `${TABLES}; ${triggers}; create schema alone; set search_path = alone; ${TABLES}; reset search_path`,
      {
        BELAY_GATE: "guarantee",
      },
    );
    await scene.allowSilencing();
    const { direct } = scene;
    const contents = (schema) =>
      direct.query(`set search_path = ${schema};
      select a::text from account a union all select n::text from note n union all select v::text from visit v order by 1`);
    const outcomes = { merged: 0, conflict: 0 };

    const property = fc.asyncProperty(turns, async (history) => {
      await direct.query(`set search_path = public; ${ROWS}; set search_path = alone; ${ROWS}`);
      const run = await scene.newRun();
      let [fresh, othersWrote] = [10, false];
      for (const { agent, other } of history) {
        await run.agent.query(agent.map(({ kind, row }) => AGENT_WRITES[kind](row, ++fresh)).join(";")).catch(refused);
        for (const { kind, row } of other)
          if (await writeToBoth(direct, SHARED_WRITES[kind](row, ++fresh))) othersWrote = true;
      }

      const damaged = await contents("public");
      const { blocked, conflicts } = await run.undo();
      await run.agent.end();
      expect(await contents("public")).toEqual(blocked ? damaged : await contents("alone"));
      expect(conflicts.filter(({ kind }) => kind === "rejected" || !othersWrote)).toEqual([]);
      if (othersWrote) outcomes[blocked ? "conflict" : "merged"]++;
    });
    await fc.assert(property, { seed, numRuns: 25 });
    expect(Math.min(outcomes.merged, outcomes.conflict)).toBeGreaterThanOrEqual(4);
  },
);
