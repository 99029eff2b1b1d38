import { replay } from "../../authority/approvers.ts";
import { expiryIn, readToken, type Signer } from "../../authority/token.ts";
import { Refused } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Resource } from "../../capture/resource.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import { catchUpKeys } from "./keys.ts";
import { advance, storeName } from "./marks.ts";
import { type Choices, type Plan, planReconciliation, type ReconcileParts } from "./plan.ts";

const KIND = "reconcile";
const LIFETIME_MS = 5 * 60_000;

export const signPlan = (signer: Signer, { fingerprint }: Pick<Plan, "fingerprint">): Promise<string> =>
  signer.sign(KIND, { fingerprint, expiresAt: expiryIn(LIFETIME_MS) });

/** A key that was removed after the backup is still enrolled in the restored ledger, so the stores have a say. */
async function signerOf({ keys, fingerprint }: Plan, token: string, presentedAt: number): Promise<string> {
  const readings = await Promise.all(keys.map(async (history) => readToken(await replay(history), KIND, token)));
  const [signed] = readings;
  if (!signed || readings.includes(undefined))
    throw new Refused(
      'That key is not enrolled, or was removed after the backup. With no key enrolled, run "belay keygen".',
    );
  if (Date.parse(signed.claims.expiresAt) <= presentedAt) throw new Refused("The signature has expired. Sign again.");
  if (signed.claims.fingerprint !== fingerprint)
    throw new Refused(
      "Something has changed since the plan was signed, so the signature is void. Nothing was changed.",
    );
  return signed.keyId;
}

/**
 * Makes the plan again, and carries it out if that is what was signed. All that comes before the last transaction only
 * adds what is missing, so a kill leaves the fence standing and the command can be repeated.
 */
export function reconcile(parts: ReconcileParts, choices: Choices, token: string) {
  const { ledger, resources } = parts;
  // Reading the images can outlast the signature.
  const presentedAt = Date.now();
  return ledger.withLease("reconcile", async () => {
    const plan = await planReconciliation(parts, choices);
    const { terms, found, exceptions, fingerprint, unsettled } = plan;
    const by = await signerOf(plan, token, presentedAt);
    if (unsettled.length > 0) throw new Refused(`The fence stays: ${unsettled.join("; ")}.`);
    if (found.fence?.id === null) throw new Refused('The fence has no marker yet. Run "belay fence reconcile" again.');

    const storeOf = (resource: Resource) => plan.stores.find(({ name }) => name === storeName(resource));
    const reachable = resources.filter((resource) => storeOf(resource) && !storeOf(resource)?.error);
    for (const resource of reachable) {
      if (choices.archive && choices.rebuild.includes(storeName(resource)))
        await resource.fillFrom?.(choices.archive.folder);
      await resource.importRecords?.(ledger);
    }
    for (const history of plan.keys) await catchUpKeys(ledger, history);
    if (terms.freezes) await ledger.freeze("writes were frozen before the restore");
    if (found.fence?.forgetful) await ledger.reanchor();

    const receipt = { ...terms, fingerprint, by, token: digestOf(token) };
    const after = { id: terms.installation ?? newId("ins"), epoch: terms.epoch };
    const settlement = { fence: terms.fence, before: found.identity, after, outcomes: terms.outcomes, exceptions };
    const foundLater = resources.flatMap(({ id, type }) => (type.findsChangesLater ? [id] : []));
    if (!(await ledger.reconciliation.settle({ ...settlement, foundLater, receipt })))
      throw new Refused('The fence has changed meanwhile, and stays. Run "belay fence reconcile" again.');
    const existing = reachable.filter((resource) => storeOf(resource)?.inventory?.exists);
    for (const resource of existing) await advance(ledger, resource, after, { markState: "agrees" });
    return receipt;
  });
}
