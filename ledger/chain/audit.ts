import { readAnchor, writeAnchor } from "./anchor.ts";
import { appendEntry, eachEntry, GENESIS, type NewEntry } from "./chain.ts";
import type { Storage } from "../storage/storage.ts";
import { verifyLedger } from "./verify.ts";

/** The chain, as the layers above see it. */
export function audit({ store, anchor }: Storage) {
  return {
    append: (entry: NewEntry): Promise<void> => appendEntry(store, entry),
    entries: () => eachEntry(store),
    verify: (savedHead?: string) => verifyLedger(store, anchor, savedHead),

    /** Accepts the chain's present end, as after a restore. The anchor that is given up goes on record. */
    async reanchor(): Promise<void> {
      await appendEntry(store, {
        kind: "anchor",
        subject: "ledger",
        evidence: { replaced: readAnchor(anchor) ?? null },
      });
      // From the start of the chain, the commit moves it to the head.
      await store.transaction().execute(async () => writeAnchor(anchor, GENESIS));
    },
  };
}
