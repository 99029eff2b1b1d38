import type pg from "pg";
import { inTransaction, rowOf, run } from "../query.ts";

const ACTIONS_PER_BATCH = 1000;
const IMAGES_PER_BATCH = 5000;

/** Erases images and statements, by expiry or by run, in short transactions. Returns how many actions lost them. */
export async function eraseImages(client: pg.Client, which: { now: Date } | { runs: string[] }): Promise<number> {
  const [query, chosen] = "now" in which ? ["images/erase-expired", which.now] : ["images/erase-forgotten", which.runs];
  let total = 0;
  for (let full = true; full;) {
    const { marked, actions } = await inTransaction(client, async () => {
      await run(client, "take-turn");
      return rowOf<{ marked: number; actions: number }>(client, query, chosen, ACTIONS_PER_BATCH);
    });
    total += actions;
    full = marked === ACTIONS_PER_BATCH;
    for (let found = true; found;)
      ({ found } = await rowOf<{ found: boolean }>(client, "images/erase-images", IMAGES_PER_BATCH));
  }
  return total;
}
