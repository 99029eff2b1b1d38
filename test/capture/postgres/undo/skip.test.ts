import { describe, expect, test } from "vitest";
import { expectBlocked, rows, triggersOn, sharingAfterWrites } from "./scene.ts";

const afterWrites = sharingAfterWrites();

/** In each, some rows of `t` are in conflict, others depend on those, and the rest can be undone. */
const CASES = [
  {
    name: "a tree whose root is gone",
    setup: `create table t (id int primary key, parent int references t on delete cascade);
            insert into t values (1, null), (2, 1), (3, 2), (4, 3), (7, null), (8, 7)`,
    agent: "delete from t where id in (2, 7)",
    others: "delete from t where id = 1",
    left: ["7,", "8,7"],
  },
  {
    name: "a new branch that gained a leaf",
    setup: "create table t (id int primary key, parent int references t on delete cascade)",
    agent: "insert into t values (1, null), (2, 1), (3, 2), (4, 1)",
    others: "insert into t values (9, 3)",
    left: ["1,", "2,1", "3,2", "9,3"],
  },
  {
    name: "a cycle between two tables",
    setup: `create table t (id int primary key, u int not null, name text unique);
            create table u (id int primary key, t int not null references t deferrable initially deferred);
            insert into t values (1, 1, 'a'), (2, 2, 'b'); insert into u values (1, 1), (2, 2);
            set constraints all immediate;
            alter table t add foreign key (u) references u deferrable initially deferred`,
    agent: "delete from t; delete from u",
    others: "insert into t values (5, 5, 'a'); insert into u values (5, 5)",
    left: ["2,2,b", "5,5,a"],
  },
  {
    name: "partitions on both sides of a composite key",
    setup: `create table u (region text, id int, primary key (region, id)) partition by list (region);
            create table u_eu partition of u for values in ('eu');
            create table u_us (id int not null, region text not null);
            alter table u attach partition u_us default;
            create table t (n int primary key, region text, id int, foreign key (region, id) references u) partition by hash (n);
            create table t_0 partition of t for values with (modulus 2, remainder 0);
            create table t_1 partition of t for values with (modulus 2, remainder 1);
            insert into u values ('eu', 1), ('us', 1); insert into t values (1, 'eu', 1), (2, 'us', 1), (3, 'us', null)`,
    agent: "delete from t; insert into u values ('us', 2)",
    others: "delete from u where region = 'us' and id = 1; insert into t values (4, 'us', 2)",
    left: ["1,eu,1", "3,us,", "4,us,2"],
  },
  {
    name: "a deferrable unique value that was passed along",
    setup: `create table t (id int primary key, place int unique deferrable initially deferred);
            insert into t values (1, 1), (2, 2), (3, 3), (7, 7), (8, 8)`,
    agent: "update t set place = case id when 7 then 8 when 8 then 7 else place + 1 end",
    others: "insert into t values (5, 1)",
    left: ["1,2", "2,3", "3,4", "5,1", "7,7", "8,8"],
  },
  {
    name: "a deferrable primary key",
    setup: "create table t (id int primary key deferrable, v text); insert into t values (1, 'a'), (2, 'b')",
    agent: "delete from t",
    others: "insert into t values (1, 'person')",
    left: ["1,person", "2,b"],
  },
  {
    name: "a partial index on an expression",
    setup: `create table t (id int primary key, name text, live boolean);
            create unique index on t (lower(name)) where live;
            insert into t values (1, 'Ann', true), (2, 'Ann', false), (3, 'Bo', true)`,
    agent: "delete from t",
    others: "insert into t values (5, 'ANN', true), (6, 'BO', false)",
    left: ["2,Ann,f", "3,Bo,t", "5,ANN,t", "6,BO,f"],
  },
  {
    name: "nulls that are not distinct",
    setup:
      "create table t (id int primary key, v int unique nulls not distinct); insert into t values (1, null), (2, 2)",
    agent: "delete from t",
    others: "insert into t values (5, null)",
    left: ["2,2", "5,"],
  },
  {
    name: "a deferrable exclusion constraint",
    setup: `create table t (id int primary key, during int4range, exclude using gist (during with &&) deferrable);
            insert into t values (1, '[1,5)'), (2, '[5,9)')`,
    agent: "delete from t",
    others: "insert into t values (5, '[2,3)')",
    left: ['2,"[5,9)"', '5,"[2,3)"'],
  },
  {
    name: "a check across two merged columns",
    setup:
      "create table t (id int primary key, low int, high int, check (low < high)); insert into t values (1, 1, 5), (2, 1, 5)",
    agent: "update t set high = 50",
    others: "update t set low = 10 where id = 1",
    left: ["1,10,50", "2,1,5"],
  },
];

describe.for(["with Postgres checking too", "in replica mode"])("skip leaves every constraint true, %s", (mode) => {
  test.for(CASES)("$name", async ({ setup, agent, others, left }) => {
    const scene = await afterWrites(mode.includes("replica") ? `${setup}; ${triggersOn("t")}` : setup, agent, others);
    await expectBlocked(scene);
    expect(await scene.undo({ onConflict: "skip" })).toMatchObject({ applied: true });
    expect(await rows(scene, "t")).toEqual(left);
  });
});

test("skip undoes the tables that are left when one was dropped", async () => {
  const scene = await afterWrites(
    "create table a (id int primary key); create table b (id int primary key)",
    "insert into a values (1); insert into b values (1)",
    "drop table a",
  );
  expect(await scene.undo({ onConflict: "skip" })).toMatchObject({
    applied: true,
    conflicts: [{ kind: "table-lost" }],
  });
  expect(await rows(scene, "b")).toEqual([]);
});
