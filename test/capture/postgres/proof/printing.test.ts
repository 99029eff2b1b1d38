import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { GUARANTEE } from "./round-trip.ts";

const SETUP = `
  create table t (id int primary key, f float8, p point, at timestamptz, d date, i interval, y bytea, a text[], r regclass);
  insert into t values (1, 0.1::float8 + 0.2, '(0.1,1e-7)', now(), '2020-02-03', '-1 day +2 hours', 'a', '{NULL}', 't')`;

const SETTINGS = [
  "extra_float_digits = 0",
  "extra_float_digits = 3",
  "datestyle = 'SQL, DMY'",
  "datestyle = 'ISO, DMY'",
  "intervalstyle = sql_standard",
  "timezone = 'Asia/Kolkata'",
  "bytea_output = escape",
  "array_nulls = off",
  "quote_all_identifiers = on",
  "standard_conforming_strings = off",
];

test("no one setting of the agent's changes an image", async () => {
  await using shop = await startGateway(SETUP, GUARANTEE);
  await shop.agent.query("update t set id = id");
  for (const setting of SETTINGS) await shop.agent.query(`begin; set local ${setting}; update t set id = id; commit`);
  expect(await shop.direct.query("select count(*)::int as images from belay.image group by old_row, new_row")).toEqual([
    { images: SETTINGS.length + 1 },
  ]);
});
