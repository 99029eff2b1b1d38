import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { STRICT } from "./cases.ts";

/** What Belay's own generated SQL calls its tables and columns, and two built-in types. */
const NAMES =
  `a added after arriving b back before c cells copy found gone id k1 key kind line live location m n name net now o old_row
  p position r reason relation row s saved t v was x`.split(/\s+/);

test("tables and columns may bear the names that Belay's own SQL uses", async () => {
  const columns = NAMES.map((name) => `"${name}" int default 1 check ("${name}" > 0)`).join(", ");
  const children = NAMES.map(
    (
      name,
    ) => `create table "${name}" (own int primary key, parent int unique references wide on delete cascade check (own > 0));
      insert into "${name}" values (1, 1), (2, 2);`,
  );
  await using shop = await startGateway(
    `create table wide (own int primary key, spare numeric, gone_soon text, ${columns}, unique (own, t));
     insert into wide values (1, 1.5, 'a'), (2, 2.5, 'b'), (3, 3.5, 'c');
     create table keyless as select * from wide; ${children.join("")}`,
    STRICT,
  );
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query(
    "delete from wide where own = 1; update wide set t = t + 1 where own = 2; insert into wide values (4)",
  );
  for (const table of ["wide", "keyless"]) {
    await shop.agent.query(`update ${table} set v = 5 where own = 3`);
    await shop.agent.query(`alter table ${table} add extra int default 3`);
    await shop.agent.query(`alter table ${table} drop gone_soon, alter spare type int, add fresh serial`);
    await shop.agent.query(`do $$ begin delete from ${table} where own = 3; alter table ${table} drop saved; end $$`);
  }
  await shop.agent.query("drop table saved, p");

  expect((await shop.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});
