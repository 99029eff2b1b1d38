import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { sharedGateway } from "./shared-gateway.ts";

const start = sharedGateway("owner", { BELAY_GUARD_DEFAULTS: "off" });

const PRICES = `
  create function gross(net int) returns int immutable return net * 2;
  create table price (id int primary key, net int, gross int generated always as (gross(net)) stored);
  create index by_net on price (net);
  insert into price values (1, 10), (2, 20), (3, 30), (4, 40);
  cluster price using price_pkey`;

const REPLACE = "create or replace function gross(net int) returns int immutable return net * 3";
const WRITES = [
  "update price set net = 11 where id = 1",
  "delete from price where id = 2",
  "insert into price values (5, 50)",
];

test.each([
  ["rows are written after a generated column's function is replaced", [REPLACE, ...WRITES]],
  ["the same in one transaction", [[REPLACE, ...WRITES].join("; ")]],
  ["they are written only to compute the column again", [REPLACE, "update price set net = net where id > 0"]],
  ["they are written on both sides of it", ["update price set net = 12 where id = 1", REPLACE, ...WRITES]],
  ["CLUSTER marks another index", ["cluster price using by_net"]],
])("undo and redo are exact when %s", async (_, queries) => {
  const shop = await start(PRICES);
  const before = await wholeDatabase(shop.direct);
  for (const sql of queries) await shop.agent.query(sql);
  const after = await wholeDatabase(shop.direct);
  expect(after).not.toEqual(before);
  expect(await shop.undo()).toMatchObject({ applied: true, conflicts: [] });
  expect(await wholeDatabase(shop.direct)).toEqual(before);
  expect(await shop.undo({ direction: "redo" })).toMatchObject({ applied: true, conflicts: [] });
  expect(await wholeDatabase(shop.direct)).toEqual(after);
});

test("CLUSTER by the marked index is only maintenance", async () => {
  const shop = await start(PRICES);
  await shop.agent.query("cluster price using price_pkey");
  expect(await shop.actions()).toEqual([]);
});
