import { messageOf } from "../../../base/errors.ts";
import { printable } from "../../../base/text.ts";
import { type OpenTransactions, openTransactions } from "../../../capture/postgres/sessions/open-transactions.ts";
import type { RunSummary } from "../../../ledger/runs/summaries.ts";
import { type Decided, refusedOf, withDecisions } from "../../../recovery/action-state.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { graded, report, table, warn } from "../../output.ts";
import { formatTime } from "../../time.ts";
import { rating } from "../../views/action.ts";
import { diagnoseIdle, diagnosePrepared } from "../../views/open-transactions.ts";
import { shorten } from "../../views/rows.ts";
import { Workspace } from "../../workspace.ts";

const HEADINGS = ["RUN", "NAME", "STARTED", "COMMITTED", "PARTLY", "UNDONE", "REFUSED", "CEILING", "STATE"];

function cells({ id, name, createdAt, counts, ceiling, state, revokedAt }: RunSummary & { counts: Decided }): string[] {
  return [
    id,
    shorten(name ?? "", 30),
    formatTime(createdAt),
    ...[counts.committed, counts["partly-undone"], counts.undone, refusedOf(counts)].map(String),
    rating(ceiling),
    graded(state) + (revokedAt ? ", revoked" : ""),
  ];
}

async function leftOpen(workspace: Workspace): Promise<OpenTransactions> {
  const unshown = (error: unknown) => {
    warn(`Open transactions are not shown: ${messageOf(error)}`);
    return [];
  };
  const databases = await workspace.databases().catch(unshown);
  const all = (await Promise.all(databases.map((database) => openTransactions(database).catch(unshown)))).flat();
  return { idle: all.flatMap(({ idle }) => idle), prepared: all.flatMap(({ prepared }) => prepared) };
}

async function runs(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.freshLedger();
  const all = await withDecisions(ledger, await ledger.runs());
  const { idle, prepared } = await leftOpen(workspace);
  const notes = [...idle.map(diagnoseIdle), ...prepared.map(diagnosePrepared)].map(({ message }) => printable(message));
  const listed = all.map((summary) => ({
    ...summary,
    idleTransactions: idle.flatMap(({ run, ...transaction }) => (run === summary.id ? [transaction] : [])),
  }));
  report(options, listed, () => [
    ...(all.length > 0 ? table(HEADINGS, all.map(cells)) : ["There are no runs yet."]),
    ...(notes.length > 0 ? ["", ...notes] : []),
  ]);
}

export const command = new BelayCommand("runs").description("list the runs").examples("runs", "runs --json").runs(runs);
