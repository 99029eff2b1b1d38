import { UsageError } from "../../../base/errors.ts";
import { counted, printable, printableJson, someOf } from "../../../base/text.ts";
import type { Resources } from "../../../capture/registry.ts";
import type { RowChange } from "../../../capture/undo-plan.ts";
import { runTree } from "../../../control/console/activity.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import type { RunSummary } from "../../../ledger/runs/summaries.ts";
import { type ActionState, withDecisions, withState } from "../../../recovery/action-state.ts";
import { isManifestId } from "../../../recovery/manifests.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { graded, indent, paint, print, printJsonList, report } from "../../output.ts";
import { eachAction } from "../../paging.ts";
import { formatTime } from "../../time.ts";
import { actionLines, rating } from "../../views/action.ts";
import { changeLines } from "../../views/rows.ts";
import { Workspace } from "../../workspace.ts";
import { manifests } from "../manifests/manifests.ts";

const MOST_ROWS = 1000;
const USUAL_STATUSES = new Set(["committed", "undone", "held", "blocked"]);

type Answering = Awaited<ReturnType<Resources["answering"]>>;
type Shown = Action & ActionState & { rows?: RowChange[]; moreRows?: boolean; rowsUnread?: string };

async function withRows({ resources, down }: Answering, action: Shown): Promise<Shown> {
  const rowsUnread = action.images === "kept" && down.get(action.resource ?? "");
  if (rowsUnread) return { ...action, rowsUnread };
  const rows = action.images === "kept" ? await resources.rowsOf(action.id, MOST_ROWS + 1) : [];
  return { ...action, rows: rows.slice(0, MOST_ROWS), moreRows: rows.length > MOST_ROWS };
}

function shownLines(action: Shown): string[] {
  const more = action.moreRows ? [`… only the first ${counted(MOST_ROWS, "row")} are shown`] : [];
  const unread = action.rowsUnread ? [`Its rows are not shown, since ${printable(action.rowsUnread)}`] : [];
  return [...actionLines(action), ...indent([...(action.rows ?? []).flatMap(changeLines), ...more, ...unread])];
}

function runLines(run: RunSummary & { expiresAt: string | null }, subAgents: string[], standing?: string): string[] {
  const { id, name, parent, createdAt, revokedAt, ceiling, state, counts, expiresAt } = run;
  const facts = [
    name && printable(name),
    `started ${formatTime(createdAt)}`,
    parent && `under ${parent}`,
    revokedAt && "revoked",
  ];
  const tally = Object.entries(counts).flatMap(([status, count]) =>
    count > 0 || USUAL_STATUSES.has(status) ? [`${count} ${status}`] : [],
  );
  return [
    `${paint("bold", id)}  ${facts.filter(Boolean).join(", ")}`,
    `Ceiling ${rating(ceiling)}, ${graded(state)}. Actions: ${tally.join(", ")}.`,
    ...(subAgents.length > 0 ? [`Its sub-agents' actions are listed under their own runs: ${someOf(subAgents)}.`] : []),
    ...(standing ? [standing] : []),
    ...(expiresAt ? [`Its first images expire at ${formatTime(expiresAt)}.`] : []),
  ];
}

async function show(options: GlobalOptions & { rows?: boolean }, id: string): Promise<void> {
  if (isManifestId(id)) return manifests(options, id);
  await using workspace = new Workspace(options);
  const ledger = await workspace.freshLedger();
  const answering = options.rows && (await (await workspace.resources()).answering());
  const detailed = async (recorded: Action): Promise<Shown> => {
    const action = await withState(ledger, recorded);
    return answering ? withRows(answering, action) : action;
  };

  const summary = await ledger.runSummary(id);
  if (!summary) {
    const action = await ledger.action(id);
    if (!action) throw new UsageError(`There is no run or action ${id}. "belay runs" and "belay log" list them.`);
    const shown = await detailed(action);
    return report(options, shown, () => [`In run ${action.run}:`, ...shownLines(shown)]);
  }

  const [decided = summary] = await withDecisions(ledger, [summary]);
  const family = await ledger.family(id);
  const run = { ...decided, expiresAt: (await ledger.keptImages(family)).first };
  async function* actions() {
    for await (const action of eachAction((paging) => ledger.actions(id, paging))) yield await detailed(action);
  }
  if (options.json)
    return await printJsonList(printableJson(run).replace(/\n\}$/, ',\n  "actions": '), actions(), "\n}");
  const subAgents = family.filter((member) => member !== id);
  print(runLines(run, subAgents, (await runTree(ledger, id)).standing));
  for await (const action of actions()) print(["", ...shownLines(action)]);
}

export const command = new BelayCommand("show")
  .arguments("<id>")
  .description("show a run or one action, with its proof")
  .option("--rows", "also show the rows that changed")
  .examples("show RUN", "show ACTION --rows")
  .runs(show);
