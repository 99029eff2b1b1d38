import { existsSync, renameSync } from "node:fs";
import { enrol, enrolledKeys, hasApprovers, removeKey, requireApprover } from "../../../authority/approvers.ts";
import { askNewPassphrase } from "../../../authority/passphrase.ts";
import { keyIdOf } from "../../../authority/public-key.ts";
import { createKey, keyFileOf, openSigner, publicKeyIn } from "../../../authority/signer.ts";
import { Refused } from "../../../base/errors.ts";
import { printable } from "../../../base/text.ts";
import { report, table } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { formatTime } from "../../time.ts";
import { Workspace } from "../../workspace.ts";

type KeyOptions = GlobalOptions & { name?: string; passphrase?: boolean };

const ownName = ({ name }: KeyOptions): string => name ?? process.env.USER ?? process.env.USERNAME ?? "";

const newPassphrase = async (options: KeyOptions) => (options.passphrase ? askNewPassphrase() : undefined);

export async function keygen(options: KeyOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  const file = keyFileOf({ config: options.config });
  if (existsSync(file))
    throw new Refused(`${file} exists. "belay keys add" enrols it in a new home, and "belay keys rotate" replaces it.`);
  const signer = createKey(file, await newPassphrase(options));
  const { keyId, publicKey } = signer;
  const enrolled = !(await hasApprovers(ledger));
  if (enrolled) await enrol(ledger, signer, publicKey, ownName(options));
  report(options, { id: keyId, publicKey, file, enrolled }, () => [
    `Made key ${keyId} in ${file}.`,
    enrolled
      ? `It is the first in ${workspace.settings.home}, so it is enrolled there.`
      : `To enrol it, an approver runs: belay keys add ${publicKey} --name NAME`,
    ...(options.passphrase ? [] : ["It has no passphrase: whoever can read that file can approve."]),
  ]);
}

export async function list(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const keys = [...(await enrolledKeys(await workspace.ledger())).values()].map(({ keyId: id, ...key }) => ({
    id,
    ...key,
  }));
  const rows = keys.map(({ id, name, enrolledAt, enrolledBy }) => [
    id,
    printable(name),
    formatTime(enrolledAt),
    enrolledBy,
  ]);
  report(options, keys, () =>
    keys.length > 0
      ? table(["key", "name", "enrolled", "by"], rows)
      : [`No key is enrolled. "belay keygen" makes the first.`],
  );
}

export async function add(options: KeyOptions, key?: string): Promise<void> {
  await using workspace = new Workspace(options);
  const given = key !== undefined && existsSync(key) ? publicKeyIn(key) : key;
  const signer = await openSigner({ config: options.config });
  const publicKey = given ?? signer.publicKey;
  await enrol(await workspace.ledger(), signer, publicKey, given ? (options.name ?? "") : ownName(options));
  report(options, { id: keyIdOf(publicKey), publicKey }, () => [`Enrolled ${keyIdOf(publicKey)}.`]);
}

export async function remove(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  await removeKey(await workspace.ledger(), await openSigner({ config: options.config }), id);
  report(options, { id }, () => [`Removed ${id}. What it signed no longer releases anything.`]);
}

/** At every point one of the files on disk holds an enrolled key. The old one is kept, for other homes that know it. */
export async function rotate(options: KeyOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  const old = await openSigner({ config: options.config });
  await requireApprover(ledger, old);
  const file = keyFileOf({ config: options.config });
  const [draft, retired] = [`${file}.${process.pid}.new`, `${file}.${old.keyId}`];
  const signer = createKey(draft, await newPassphrase(options));
  await enrol(ledger, old, signer.publicKey, (await enrolledKeys(ledger)).get(old.keyId)?.name ?? "");
  renameSync(file, retired);
  renameSync(draft, file);
  await removeKey(ledger, signer, old.keyId);
  report(options, { id: signer.keyId, publicKey: signer.publicKey, file, removed: old.keyId, retired }, () => [
    `Replaced ${old.keyId} with ${signer.keyId} in ${file}.`,
    `The old key is now ${retired}. Delete it unless another home has it enrolled.`,
  ]);
}
