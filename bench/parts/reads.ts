import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { startBareRelay } from "../floor.ts";
import { latencyCells, load, pgbenchDatabase, ratesOf } from "../pgbench.ts";
import { startPgBouncer } from "../pgbouncer.ts";
import { interleave, median, type Part, ratio, whole } from "../rounds.ts";

export const reads: Part = async (rig, options) => {
  await using database = await pgbenchDatabase(rig, options);
  await using bouncer = await startPgBouncer(rig, database.url);
  await using belay = await startBelay(rig, database.url, "guarantee");
  await using relay = await startBareRelay(rig, database.url);
  const routes = Object.entries({
    direct: database.url,
    PgBouncer: bouncer.url,
    "bare relay": relay.url,
    Belay: belay.url,
  });

  const rows: string[][] = [];
  for (const protocol of ["simple", "extended", "prepared"]) {
    const select = (url: string, seconds: number) =>
      load(rig, url, seconds, "--select-only", "--client=8", `--protocol=${protocol}`);
    for (const { url } of [relay, belay]) await select(url, 1);
    const loads = await interleave(options, routes, ([, url]) => select(url, options.seconds));
    const [, pooled] = loads.map(ratesOf);
    for (const [index, [name]] of routes.entries()) {
      const rates = ratesOf(loads[index]);
      rows.push([protocol, name, whole(median(rates)), ratio(rates, pooled), ...latencyCells(loads[index])]);
    }
  }
  return [
    "pgbench -S, 8 clients, guarantee mode, in transactions a second",
    ...table(["PROTOCOL", "ROUTE", "RATE", "× PGBOUNCER", "P50 MS", "P99 MS"], rows),
    `The gateway's peak: ${whole((await belay.stop()) / 1e6)} MB`,
  ];
};
