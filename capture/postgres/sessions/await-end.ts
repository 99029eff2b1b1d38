import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { Failure } from "../../../base/errors.ts";
import { rowsOf } from "../query.ts";

const LONGEST_WAIT_MS = 30_000;
const POLL_MS = 100;

/** Waits until the transaction of this action has committed or rolled back. */
export async function awaitEnd(client: pg.Client, action: string, transaction: string): Promise<void> {
  const deadline = Date.now() + LONGEST_WAIT_MS;
  while ((await rowsOf(client, "sessions/is-running", transaction)).length > 0) {
    if (Date.now() > deadline) throw new Failure(`The transaction of action ${action} has not ended yet.`);
    await sleep(POLL_MS);
  }
}
