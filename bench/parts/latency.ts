import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { startDistantRelay } from "../distant-relay.ts";
import { interleave, median, type Part, ratio, secondsOf } from "../rounds.ts";

const DELAY_MS = 5;
/** As long as a model takes over a short answer. */
const PAUSE_MS = 1500;
const SAMPLES_A_ROUND = 3;

const TABLES = `
  create table item (id int primary key, amount int);
  insert into item select id, 0 from generate_series(1, 1000) id;
  create table wide (id int)`;

/** `next` gives a new number each time, so no text is sent twice. */
const WORK: { name: string; pauses?: true; sql: (next: () => number) => string }[] = [
  { name: "a read after a pause", pauses: true, sql: (next) => `select amount from item where id = ${next() % 1000}` },
  {
    name: "a lone write after a pause",
    pauses: true,
    sql: (next) => `update item set amount = amount + 1 where id = ${1 + (next() % 1000)}`,
  },
  {
    name: "20 inserts in one query",
    sql: (next) => Array.from({ length: 20 }, () => `insert into item values (${1000 + next()}, 0);`).join(""),
  },
  { name: "ADD COLUMN", sql: (next) => `alter table wide add column added_${next()} int` },
];

export const latency: Part = async (rig, { rounds, shrink }) => {
  await using plain = await rig.database();
  await using guarded = await rig.database();
  for (const { url } of [plain, guarded]) await rig.psql(url, TABLES);
  using direct = await startDistantRelay(plain.url, DELAY_MS);
  using behind = await startDistantRelay(guarded.url, DELAY_MS);
  await using belay = await startBelay(rig, behind.url, "guarantee");
  const routes = [
    { relay: direct, client: new pg.Client(direct.url) },
    { relay: behind, client: new pg.Client(belay.url) },
  ];
  for (const { client } of routes) await client.connect();

  let numbers = 0;
  const next = (): number => ++numbers;
  const rows: string[][] = [];
  for (const { name, pauses, sql } of WORK) {
    for (const { client } of routes) await client.query(sql(next));
    const [straight = [], through = []] = await interleave(
      { rounds: Math.ceil((rounds * SAMPLES_A_ROUND) / shrink) },
      routes,
      async ({ relay, client }) => {
        if (pauses) await sleep(PAUSE_MS / shrink);
        const before = relay.trips();
        const ms = 1000 * (await secondsOf(() => client.query(sql(next))));
        return { ms, trips: relay.trips() - before };
      },
    );
    const [directMs = [], belayMs = []] = [straight, through].map((samples) => samples.map(({ ms }) => ms));
    const times = [directMs, belayMs].map((each) => median(each).toFixed(1));
    rows.push([name, ...times, ratio(belayMs, directMs), String(median(through.map(({ trips }) => trips)))]);
  }
  for (const { client } of routes) await client.end();
  return [
    `With Postgres ${DELAY_MS} ms away, in guarantee mode`,
    ...table(["WORK", "DIRECT MS", "BELAY MS", "× DIRECT", "ROUND TRIPS"], rows),
  ];
};
