import { Refused, UsageError } from "../base/errors.ts";
import type { KeyChange } from "../ledger/approvals/keys.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { isPasskey, parsePasskey } from "./passkey.ts";
import { isPublicKey, keyIdOf } from "./public-key.ts";
import { expiryIn, readToken, type Signature, type Signer } from "./token.ts";

export interface Approver {
  keyId: string;
  publicKey: string;
  name: string;
  enrolledAt: string;
  enrolledBy: string;
}

type Change = Pick<KeyChange, "change" | "publicKey" | "name" | "position">;

/**
 * Replays the changes of keys. Each counts only if a key enrolled before it signed for it at that very position, so a
 * row that is added, edited or copied enrols no one. The first key signs for itself. A passkey signs only for passkeys,
 * since the page that asks it may lie, and the command-line key is what a rule falls back on then.
 */
export async function replay(changes: readonly KeyChange[]): Promise<Map<string, Approver>> {
  const keys = new Map<string, Approver>();
  for (const { position, change, publicKey, name, at, token } of changes) {
    const keyId = keyIdOf(publicKey);
    const signed = await readToken(position === 1 ? new Map([[keyId, { publicKey }]]) : keys, "key", token);
    const wanted = Object.entries({ position, change, publicKey, name });
    if (!signed || wanted.some(([claim, value]) => signed.claims[claim] !== value)) continue;
    if (signed.byPasskey && (position === 1 || !isPasskey({ publicKey }))) continue;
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

async function nextChange(ledger: Ledger, choose: (keys: Approver[]) => Omit<Change, "position">): Promise<Change> {
  const changes = await ledger.keyChanges();
  return { ...choose([...(await replay(changes)).values()]), position: (changes.at(-1)?.position ?? 0) + 1 };
}

/** One credential must not count as two approvers. */
const identityOf = (publicKey: string): string => parsePasskey(publicKey)?.id ?? publicKey;

/** What has to be signed to enrol this key. */
export const enrolment = (ledger: Ledger, publicKey: string, name: string): Promise<Change> =>
  nextChange(ledger, (keys) => {
    if (!isPublicKey(publicKey) && !isPasskey({ publicKey }))
      throw new UsageError(
        'That is not a public key. "belay keygen" prints one that starts with ed25519:, and the console one that starts with passkey:.',
      );
    const same = keys.find((key) => identityOf(key.publicKey) === identityOf(publicKey));
    if (same) throw new Refused(`Key ${same.keyId} is enrolled already.`);
    return { change: "add", publicKey, name };
  });

export const removal = (ledger: Ledger, keyId: string): Promise<Change> =>
  nextChange(ledger, (keys) => {
    const key = keys.find((one) => one.keyId === keyId);
    if (!key) throw new UsageError(`No key ${keyId} is enrolled. "belay keys list" lists them.`);
    if (keys.every((other) => other === key || isPasskey(other)))
      throw new Refused("That is the only key for the command line, and no one could sign for another. Add one first.");
    return { change: "remove", publicKey: key.publicKey, name: key.name };
  });

export async function saveKeyChange(ledger: Ledger, change: Change, { keyId: by, token }: Signature): Promise<void> {
  const { position, publicKey, name } = change;
  const row = { position, change: change.change, publicKey, name, token };
  const saved = await ledger.addKeyChange(row, { keyId: keyIdOf(publicKey), by });
  if (!saved) throw new Refused("Someone else changed the keys meanwhile. Try again.");
}

async function signKeyChange(ledger: Ledger, signer: Signer, change: Change): Promise<void> {
  if (change.position > 1 || change.publicKey !== signer.publicKey) await requireApprover(ledger, signer);
  // It takes effect at once and for good, so its expiry says only when it was signed.
  const token = await signer.sign("key", { ...change, expiresAt: expiryIn(0) });
  await saveKeyChange(ledger, change, { keyId: signer.keyId, token });
}

export const enrol = async (ledger: Ledger, signer: Signer, publicKey: string, name: string): Promise<void> =>
  signKeyChange(ledger, signer, await enrolment(ledger, publicKey, name));

export const removeKey = async (ledger: Ledger, signer: Signer, keyId: string): Promise<void> =>
  signKeyChange(ledger, signer, await removal(ledger, keyId));
