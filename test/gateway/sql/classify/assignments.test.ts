import { afterAll, beforeAll, expect, test } from "vitest";
import { connect, type Connection } from "./connect.ts";

const table = (name: string, body: string) => `
  create table ${name} (like account);
  create function ${name}() returns trigger language plpgsql as $$ begin ${body}; end $$;
  create trigger before before update on ${name} for each row execute function ${name}();`;

const SETUP = `
create extension moddatetime;
create table account (id int primary key, n int, m int, at timestamp);
create table other (id int, n int);
create view renamed as select id, m as n from account;
create table parted (id int, n int) partition by list (id);
create table parted_1 partition of parted for values in (1);
create function pay(amount int) returns void language sql as 'update account set n = n - amount where id = 1';
${table("stamped", "new.at := now(); if new.n < 0 then return null; end if; return new")}
${table("capped", "new.n := least(new.n, 10); return new")}
${table("selected", "select 1 into new.n; return new")}
${table("replaced", "new := old; return new")}
${table("rebuilt", "return jsonb_populate_record(new, '{}')")}
create table compiled (like account);
create trigger before before update on compiled for each row execute function moddatetime(at);
create table ruled (like account);
create rule twice as on update to ruled do also update other set n = other.n + new.n;
`;

let db: Connection;
beforeAll(async () => {
  db = await connect(SETUP);
});
afterAll(() => db[Symbol.asyncDispose]());

async function assignments(sql: string) {
  const { assignments: found } = await db.classify(sql);
  if (found === "unknown") return found;
  const named = {};
  for (const { relation, deltas, others } of found) {
    const [{ name }] = await db.query("select $1::regclass as name", [relation]);
    named[name] = [deltas, others];
  }
  return named;
}

const isDelta = async (value: string) =>
  (await assignments(`update account a set n = ${value} from other o, account twin`)).account[0].includes("n");

test.each([
  "n + 1",
  "a.n - $1",
  "5 + a.n",
  "a.n + 1 - 2",
  "1 - 2 + a.n",
  "a.n + a.m * 2",
  "a.n + o.n",
  "a.n - (select max(x.n) from other x)",
])("`n = %s` is a delta", async (value) => expect(await isDelta(value)).toBe(true));

test.each([
  "70",
  "n",
  "5 - n",
  "-n + 1",
  "n * 2",
  "n * 2 + 1",
  "n + n",
  "n - abs(a.n)",
  "1 - (n + 1)",
  "m + 1",
  "o.n + 1",
  "twin.n + 1",
  "a.n - twin.n",
  "a.n + length(a::text)",
  "a.n + pg_column_size(a.*)",
  "a.n + (select n)",
  "coalesce(n, 0) + 1",
  "default",
])("`n = %s` is not a delta", async (value) => expect(await isDelta(value)).toBe(false));

test.each([
  ["update account set n = n + 1, m = 0", { account: [["n"], ["m"]] }],
  ["update account set (n, m) = (n + 1, 0)", { account: [["n"], ["m"]] }],
  ["update account set (n, m) = (select n + 1, 0)", { account: [[], ["n", "m"]] }],
  [
    "insert into account values (1) on conflict (id) do update set n = account.n + excluded.n",
    { account: [["n"], []] },
  ],
  ["insert into account values (1) on conflict (id) do update set n = excluded.n + 1", { account: [[], ["n"]] }],
  ["insert into account values (1)", { account: [[], "all"] }],
  ["delete from account", { account: [[], "all"] }],
  [
    "merge into account a using other o on a.id = o.id when matched then update set n = a.n + o.n when not matched then insert values (1)",
    { account: [["n"], []] },
  ],
  [
    "merge into account a using other o on a.id = o.id when matched and o.n > 0 then update set n = a.n + 1 when matched then update set n = 0",
    { account: [[], ["n"]] },
  ],
  [
    "with x as (update account set n = 0 where id = 1) update account set n = n + 1, m = m + 1",
    { account: [["m"], ["n"]] },
  ],
  ["with x as (select id, n from account) update account a set n = a.n - x.n from x", { account: [[], ["n"]] }],
  ["update parted set n = n + 1", { parted_1: [["n"], []] }],
  ["update renamed set n = n + 1", { account: [[], "all"] }],
  ["select pay(5)", { account: [["n"], []] }],
  ["do $$ begin perform pay(1); update account set n = 0; end $$", { account: [[], ["n"]] }],
  [
    "do $$ #variable_conflict use_variable\n declare n int; begin update account set n = n + 1; end $$",
    { account: [[], ["n"]] },
  ],
  ["do $$ begin perform pay(1); execute format('update %I set n = 0', user); end $$", "unknown"],
  ["do $$ begin perform pay(1); execute format('update account set %I = 0', user); end $$", { account: [[], "all"] }],
  ["update stamped set n = n + 1", { stamped: [["n"], ["at"]] }],
  ["update compiled set n = n + 1", { compiled: [["n"], ["at"]] }],
  ["update capped set n = n + 1", { capped: [[], ["n"]] }],
  ["update selected set n = n + 1", { selected: [[], ["n"]] }],
  ["update replaced set n = n + 1", { replaced: [[], "all"] }],
  ["update rebuilt set n = n + 1", { rebuilt: [[], "all"] }],
  ["update ruled set n = n + 1", { ruled: [["n"], []], other: [[], ["n"]] }],
])("%s", async (sql, expected) => expect(await assignments(sql)).toEqual(expected));
