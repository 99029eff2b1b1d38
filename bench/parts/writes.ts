import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { startBareCapture, startBareRelay } from "../floor.ts";
import { latencyCells, load, pgbenchDatabase, ratesOf } from "../pgbench.ts";
import { startPgBouncer } from "../pgbouncer.ts";
import { interleave, median, type Part, ratio, whole } from "../rounds.ts";

interface Proxy extends AsyncDisposable {
  url: string;
  stop?(): Promise<number>;
}

const OTHER = ", the other checkout";

export const writes: Part = async (rig, options) => {
  await using template = await pgbenchDatabase(rig, options);
  const routes = Object.entries<(url: string) => Promise<Proxy | undefined>>({
    direct: async () => undefined,
    PgBouncer: (url) => startPgBouncer(rig, url),
    "bare relay": (url) => startBareRelay(rig, url),
    "bare relay and images": (url) => startBareCapture(rig, url),
    "Belay, advise": (url) => startBelay(rig, url, "advise"),
    "Belay, guarantee": (url) => startBelay(rig, url, "guarantee"),
    ...(options.against && {
      [`Belay, advise${OTHER}`]: (url: string) => startBelay(rig, url, "advise", {}, options.against),
      [`Belay, guarantee${OTHER}`]: (url: string) => startBelay(rig, url, "guarantee", {}, options.against),
    }),
  });

  const loads = await interleave(options, routes, async ([, start]) => {
    // A fresh copy, so that no route meets another's dead rows, and the first three meet no capture trigger.
    await using database = await rig.database(template.name);
    await using proxy = await start(database.url);
    const transfer = (seconds: number) => load(rig, (proxy ?? database).url, seconds, "--client=4");
    await transfer(2);
    return { ...(await transfer(options.seconds)), peakBytes: (await proxy?.stop?.()) ?? 0 };
  });
  const [, pooled] = loads.map(ratesOf);
  const rows = routes.map(([name], index) => {
    const rounds = loads[index] ?? [];
    const peak = Math.max(...rounds.map(({ peakBytes }) => peakBytes));
    const rates = ratesOf(rounds);
    return [name, whole(median(rates)), ratio(rates, pooled), ...latencyCells(rounds), peak ? whole(peak / 1e6) : ""];
  });
  const comparisons = routes.flatMap(([name], index) => {
    const other = loads[routes.findIndex(([each]) => each === name + OTHER)];
    return other ? [`${name} ÷ the other checkout: ${ratio(ratesOf(loads[index]), ratesOf(other))}`] : [];
  });
  return [
    "TPC-B, 4 clients, in transactions a second",
    ...table(["ROUTE", "RATE", "× PGBOUNCER", "P50 MS", "P99 MS", "GATEWAY'S PEAK MB"], rows),
    ...comparisons,
  ];
};
