import fc from "fast-check";
import { test } from "vitest";
import { twins } from "./twins.ts";
import {
  bind,
  close,
  COPY_DONE,
  copyData,
  describe,
  execute,
  extended,
  FLUSH,
  parse,
  query,
  SYNC,
} from "./wire-client.ts";

const expectSameReplies = twins({ BELAY_GATE: "guarantee" });
const add = (id) => extended("insert into item values ($1, 'new')", `${id}`);

test.each(
  Object.entries({
    "an error skips the rest of its batch only": [add(4), add(1), add(5), SYNC, add(6), SYNC],
    "the unnamed statement outlives a proof": [add(4), SYNC, bind("", "", ["5"]), execute(), SYNC],
    "a block inside a batch": [add(4), extended("begin"), add(5), extended("commit"), add(1), SYNC],
    "COMMIT and ROLLBACK without a block": [add(4), extended("commit"), add(5), extended("rollback"), add(6), SYNC],
    "a savepoint mends a failed block": [
      query("begin; savepoint s"),
      add(1),
      SYNC,
      extended("rollback to s"),
      add(4),
      extended("commit"),
      SYNC,
    ],
    ...Object.fromEntries(
      Object.entries({ read: extended("select 1 / 0"), Parse: parse("selec"), Bind: bind("missing") }).flatMap(
        ([what, fails]) =>
          ["commit", "commit and chain", "prepare transaction 'x'"].map((end) => [
            `${end} is skipped after a ${what} that fails`,
            [
              query("begin; delete from item where id = 1; savepoint s"),
              fails,
              extended(end),
              SYNC,
              add(4),
              SYNC,
              query("rollback to s; commit"),
            ],
          ]),
      ),
    ),
    "a deferred key fails at Sync": [extended("insert into part values (1, 9)"), SYNC, add(4), SYNC],
    "a deferred key fails at COMMIT": [
      extended("begin"),
      extended("insert into part values (1, 9)"),
      extended("commit"),
      add(4),
      SYNC,
    ],
    "a suspended write": [
      parse("delete from item where id < 9 returning id"),
      bind(),
      execute("", 1),
      FLUSH,
      execute("", 1),
      SYNC,
    ],
    "a suspended function that writes": [
      parse("select add_item(g) from generate_series(4, 9) g"),
      bind(),
      execute("", 2),
      SYNC,
    ],
    "a portal across batches": [
      query("begin"),
      parse("table item"),
      bind("", "p"),
      execute("p", 1),
      SYNC,
      add(4),
      SYNC,
      execute("p"),
      extended("commit"),
      SYNC,
    ],
    "a cursor executed as a portal": [
      query("begin; declare c cursor for select add_item(4)"),
      execute("c"),
      SYNC,
      query("commit"),
    ],
    "a statement from PREPARE, bound": [query("prepare p as insert into item values (4)"), bind("p"), execute(), SYNC],
    "a statement from Parse, executed": [parse("insert into item values (4)", "p"), SYNC, query("execute p")],
    "a name that is used again": [
      parse("select 1", "s"),
      SYNC,
      close("S", "s"),
      parse("insert into item values (4)", "s"),
      bind("s"),
      execute(),
      SYNC,
    ],
    "a name that is taken": [
      parse("insert into item values (4)", "s"),
      SYNC,
      parse("select 1", "s"),
      SYNC,
      bind("s"),
      execute(),
      SYNC,
    ],
    "a query in an unfinished batch": [add(4), query("select 1 / 0"), add(5), query("rollback")],
    "several statements in one Parse": [extended("insert into item values (4); select 1"), SYNC],
    "an empty statement": [extended(""), add(4), extended(""), SYNC],
    "COPY, whose first Sync is ignored": [
      extended("copy item from stdin"),
      SYNC,
      copyData("4\ta\n5\tb\n"),
      COPY_DONE,
      SYNC,
      query("select 1"),
    ],
    "SET TRANSACTION": [
      extended("begin"),
      extended("set transaction isolation level serializable"),
      add(4),
      extended("commit"),
      SYNC,
    ],
    "a change of string rules inside a batch": [
      extended("set standard_conforming_strings = off"),
      extended(String.raw`insert into item values (4, 'a\'b')`),
      SYNC,
    ],
    VACUUM: [extended("vacuum item"), SYNC, close("S", "old"), extended("vacuum analyze part"), SYNC],
    "REINDEX CONCURRENTLY after a Close": [close("S", "old"), extended("reindex table concurrently item"), SYNC],
    "VACUUM after a write": [add(4), extended("vacuum item"), SYNC],
  }),
)("%s", (_, script) => expectSameReplies(script));

const id = fc.integer({ min: 1, max: 7 });
const statement = fc.oneof(
  id.map((n) => `insert into item values (${n}, 'new') returning id`),
  id.map((n) => `delete from item where id = ${n}`),
  id.map((n) => `insert into part values (${n}, ${n})`),
  id.map((n) => `select add_item(${n})`),
  fc.constantFrom("select * from item order by id", "select 1 / 0", "selec", "select nope", ""),
  fc.constantFrom("begin", "begin", "commit", "rollback", "savepoint s", "rollback to s", "commit and chain"),
  fc.constantFrom("set constraints all immediate", "set local work_mem = '5MB'", "deallocate all"),
);
const name = fc.constantFrom("", "a");
// Postgres versions disagree on what a query does to an unfinished batch.
const afterSync = (statements) => Buffer.concat([SYNC, query(statements.join("; "))]);
const messages = fc.oneof(
  { weight: 3, arbitrary: fc.array(statement, { minLength: 1, maxLength: 3 }).map(afterSync) },
  { weight: 5, arbitrary: statement.map((sql) => extended(sql)) },
  { weight: 4, arbitrary: fc.constant(SYNC) },
  fc.tuple(statement, name).map(([sql, as]) => parse(sql, as)),
  fc.tuple(name, name).map(([from, portal]) => bind(from, portal)),
  fc.tuple(name, fc.nat(2)).map(([portal, rows]) => execute(portal, rows)),
  fc.tuple(fc.constantFrom(describe, close), fc.constantFrom("S", "P"), name).map(([make, kind, of]) => make(kind, of)),
  fc.constant(FLUSH),
);

test("random messages draw the replies that Postgres gives", async () => {
  const script = fc.array(
    messages.map((bytes) => bytes.toString("latin1")),
    { minLength: 1, maxLength: 14, size: "max" },
  );
  await fc.assert(
    fc.asyncProperty(script, (frames) => expectSameReplies(frames.map((frame) => Buffer.from(frame, "latin1")))),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 150) },
  );
});
