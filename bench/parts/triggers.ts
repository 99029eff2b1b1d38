import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sqlFiles } from "../../base/sql-file.ts";
import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { load, ratesOf } from "../pgbench.ts";
import { interleave, median, type Part, ratio, whole } from "../rounds.ts";

const sql = sqlFiles(new URL("../sql/", import.meta.url));
const ROWS = 10_000;

/** Small writes that no compiled proof can take: their table has an `updated_at` trigger and an audit trigger. */
export const triggers: Part = async (rig, options) => {
  await using template = await rig.database();
  await rig.psql(
    template.url,
    sql("shop-with-triggers"),
    `insert into product select n, 'product ' || n, 100 + n, 10 from generate_series(1, ${ROWS}) n`,
    "vacuum analyze product",
  );
  const script = join(rig.folder, "one-update.sql");
  writeFileSync(script, `\\set id random(1, ${ROWS})\nupdate product set price = price + 1 where id = :id;\n`);

  const routes = Object.entries<(url: string) => ReturnType<typeof startBelay> | undefined>({
    direct: () => undefined,
    Belay: (url) => startBelay(rig, url, "guarantee"),
    ...(options.against && {
      "the other checkout": (url: string) => startBelay(rig, url, "guarantee", {}, options.against),
    }),
  });
  const loads = await interleave(options, routes, async ([, start]) => {
    await using database = await rig.database(template.name);
    await using proxy = await start(database.url);
    const update = (seconds: number) => load(rig, (proxy ?? database).url, seconds, "--client=4", `--file=${script}`);
    await update(1);
    return await update(options.seconds);
  });
  const rates = loads.map(ratesOf);
  const rows = routes.map(([name], index) => [
    name,
    whole(median(rates[index] ?? [])),
    ratio(rates[index] ?? [], rates[0]),
  ]);
  return [
    "One-row updates under two triggers, 4 clients, guarantee mode, in transactions a second",
    ...table(["ROUTE", "RATE", "× DIRECT"], rows),
  ];
};
