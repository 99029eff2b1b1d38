import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { rowOf } from "../query.ts";

const LONGEST_WAIT_MS = 5000;
const POLL_MS = 3;

/** Ends the backends, waits until they are gone, and returns how many there were. Postgres's own wait takes 100 ms for each. */
export async function terminate(client: pg.Client, sessions: readonly object[]): Promise<number> {
  const signal = async () =>
    (await rowOf<{ signalled: number }>(client, "sessions/terminate", JSON.stringify(sessions))).signalled;
  const deadline = Date.now() + LONGEST_WAIT_MS;
  const ended = await signal();
  for (let left = ended; left > 0 && Date.now() < deadline; left = await signal()) await sleep(POLL_MS);
  return ended;
}
