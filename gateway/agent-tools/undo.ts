import { Refused, UsageError } from "../../base/errors.ts";
import type { ConflictKind, Selection, UndoPlan } from "../../capture/undo-plan.ts";
import type { ActionScope } from "../../ledger/actions/records.ts";
import { isManifestId } from "../../recovery/manifests.ts";
import { undoWords } from "../../recovery/undo-command.ts";
import { applyUndo, type Leftovers, planUndo } from "../../recovery/undo.ts";
import { writeBlocker } from "../path/write-blockers.ts";
import { type Call, own } from "./tool.ts";
import { ruleObjections } from "./undo-rules.ts";
import { checkedSelection } from "./undo-selection.ts";

const MOST_LISTED = 20;

/** In place of the reasons that can quote an error, and so a value. */
const PLAIN_REASONS: Partial<Record<ConflictKind, string>> = {
  rejected: "the undo was rejected",
  "check-fails": "the restored row would break a constraint",
  "table-lost": "the table is gone, or its images no longer fit it",
  "in-use": "someone else's work depends on what the undo would remove",
};

interface Choices extends Selection {
  id?: string;
  /** ISO 8601. */
  since?: string;
  until?: string;
  /** Never `overwrite`: only a person may discard someone else's work. */
  onConflict: "abort" | "skip";
}

async function scopesOf(call: Call, id: string): Promise<ActionScope[]> {
  const { ledger } = call;
  const what = `action, manifest or sub-run ${id}`;
  if (isManifestId(id)) {
    const { run, parts } = await own(call, what, await ledger.manifests.find(id));
    return parts.map(({ action }) => ({ runs: [run], action }));
  }
  const action = await ledger.action(id);
  const { run } = await own(call, what, action ?? { run: id });
  return [action ? { runs: [run], action: id } : { runs: await ledger.family(id) }];
}

/**
 * Rows stay out: undo reads them as the admin role, which may see more than the agent's. So do the notes and `revert`,
 * which quote triggers' errors, and a conflict's id, which would confirm a guess at its key.
 */
function summaryOf(plan: UndoPlan & Leftovers) {
  const { actions, actionsLeft, tables, places, schema, conflicts, conflictCount, blocked, irreversible } = plan;
  const first = <T>(items: T[]) => items.slice(0, MOST_LISTED);
  return {
    actions,
    actionsLeft,
    blocked,
    tables,
    places,
    schemaStatements: schema.length,
    conflictCount,
    conflicts: first(conflicts).map(({ kind, table, reason }) => ({
      kind,
      table,
      reason: PLAIN_REASONS[kind] ?? reason,
    })),
    irreversibleCount: irreversible.length,
    irreversible: first(irreversible),
  };
}

async function survey(call: Call, choices: Choices) {
  const { id = call.origin.run, onConflict } = choices;
  const [since, until] = [choices.since, choices.until].map((time) => (time ? new Date(time) : undefined));
  if (since && until && since > until) throw new UsageError("`since` is later than `until`. Swap them.");
  const resources = await call.resources();
  await resources.sync(call.ledger);
  const scopes = await scopesOf(call, id);
  const options = {
    id,
    onConflict,
    since,
    until,
    selection: await checkedSelection(call, choices),
    direction: "undo",
  } as const;
  const plan = await planUndo(call.ledger, resources, options);
  const objections: string[] = [];
  for (const scope of scopes)
    objections.push(...(await ruleObjections(call, { ...scope, since, until }, plan, options.selection)));
  // What stops the run's writes stops its undo. It is asked last, since the rest can take long.
  const runs = scopes.flatMap((scope) => scope.runs);
  const blocker = await writeBlocker(call.ledger, runs, "fresh");
  if (blocker) objections.unshift(blocker);
  return { resources, options, plan, objections: [...new Set(objections)] };
}

export async function previewUndo(call: Call, choices: Choices) {
  const { options, objections, plan } = await survey(call, choices);
  return { id: options.id, ...summaryOf(plan), blocked: plan.blocked || objections.length > 0, objections };
}

export async function undo(call: Call, choices: Choices) {
  const { ledger, origin } = call;
  const { resources, options, objections, plan } = await survey(call, choices);
  const { id } = options;
  const selection = { ...options.selection, where: choices.where };
  const leave = `A person can run "belay ${undoWords({ ...options, selection, onConflict: "abort" })}"`;
  if (objections.length > 0) throw new Refused(`blocked: nothing was undone: ${objections.join("; ")}. ${leave}.`);

  // An undo of a run ends its database connections first, which is not worth it for one that will change nothing.
  const goesAhead = !plan.blocked && plan.actions > 0;
  const result = goesAhead ? await applyUndo(ledger, resources, options) : { ...plan, applied: false, partial: false };
  const { applied, partial = false } = result;
  if (applied || partial) await ledger.append({ kind: "reversal.by-run", run: origin.run, subject: id, evidence: {} });
  const notDone = partial ? "only part of it was undone" : "nothing was undone";
  return {
    ...(result.blocked && { failure: `blocked: ${notDone}, because of the conflicts listed. ${leave}` }),
    id,
    applied,
    partial,
    ...summaryOf(result),
    ...(goesAhead &&
      (await ledger.run(id)) && {
        next: "Any database connections of that run were closed. Its credentials still work.",
      }),
  };
}
