import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Refused, UsageError } from "../../../base/errors.ts";
import { otherGateway, writeGatewayRecord } from "../../../base/home.ts";
import { printable } from "../../../base/text.ts";
import type { Verification } from "../../../ledger/chain/verify.ts";
import { SHARED_RESOURCES } from "../../../capture/registry.ts";
import { assertLedgerOutOfReach } from "../../../gateway/open-ledger.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import { moveLedger } from "../../../ledger/storage/move.ts";
import { holdsLedger } from "../../../ledger/storage/postgres/open.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { indent, report } from "../../output.ts";
import { Workspace } from "../../workspace.ts";

/** A mistyped home must not pass for an intact ledger. */
async function existingLedger(workspace: Workspace): Promise<Ledger> {
  const { home, ledgerUrl } = workspace.settings;
  if (ledgerUrl && (await holdsLedger(ledgerUrl))) return workspace.ledger();
  if (ledgerUrl) throw new UsageError("There is no ledger in the database that BELAY_LEDGER_URL names.");
  if (["ledger.sqlite", "ledger.sqlite.head", "ledger.shared"].some((file) => existsSync(join(home, file))))
    return workspace.ledger();
  throw new UsageError(`There is no ledger in ${home}. Set BELAY_HOME to the gateway's home.`);
}

function verificationLines({ intact, entries, head, problems, problemCount }: Verification): string[] {
  if (intact) return [`The ledger is intact. Entries: ${entries.toLocaleString("en")}.`, `Head: ${head.hash}`];
  const more = problemCount > problems.length ? [`… and ${problemCount - problems.length} more.`] : [];
  return [
    "The ledger is not as it was written:",
    ...indent([...problems.map(({ message }) => printable(message)), ...more]),
  ];
}

/** Does not drain the database first, which could write over what was tampered with. */
async function verify(options: GlobalOptions & { head?: string }): Promise<number> {
  const head = options.head?.trim().toLowerCase();
  if (head !== undefined && !/^[0-9a-f]{64}$/.test(head))
    throw new UsageError('--head takes the 64 characters that an earlier "belay ledger verify" printed.');
  await using workspace = new Workspace(options);
  const verification = await (await existingLedger(workspace)).verify(head);
  report(options, verification, () => verificationLines(verification));
  return verification.intact ? 0 : 3;
}

/** Evidence that was damaged is exported as the text that it now is. */
function parsed(evidence: string): unknown {
  try {
    return JSON.parse(evidence);
  } catch {
    return evidence;
  }
}

async function exportEntries(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  await existingLedger(workspace);
  const ledger = await (workspace.hasDatabase ? workspace.freshLedger() : workspace.ledger());
  const { stdout } = process;
  for await (const entry of ledger.entries()) {
    if (stdout.write(`${printable(JSON.stringify({ ...entry, evidence: parsed(entry.evidence) }))}\n`)) continue;
    const readerLeft = await once(stdout, "drain").then(
      () => false,
      () => true,
    );
    if (readerLeft) return;
  }
}

async function anchor(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await existingLedger(workspace);
  // Moving the anchor takes no signature, so it must not lift the fence that the anchor raised.
  await ledger.fence.heedAnchor();
  await ledger.reanchor();
  report(options, { anchored: true }, () => ["Anchored the ledger at its present end. An entry records that."]);
}

async function migrate(options: GlobalOptions): Promise<number> {
  await using workspace = new Workspace(options);
  const { settings, record, usesSample } = workspace;
  const { home, ledgerUrl } = settings;
  if (!ledgerUrl) throw new UsageError("Set BELAY_LEDGER_URL to an empty Postgres database for the ledger.");
  const running = otherGateway(home);
  if (running && !record?.settings.ledgerUrl)
    throw new Refused(`A gateway is running from ${home}, as process ${running.pid}. Stop it first.`);
  await assertLedgerOutOfReach(settings, usesSample);
  const moved = await moveLedger(home, ledgerUrl, SHARED_RESOURCES);
  const verification = await (await existingLedger(workspace)).verify();
  // So that the other commands and the hooks find it.
  if (record && !record.settings.ledgerUrl)
    writeGatewayRecord(home, { ...record, settings: { ...record.settings, ledgerUrl } });
  report(options, { moved, ...verification }, () => [
    moved
      ? `Moved the ledger to Postgres. ${printable(join(home, "ledger.sqlite"))} is no longer used, and can be deleted.`
      : "This home's ledger is in Postgres already.",
    ...verificationLines(verification),
  ]);
  return verification.intact ? 0 : 3;
}

export const command = new BelayCommand("ledger").description("check or export the record of what happened");
command
  .command("verify")
  .description("look for entries and actions that were edited or removed")
  .option("--head <hash>", "a head that was printed earlier, which the chain must still hold")
  .examples("ledger verify", "ledger verify --head HASH")
  .runs(verify);
command
  .command("export")
  .description("write every entry as JSON Lines")
  .examples("ledger export > ledger.jsonl")
  .runs(exportEntries);
command
  .command("anchor")
  .description("accept the ledger's present end, after a restore or the loss of its anchor")
  .examples("ledger anchor")
  .runs(anchor);
command
  .command("migrate")
  .description("move this home's ledger from SQLite to the Postgres database in BELAY_LEDGER_URL")
  .examples("ledger migrate --config shared.env")
  .runs(migrate);
