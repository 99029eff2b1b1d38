import { existsSync, renameSync } from "node:fs";
import { enrol, enrolledKeys, removeKey, requireApprover } from "../../../authority/approvers.ts";
import { parsePasskey } from "../../../authority/passkey.ts";
import { keyIdOf } from "../../../authority/public-key.ts";
import { createKey, keyFileOf, openSigner, publicKeyIn } from "../../../authority/signer.ts";
import { printable } from "../../../base/text.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report, table } from "../../output.ts";
import { ownName } from "../../own-name.ts";
import { formatTime } from "../../time.ts";
import { Workspace } from "../../workspace.ts";
import { type KeyOptions, newPassphrase } from "./keygen.ts";

async function list(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const keys = [...(await enrolledKeys(await workspace.ledger())).values()].map(({ keyId: id, ...key }) => ({
    id,
    ...key,
  }));
  const rows = keys.map(({ id, name, publicKey, enrolledAt, enrolledBy }) => [
    id,
    printable(name),
    parsePasskey(publicKey)?.origin ?? "the command line",
    formatTime(enrolledAt),
    enrolledBy,
  ]);
  report(options, keys, () =>
    keys.length > 0
      ? table(["key", "name", "signs at", "enrolled", "by"], rows)
      : [`No key is enrolled. "belay keygen" makes the first.`],
  );
}

async function add(options: KeyOptions, key?: string): Promise<void> {
  await using workspace = new Workspace(options);
  const given = key !== undefined && existsSync(key) ? publicKeyIn(key) : key;
  const signer = await openSigner({ config: options.config });
  const publicKey = given ?? signer.publicKey;
  await enrol(await workspace.ledger(), signer, publicKey, given ? (options.name ?? "") : ownName(options.name));
  report(options, { id: keyIdOf(publicKey), publicKey }, () => [`Enrolled ${keyIdOf(publicKey)}.`]);
}

async function remove(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  await removeKey(await workspace.ledger(), await openSigner({ config: options.config }), id);
  report(options, { id }, () => [`Removed ${id}. What it signed no longer releases anything.`]);
}

/** At every point one of the files on disk holds an enrolled key. The old one is kept, for other homes that know it. */
async function rotate(options: KeyOptions): Promise<void> {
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

export const command = new BelayCommand("keys").description("list, enrol, remove or rotate approvers' keys");
command.command("list").description("list the enrolled keys").examples("keys list").runs(list);
command
  .command("add [key]")
  .description("sign for another's public key, given as text or by its key file; without one, enrol your own first")
  .option("--name <name>", "whose it is")
  .examples("keys add PUBLIC_KEY --name bruno")
  .runs(add);
command
  .command("remove <id>")
  .description("remove a key, which also ends what it has signed")
  .examples("keys remove KEY")
  .runs(remove);
command
  .command("rotate")
  .description("replace your key with a new one")
  .option("--no-passphrase", "store the new key unencrypted")
  .examples("keys rotate")
  .runs(rotate);
