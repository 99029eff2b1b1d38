import { appendEntry } from "../chain/chain.ts";
import type { Store } from "../storage/tables.ts";

export interface PasskeyUse {
  /** What it was for: "undo", "sign-in". */
  act: string;
  subject: string;
  by: string;
  challenge: string;
  /** Whole, since it is spent, and lets anyone check who signed what. */
  token: string;
}

const KIND = "passkey.signed";

export function passkeyUses(store: Store) {
  return {
    /** False if that key has answered that challenge before. */
    spendAssertion: ({ subject, ...evidence }: PasskeyUse): Promise<boolean> =>
      store.transaction().execute(async (transaction) => {
        const earlier = await transaction
          .selectFrom("entry")
          .select("evidence")
          .where((where) => where.and({ subject, kind: KIND }))
          .execute();
        const uses = earlier.map((entry): PasskeyUse => JSON.parse(entry.evidence));
        if (uses.some(({ by, challenge }) => by === evidence.by && challenge === evidence.challenge)) return false;
        await appendEntry(transaction, { kind: KIND, subject, evidence });
        return true;
      }),
  };
}
