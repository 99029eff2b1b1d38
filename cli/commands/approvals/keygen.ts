import { existsSync } from "node:fs";
import { enrol, hasApprovers } from "../../../authority/approvers.ts";
import { askNewPassphrase } from "../../../authority/passphrase.ts";
import { createKey, keyFileOf } from "../../../authority/signer.ts";
import { Refused } from "../../../base/errors.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { ownName } from "../../own-name.ts";
import { Workspace } from "../../workspace.ts";

export type KeyOptions = GlobalOptions & { name?: string; passphrase?: boolean };

export const newPassphrase = async (options: KeyOptions) => (options.passphrase ? askNewPassphrase() : undefined);

async function keygen(options: KeyOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  const file = keyFileOf({ config: options.config });
  if (existsSync(file))
    throw new Refused(`${file} exists. "belay keys add" enrols it in a new home, and "belay keys rotate" replaces it.`);
  const signer = createKey(file, await newPassphrase(options));
  const { keyId, publicKey } = signer;
  const enrolled = !(await hasApprovers(ledger));
  if (enrolled) await enrol(ledger, signer, publicKey, ownName(options.name));
  report(options, { id: keyId, publicKey, file, enrolled }, () => [
    `Made key ${keyId} in ${file}.`,
    enrolled
      ? `It is the first in ${workspace.settings.home}, so it is enrolled there.`
      : `To enrol it, an approver runs: belay keys add ${publicKey} --name NAME`,
    ...(options.passphrase ? [] : ["It has no passphrase: whoever can read that file can approve."]),
  ]);
}

export const command = new BelayCommand("keygen")
  .description("make an approver's key; the first one enrols itself")
  .option("--name <name>", "whose it is (default: your login name)")
  .option("--no-passphrase", "store it unencrypted")
  .examples("keygen --name amara")
  .runs(keygen);
