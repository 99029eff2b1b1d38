import { test } from "vitest";
import { twins } from "./twins.ts";
import { COPY_DONE, copyData, copyFail, functionCall, query } from "./wire-client.ts";

const expectSameReplies = twins({ BELAY_GATE: "guarantee" });
const add = (id) => `insert into item values (${id}, 'new')`;
const latin1 = (sql) => Buffer.from(sql, "latin1");

test.each(
  Object.entries({
    "an empty query": ["", ";;", "-- nothing"],
    "a failure takes back the whole query": [`${add(4)}; ${add(1)}; ${add(5)}`],
    "a syntax error runs nothing": [`${add(4)}; selec 1`, "begin", add(5), "selec 1", "selec 2", "commit"],
    "error positions": ["select 'é😀'; select nope from item", `${add(4)};\n  update item set nope = 1 where id = 1`],
    "an unknown table": ["insert into nowhere values (1)", "select * from nowhere", "select nothing()"],
    "lastval is the agent's own": ["insert into note (body) values ('a')", "select lastval(), currval('note_id_seq')"],
    "SET TRANSACTION after BEGIN": ["begin", "set transaction isolation level serializable", add(4), "commit"],
    "SET TRANSACTION in a query": [
      `set transaction isolation level repeatable read; ${add(4)}; show transaction_isolation`,
    ],
    "SET TRANSACTION after LOCK, SET and SHOW": [
      "begin",
      "lock table item",
      "set local work_mem = '5MB'",
      "show work_mem",
      "set transaction isolation level repeatable read",
      "commit",
    ],
    "a read-only transaction": ["begin read only", add(4), "commit", "set default_transaction_read_only = on", add(5)],
    "a temporary table in a read-only transaction": [
      "create temp table mine (n int)",
      "begin read only; insert into mine values (1); commit",
      "table mine",
    ],
    "a temporary table that ends with its transaction": [
      "begin; create temp table mine on commit drop as table item; insert into item select id + 3 from mine; commit",
    ],
    "SET ROLE": ["set role pg_monitor", add(4), "select current_user", "insert into note (body) values ('a')"],
    "SET SESSION AUTHORIZATION": ["set session authorization pg_monitor", add(4), "select session_user"],
    "a deferred key fails at the commit": [
      "insert into part values (1, 9)",
      "begin",
      "insert into part values (1, 9)",
      "commit",
    ],
    "a deferred key that is mended in time": ["begin", "insert into part values (1, 9)", add(9), "commit"],
    "a deferred trigger speaks and fails": [
      "insert into note (body) values ('fine')",
      "insert into note (body) values ('bad')",
    ],
    "a deferred failure in the middle of a query": [`begin; insert into part values (1, 9); commit; ${add(4)}`],
    "a failed COMMIT AND CHAIN": ["begin", "insert into part values (1, 9)", "commit and chain", "select 1"],
    "SET CONSTRAINTS ALL IMMEDIATE": [
      "begin",
      add(4),
      "set constraints all immediate",
      add(5),
      "set constraints all deferred",
      add(6),
      "commit",
    ],
    "SET CONSTRAINTS before any write": [
      "begin; set constraints all immediate",
      add(4),
      "insert into part values (1, 9)",
      "commit",
    ],
    "a WITH HOLD cursor": [
      "begin",
      add(4),
      "declare c cursor with hold for table item order by id",
      "commit",
      "fetch 2 c",
      "close c",
    ],
    "a cursor outside a block": ["declare c cursor for table item"],
    "WHERE CURRENT OF": [
      "begin; declare c cursor for table item for update; fetch c",
      "delete from item where current of c; commit",
    ],
    "PREPARE and EXECUTE": [
      "prepare p (int) as insert into item values ($1)",
      "execute p (4)",
      "execute p (4)",
      "deallocate p",
      "execute p (5)",
    ],
    "LOCK and SET LOCAL outside a block": [
      "lock table item",
      "set local work_mem = '5MB'",
      "lock table item; select 1",
    ],
    "VACUUM alone and in company": ["vacuum item", "select 1; vacuum item", "begin", "vacuum item"],
    "a setting that the query takes back": [
      `set application_name = 'a'; ${add(1)}`,
      `set application_name = 'b'; ${add(4)}`,
    ],
    "RESET ALL in the middle of a transaction": ["begin", add(4), "reset all", add(5), "commit"],
    "NOTIFY with a write": ["listen news", `${add(4)}; notify news, 'hello'`],
    "EXPLAIN ANALYZE": [`explain (analyze, costs off, timing off, summary off, buffers off) ${add(4)}`],
    "an odd search path": ["set search_path = ''", "insert into public.item values (4)", "show search_path"],
    "notices at every level": ["set client_min_messages = log", add(4)],
    "a prepared statement named like the gateway's": ["prepare belay as select 7", add(4), "execute belay"],
    LATIN1: [
      "set client_encoding = latin1",
      latin1("insert into item values (4, 'café') returning name; select 'é', nope"),
      latin1("insert into item values (5, 'naïve') returning name"),
      "insert into note (body) values ('bad')",
    ],
    "bytes that are not UTF-8": [
      latin1("insert into item values (4, 'café')"),
      latin1(`${add(5)}; commit; select 'é'`),
    ],
    "standard_conforming_strings off": [
      "set standard_conforming_strings = off; set escape_string_warning = off",
      String.raw`select 1; insert into item values (4, 'a\'; delete from item; --') returning name`,
    ],
  }),
)("%s", (_, queries) => expectSameReplies(queries.map(query)));

const CONTROLS = ["begin", "commit", "rollback", "savepoint s", "release s", "rollback to s", "commit and chain"];

test.each(CONTROLS)("%s, in every position of a query, in and out of a block", async (control) => {
  for (const opening of [[], [query("begin; savepoint s")], [query("begin; savepoint s; select 1 / 0")]]) {
    for (const position of [0, 1, 2]) {
      const statements = [add(4), add(5)].toSpliced(position, 0, control);
      await expectSameReplies([...opening, query(statements.join("; ")), query("commit")]);
    }
  }
});

test.each(
  Object.entries({
    in: [query("copy item from stdin"), copyData("4\tfour\n5\t"), copyData("five\n"), COPY_DONE],
    "in, with a bad row": [query("copy item from stdin"), copyData("x\tfour\n"), copyData("5\tfive\n"), COPY_DONE],
    "in, given up": [query("copy item from stdin"), copyData("4\tfour\n"), copyFail("changed my mind")],
    "in, between statements": [
      query(`${add(4)}; copy item from stdin; table item order by id`),
      copyData("5\tfive\n"),
      COPY_DONE,
    ],
    "out, of a write": [query("copy (delete from item where id = 1 returning *) to stdout")],
  }),
)("COPY %s", (_, script) => expectSameReplies(script));

test("FunctionCall", async () => {
  const [int4pl, int4div] = [177, 154];
  await expectSameReplies([functionCall(int4pl, "1", "2"), functionCall(int4div, "1", "0"), functionCall(4_000_000)]);
  await expectSameReplies([query("begin; select 1 / 0"), functionCall(int4pl, "1", "2")]);
});
