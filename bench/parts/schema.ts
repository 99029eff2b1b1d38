import pg from "pg";
import { Failure } from "../../base/errors.ts";
import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { historyOf } from "../history.ts";
import type { Rig } from "../rig.ts";
import { interleave, median, type Options, type Part, ratio, whole } from "../rounds.ts";

const FINGERPRINT = "select count(*), sum(hashtextextended(account::text, 0)) from account";

/** On a new connection, as a migration tool would send them. The login is not timed. */
async function secondsFor(url: string, ...queries: string[]): Promise<number> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    const started = performance.now();
    for (const sql of queries) await client.query(sql);
    return (performance.now() - started) / 1000;
  } finally {
    await client.end();
  }
}

/** The history's seconds through the gateway, and in a twin that gets it directly. */
async function migrate(rig: Rig, files: string[], tables: number) {
  await using database = await rig.database();
  await using twin = await rig.database();
  for (const { url } of [database, twin]) {
    await rig.psql(
      url,
      `do $$ begin for n in 1..${tables} loop
         execute format('create table t%s (id serial primary key, name text not null unique, at timestamptz default now())', n);
         commit;
       end loop; end $$`,
      "analyze",
    );
  }
  await using belay = await startBelay(rig, database.url, "guarantee");
  const direct = await secondsFor(twin.url, ...files);
  const through = await secondsFor(belay.url, ...files);
  const undo = await belay.command("undo", belay.run, "--yes");
  if (await rig.value(database.name, "select to_regclass('model_0')")) throw new Failure("the undo left a table");
  return { direct, through, undo: undo.seconds };
}

async function history(rig: Rig, options: Options): Promise<string[]> {
  const files = historyOf(Math.ceil(24 / options.shrink));
  const sizes = [10, Math.ceil(1000 / options.shrink)];
  const results = await interleave(options, sizes, (tables) => migrate(rig, files, tables));
  const lines = results.map((rounds, index) => [
    whole(sizes[index] ?? 0),
    ...(["direct", "through", "undo"] as const).map((of) => median(rounds.map((round) => round[of])).toFixed(2)),
    ratio(
      rounds.map(({ through }) => through),
      rounds.map(({ direct }) => direct),
    ),
  ]);
  return [
    `A history of ${files.join("").split(";").length - 1} statements in ${files.length} files, in guarantee mode, in seconds`,
    ...table(["OTHER TABLES", "DIRECT", "BELAY", "ITS UNDO", "BELAY ÷ DIRECT"], lines),
  ];
}

async function dropAndUndo(rig: Rig, rows: number) {
  await using database = await rig.database();
  await rig.psql(
    database.url,
    "create table account (id integer primary key, email text not null, plan text not null, balance integer not null)",
    `insert into account select n, n || '@example.com', 'free', 100 from generate_series(1, ${rows}) n`,
    "vacuum analyze account",
  );
  const before = await rig.value(database.name, FINGERPRINT);
  const size = async () => Number(await rig.value(database.name, "select pg_database_size(current_database())"));
  const tableBytes = Number(await rig.value(database.name, "select pg_total_relation_size('account')"));
  await using belay = await startBelay(rig, database.url, "guarantee", { BELAY_GUARD_DEFAULTS: "off" });
  const otherBytes = (await size()) - tableBytes;
  const seconds = await secondsFor(belay.url, "drop table account");
  const savedBytes = (await size()) - otherBytes;

  const undo = await belay.command("undo", belay.run, "--yes");
  if ((await rig.value(database.name, FINGERPRINT)) !== before)
    throw new Failure("the undo did not bring the table back");
  return {
    seconds,
    savedBytes,
    undoSeconds: undo.seconds,
    undoBytes: undo.peakBytes,
    gatewayBytes: await belay.stop(),
  };
}

async function dropTable(rig: Rig, options: Options): Promise<string[]> {
  const sizes = [1000, 1_000_000].map((rows) => Math.ceil(rows / options.shrink));
  const results = await interleave(options, sizes, (rows) => dropAndUndo(rig, rows));
  const lines = results.map((rounds, index) => [
    whole(sizes[index] ?? 0),
    ...(["seconds", "undoSeconds"] as const).map((of) => median(rounds.map((round) => round[of])).toFixed(1)),
    ...(["savedBytes", "gatewayBytes", "undoBytes"] as const).map((of) =>
      whole(Math.max(...rounds.map((round) => round[of])) / 1e6),
    ),
  ]);
  return [
    "Dropping a table in guarantee mode",
    ...table(
      ["ROWS", "SECONDS", "UNDO'S SECONDS", "SAVED IN POSTGRES, MB", "GATEWAY'S PEAK MB", "UNDO'S PEAK MB"],
      lines,
    ),
  ];
}

export const schema: Part = async (rig, options) => [
  ...(await history(rig, options)),
  "",
  ...(await dropTable(rig, options)),
];
