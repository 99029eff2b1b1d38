import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Failure } from "../../base/errors.ts";
import { startBelay } from "../belay.ts";
import { replyTo } from "../reply.ts";
import { type Part, whole } from "../rounds.ts";

const MB = 2 ** 20;
const MOST_PEAK_BYTES = 200 * MB;
const READ_BYTES_PER_MS = (100 * MB) / 1000;

async function connected(url: string): Promise<pg.Client> {
  const client = new pg.Client(url);
  await client.connect();
  return client;
}

/** All connect at once, and each writes and reads while the others are open. */
async function hold(url: string, count: number): Promise<void> {
  const clients = await Promise.all(Array.from({ length: count }, () => connected(url)));
  for (const [id, client] of clients.entries()) await client.query("insert into item values ($1)", [id]);
  const seen = await Promise.all(clients.map((client) => client.query("select from item")));
  if (seen.some(({ rowCount }) => rowCount !== count)) throw new Failure("A held connection lost its write.");
  await Promise.all(clients.map((client) => client.end()));
}

/** Reads nothing for three seconds, and then more slowly than Postgres sends. */
async function readSlowly(url: string, bytes: number): Promise<void> {
  const sql = `select repeat('x', 1024) from generate_series(1, ${Math.ceil(bytes / 1024)})`;
  const resumesAt = performance.now() + 3000;
  for await (const received of replyTo(url, sql, bytes)) {
    const ahead = resumesAt + received / READ_BYTES_PER_MS - performance.now();
    if (ahead > 5) await sleep(ahead);
  }
}

/** The longest wait of a small query, as a share of the time that the huge statement beside it takes. */
async function stallBeside(url: string, bytes: number): Promise<string> {
  const [writer, reader] = await Promise.all([connected(url), connected(url)]);
  const huge = `select count(*) from item where id in (${"1234567,".repeat(bytes / 8)}0)`;
  await reader.query("select 1");
  const [started, progress] = [performance.now(), { done: false, longest: 0 }];
  const running = writer.query(huge).finally(() => (progress.done = true));
  for (; !progress.done; await sleep(5)) {
    const asked = performance.now();
    await reader.query("select 1");
    progress.longest = Math.max(progress.longest, performance.now() - asked);
  }
  const total = performance.now() - started;
  await running;
  await Promise.all([writer.end(), reader.end()]);
  return `${whole(progress.longest)} ms of its ${whole(total)} ms`;
}

export const capacity: Part = async (rig, { shrink }) => {
  await using _roomier = await rig.retune({ max_connections: 600 });
  await using database = await rig.database();
  await rig.psql(database.url, "create table item (id int primary key)");
  async function peakOf(work: (url: string) => Promise<void>): Promise<string> {
    await using belay = await startBelay(rig, database.url, "guarantee");
    await work(belay.url);
    const peak = await belay.stop();
    return `${whole(peak / MB)} MB${peak < MOST_PEAK_BYTES ? "" : `, OVER ${MOST_PEAK_BYTES / MB} MB`}`;
  }
  const [connections, resultBytes, hugeBytes] = [Math.ceil(500 / shrink), (2048 * MB) / shrink, (8 * MB) / shrink];
  const held = await peakOf((url) => hold(url, connections));
  const streamed = await peakOf((url) => readSlowly(url, resultBytes));
  await using belay = await startBelay(rig, database.url, "guarantee");
  return [
    `The gateway's peak with ${connections} connections: ${held}`,
    `The gateway's peak with a result of ${whole(resultBytes / MB)} MB and a slow reader: ${streamed}`,
    `The longest wait beside a statement of ${whole(hugeBytes / 1024)} kB: ${await stallBeside(belay.url, hugeBytes)}`,
  ];
};
