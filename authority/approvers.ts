import { Refused, UsageError } from "../base/errors.ts";
import type { KeyChange } from "../ledger/approvals/keys.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { isPublicKey, keyIdOf } from "./public-key.ts";
import { expiryIn, readToken, type Signer } from "./token.ts";

export interface Approver {
  keyId: string;
  publicKey: string;
  name: string;
  enrolledAt: string;
  enrolledBy: string;
}

type Change = Pick<KeyChange, "change" | "publicKey" | "name">;

/**
 * Replays the changes of keys. Each counts only if a key enrolled before it signed for it at that very position, so a
 * row that is added, edited or copied enrols no one. The first key signs for itself.
 */
export function replay(changes: readonly KeyChange[]): Map<string, Approver> {
  const keys = new Map<string, Approver>();
  for (const { position, change, publicKey, name, at, token } of changes) {
    const keyId = keyIdOf(publicKey);
    const signed = readToken(position === 1 ? new Map([[keyId, { publicKey }]]) : keys, "key", token);
    const wanted = Object.entries({ position, change, publicKey, name });
    if (!signed || wanted.some(([claim, value]) => signed.claims[claim] !== value)) continue;
    if (change === "remove") keys.delete(keyId);
    else keys.set(keyId, { keyId, publicKey, name, enrolledAt: at, enrolledBy: signed.keyId });
  }
  return keys;
}

export const enrolledKeys = async (ledger: Ledger): Promise<Map<string, Approver>> => replay(await ledger.keyChanges());

export const hasApprovers = async (ledger: Ledger): Promise<boolean> => (await ledger.keyChanges()).length > 0;

export async function requireApprover(ledger: Ledger, { keyId }: Pick<Signer, "keyId">): Promise<void> {
  if ((await enrolledKeys(ledger)).has(keyId)) return;
  throw new Refused(`Your key ${keyId} is not enrolled. An approver can enrol it with "belay keys add".`);
}

async function changeKeys(
  ledger: Ledger,
  signer: Signer,
  choose: (keys: Map<string, Approver>) => Change,
): Promise<void> {
  const changes = await ledger.keyChanges();
  const change = { ...choose(replay(changes)), position: (changes.at(-1)?.position ?? 0) + 1 };
  if (changes.length > 0 || change.publicKey !== signer.publicKey) await requireApprover(ledger, signer);
  // It takes effect at once and for good, so its expiry says only when it was signed.
  const token = await signer.sign("key", { ...change, expiresAt: expiryIn(0) });
  const saved = await ledger.addKeyChange({ ...change, token }, { keyId: keyIdOf(change.publicKey), by: signer.keyId });
  if (!saved) throw new Refused("Someone else changed the keys meanwhile. Try again.");
}

export function enrol(ledger: Ledger, signer: Signer, publicKey: string, name: string): Promise<void> {
  return changeKeys(ledger, signer, (keys) => {
    if (!isPublicKey(publicKey))
      throw new UsageError(`That is not a public key. "belay keygen" prints one, which starts with ed25519:.`);
    if (keys.has(keyIdOf(publicKey))) throw new Refused(`Key ${keyIdOf(publicKey)} is enrolled already.`);
    return { change: "add", publicKey, name };
  });
}

export function removeKey(ledger: Ledger, signer: Signer, keyId: string): Promise<void> {
  return changeKeys(ledger, signer, (keys) => {
    const key = keys.get(keyId);
    if (!key) throw new UsageError(`No key ${keyId} is enrolled. "belay keys list" lists them.`);
    if (keys.size === 1) throw new Refused("That is the only key, and no one could sign for another. Add one first.");
    return { change: "remove", publicKey: key.publicKey, name: key.name };
  });
}
