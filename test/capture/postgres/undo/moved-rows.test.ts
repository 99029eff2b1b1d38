import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";

const PARCELS = `
  create table parcel (id int, depot text, note text, primary key (id, depot)) partition by list (depot);
  create table parcel_north partition of parcel for values in ('north');
  create table parcel_south partition of parcel for values in ('south');
  insert into parcel values (1, 'north', 'a'), (2, 'north', 'b')`;

test.for([
  ["edited where it went", "update parcel set note = 'x' where id = 1", ["(1,south,x)", "(2,north,b)"]],
  [
    "replaced where it was",
    "insert into parcel values (1, 'north', 'x')",
    ["(1,north,x)", "(1,south,a)", "(2,north,b)"],
  ],
])("skip neither doubles nor loses a row that changed partition and was then %s", async ([, others, rows]) => {
  await using post = await startGateway(PARCELS);
  await post.agent.query("update parcel set depot = 'south' where id < 3");
  await post.direct.query(others);

  await post.undo({ onConflict: "skip" });
  expect((await post.direct.query("select parcel::text as row from parcel order by 1")).map(({ row }) => row)).toEqual(
    rows,
  );
});

test("an edit to a row of a renumbered list never lands on its neighbour", async () => {
  await using list = await startGateway(`
    create table item (place int primary key, name text, done boolean default false);
    insert into item values (1, 'milk'), (2, 'eggs'), (3, 'tea')`);
  await list.agent.query(
    "update item set place = -place where place > 0; update item set place = 1 - place where place < 0",
  );
  await list.direct.query("update item set done = true where name = 'eggs'");
  const mixed = await list.state();

  expect((await list.undo()).conflicts).toMatchObject([{ kind: "row-edited", key: { place: "3" } }]);
  await list.undo({ onConflict: "skip" });
  expect(await list.state()).toEqual(mixed);
});
