import { sqlFiles } from "../../base/sql-file.ts";
import { updateAndUndo } from "../bulk-update.ts";
import { type Part, whole } from "../rounds.ts";

const sql = sqlFiles(new URL("../sql/", import.meta.url));

/** The default undo, on a table with an `updated_at` trigger and an audit trigger. */
export const revert: Part = async (rig, options) => {
  const rows = Math.ceil(100_000 / options.shrink);
  await using template = await rig.database();
  await rig.psql(
    template.url,
    sql("shop-with-triggers"),
    `insert into product select n, 'product ' || n, 100 + n, 10 from generate_series(1, ${rows}) n`,
    "vacuum analyze product",
  );
  const times = await updateAndUndo(rig, options, {
    template: template.name,
    update: "update product set price = price / 100",
    check: [
      "select count(*), (select count(*) from audit) from product where price = 100 + id",
      `0|${rows}`,
      `${rows}|${2 * rows}`,
    ],
  });
  return [`UPDATE of ${whole(rows)} rows with two triggers, guarantee mode`, ...times];
};
