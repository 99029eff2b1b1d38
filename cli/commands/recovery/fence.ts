import { openSigner } from "../../../authority/signer.ts";
import { Refused, UsageError } from "../../../base/errors.ts";
import type { StatedOutcome } from "../../../ledger/recovery/reconciliation.ts";
import { unpack } from "../../../recovery/backup/archive.ts";
import { planReconciliation, type ReconcileParts } from "../../../recovery/fence/plan.ts";
import { reconcile as carryOut, signPlan } from "../../../recovery/fence/reconcile.ts";
import { statusOf, survey } from "../../../recovery/fence/survey.ts";
import { BelayCommand, collect } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { print, report } from "../../output.ts";
import { ask, canAsk } from "../../prompt.ts";
import { PREFIX_LENGTH } from "../../views/approval.ts";
import { planLines, statusLines } from "../../views/fence.ts";
import { Workspace } from "../../workspace.ts";

type ReconcileOptions = GlobalOptions &
  Partial<Record<"applied" | "notApplied" | "defer" | "quarantine" | "rebuild", string[]>> & {
    archive?: string;
    dryRun?: boolean;
    proof?: string;
  };

async function partsOf(workspace: Workspace): Promise<ReconcileParts> {
  if (!workspace.hasLedger && !workspace.hasDatabase) throw workspace.noBackend();
  return { home: workspace.settings.home, ledger: await workspace.ledger(), resources: await workspace.stores() };
}

async function status(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const { ledger, resources } = await partsOf(workspace);
  const found = await statusOf(ledger, await survey(ledger, resources, "content"));
  report(options, found, () => statusLines(found));
}

function outcomesOf(finding: StatedOutcome, given: string[] = []) {
  return given.map((text) => {
    const [, id, evidence] = /^([^=]+)=\s*(\S.*)$/s.exec(text) ?? [];
    if (id && evidence) return { id, finding, evidence };
    throw new UsageError(`--${finding} takes ID=EVIDENCE, where the evidence says how you know.`);
  });
}

async function confirmFingerprint(fingerprint: string, given: string | undefined): Promise<void> {
  const start = `the fingerprint's first ${PREFIX_LENGTH} characters`;
  if (given === undefined && !canAsk())
    throw new UsageError(`There is no terminal to ask on. Give ${start} as --proof.`);
  const prefix = (given ?? (await ask(`To sign, type ${start}: `))).trim().toLowerCase();
  if (prefix.length < PREFIX_LENGTH || !fingerprint.startsWith(prefix))
    throw new Refused(`Those are not ${start}. If they were, the plan has changed since. Nothing was signed.`);
}

async function reconcile(options: ReconcileOptions): Promise<number> {
  const { defer = [], quarantine = [], rebuild = [] } = options;
  const outcomes = [...outcomesOf("applied", options.applied), ...outcomesOf("not-applied", options.notApplied)];
  await using workspace = new Workspace(options);
  const parts = await partsOf(workspace);
  await using archive = options.archive === undefined ? undefined : await unpack(options.archive, parts.home);
  // The plan names the fence, so that has to be raised first. It also reports a store that fails here.
  await workspace.compareStores();

  const choices = { outcomes, defer, quarantine, rebuild, archive };
  const plan = await planReconciliation(parts, choices);
  const { fingerprint, terms, unsettled } = plan;
  if (options.dryRun || unsettled.length > 0) {
    report(options, { applied: false, fingerprint, unsettled, plan: terms }, () => planLines(plan));
    return unsettled.length > 0 ? 3 : 0;
  }
  print(planLines(plan), options.json ? process.stderr : process.stdout);
  await confirmFingerprint(fingerprint, options.proof);
  const receipt = await carryOut(parts, choices, await signPlan(await openSigner(options), plan));
  report(options, { applied: true, fenced: false, fingerprint, receipt }, () => [
    terms.fence ? `The fence is cleared, and epoch ${terms.epoch} has begun.` : "The outcomes are on record.",
    `The receipt is in the ledger, signed by ${receipt.by}.`,
  ]);
  return 0;
}

export const command = new BelayCommand("fence").description(
  "see or clear the fence that stops writes after a restore",
);
command
  .command("status")
  .description("say whether there is a fence, and what is unsettled; this only reads")
  .examples("fence status")
  .runs(status);
command
  .command("reconcile")
  .description("show the plan that clears the fence, then sign it and carry it out")
  .option("--applied <id=evidence>", "a possibly-sent action took effect; can be repeated", collect)
  .option("--not-applied <id=evidence>", "it did not; can be repeated", collect)
  .option("--defer <id>", "leave it paused until a later reconcile; can be repeated", collect)
  .option("--quarantine <store>", "go on without what that store has lost; can be repeated", collect)
  .option("--rebuild <store>", "fill files, dumps or identity from --archive; can be repeated", collect)
  .option("--archive <file>", "a backup of this installation")
  .option("--dry-run", "show the plan and its fingerprint, and sign nothing")
  .option("--proof <prefix>", "the first 12 characters of the fingerprint, instead of being asked")
  .examples("fence reconcile --dry-run", 'fence reconcile --applied "ACTION=the object is in the bucket"')
  .runs(reconcile);
