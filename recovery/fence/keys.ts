import { keyIdOf } from "../../authority/public-key.ts";
import { readToken } from "../../authority/token.ts";
import type { KeyChange } from "../../ledger/approvals/keys.ts";
import type { Ledger } from "../../ledger/ledger.ts";

const startsWith = (history: readonly KeyChange[], start: readonly KeyChange[]): boolean =>
  start.every(({ token }, index) => history[index]?.token === token);

/** The histories of keys that no other continues. There are several only if keys were changed after a restore. */
export function latestHistories(histories: KeyChange[][]): KeyChange[][] {
  const latest: KeyChange[][] = [];
  for (const history of histories.toSorted((a, b) => b.length - a.length))
    if (!latest.some((longer) => startsWith(longer, history))) latest.push(history);
  return latest;
}

/** Brings back the enrolments and removals that the ledger has forgotten. Each is checked whenever it is used. */
export async function catchUpKeys(ledger: Ledger, history: readonly KeyChange[]): Promise<void> {
  const known = await ledger.keyChanges();
  if (!startsWith(history, known)) return;
  const everyKey = new Map(history.map(({ publicKey }) => [keyIdOf(publicKey), { publicKey }]));
  for (const change of history.slice(known.length)) {
    const by = (await readToken(everyKey, "key", change.token))?.keyId ?? "";
    await ledger.addKeyChange(change, { keyId: keyIdOf(change.publicKey), by });
  }
}
