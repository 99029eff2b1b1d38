import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../base/errors.ts";
import { table } from "../../cli/output.ts";
import type { Impact } from "../../recovery/impact.ts";
import { startBelay } from "../belay.ts";
import type { Rig } from "../rig.ts";
import { interleave, median, type Part, ratio, secondsOf, whole } from "../rounds.ts";

const SALES = 5_000_000;
const PRODUCTS = 1000;
const LATER_SALES = 1000;

const addSales = (count: number) =>
  `insert into sale (product, gift, paid) select 1 + n % ${PRODUCTS}, 1 + n % 7, 100 from generate_series(1, ${count}) n`;

/** A backend reports its counters as it ends. */
async function readsOfSale(rig: Rig, database: string): Promise<number[]> {
  const others = "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
  while ((await rig.value(database, others)) !== "0") await sleep(100);
  const counters = `select seq_scan + idx_scan, seq_tup_read + idx_tup_fetch from pg_stat_user_tables where relname = 'sale'`;
  return (await rig.value(database, counters)).split("|").map(Number);
}

export const impact: Part = async (rig, options) => {
  const sales = Math.ceil(SALES / options.shrink);
  await using database = await rig.database();
  await rig.psql(
    database.url,
    "create table product (id integer primary key, price numeric not null)",
    "create table sale (id serial primary key, product integer, gift integer, paid numeric) with (autovacuum_enabled = off)",
    `insert into product select n, 100 from generate_series(1, ${PRODUCTS}) n`,
    addSales(sales),
    "alter table sale add foreign key (product) references product, add foreign key (gift) references product",
    "vacuum analyze",
  );
  await using belay = await startBelay(rig, database.url, "advise");
  await rig.psql(belay.url, "update product set price = price / 100 where id > 0");
  await belay.stop();
  await rig.psql(database.url, addSales(LATER_SALES));

  async function traced(): Promise<number> {
    const { output, seconds } = await belay.command("impact", belay.run);
    const { referencing }: Impact = JSON.parse(output);
    if (referencing[0]?.rows !== LATER_SALES) throw new Failure(`impact found ${JSON.stringify(referencing)}`);
    return seconds;
  }
  const scan = ["set max_parallel_workers_per_gather = 0", "select sum(paid) from sale"];
  const scanned = () => secondsOf(() => rig.psql(database.url, ...scan));
  const idle = async () => (await belay.command("impact", belay.run, "--until", "2000-01-01")).seconds;

  const before = await readsOfSale(rig, database.name);
  await traced();
  const [scans = NaN, read = NaN] = (await readsOfSale(rig, database.name)).map((sum, at) => sum - (before[at] ?? NaN));
  if (!(scans <= 1 && read <= sales + LATER_SALES)) throw new Failure(`impact read ${read} sales in ${scans} scans`);

  const times = await interleave(options, [scanned, traced, idle], (measure) => measure());
  const lines = ["one scan, not in parallel", "belay impact", "an impact with nothing to find"].map((name, at) => [
    name,
    median(times[at] ?? []).toFixed(2),
    ratio(times[at] ?? [], times[0]),
  ]);
  return [
    `Impact of ${whole(PRODUCTS)} damaged rows on a table of ${whole(sales + LATER_SALES)} with two foreign keys to them`,
    `By pg_stat_user_tables: ${whole(scans)} scan, ${whole(read)} rows read`,
    ...table(["WORK", "SECONDS", "× THE SCAN"], lines),
  ];
};
