import { UsageError } from "../base/errors.ts";
import { typeOf } from "../capture/registry.ts";
import type { UndoPlan, UndoRequest, UndoResult } from "../capture/undo-plan.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Action, ActionScope } from "../ledger/actions/records.ts";
import { refuseIfDeferred, refuseIfFenced } from "./fence/guard.ts";
import { applyParts, partsOf, planParts } from "./manifests.ts";
import { type Checked, refuseWrongChoices, withIds } from "./resolutions.ts";
import { requireTables, selectedEffects } from "./selection.ts";
import type { Leftovers, Undoable, UndoOptions } from "./undo-options.ts";

export type { Leftovers, UndoOptions };

const PAGE = 1000;

async function scopeOf(ledger: Ledger, id: string): Promise<ActionScope> {
  const runs = await ledger.family(id);
  if (runs.length > 0) return { runs };
  const action = await ledger.action(id);
  if (!action) throw new UsageError(`There is no run or action ${id}. "belay runs" and "belay log" list them.`);
  return { runs: [action.run], action: id };
}

/** The actions would count as committed again, and the next undo would subtract amounts that were never added back. */
function refusePartialRedo({ direction, onConflict, selection, resolutions }: UndoOptions): void {
  if (direction !== "redo") return;
  if (selection)
    throw new UsageError(
      "A redo brings back whole actions, so it takes no --table, --column or --where. Redo all of it, then undo the part that should go.",
    );
  if (onConflict === "skip")
    throw new UsageError("A redo cannot skip rows. Mend them first, or use --on-conflict overwrite.");
  if ([...(resolutions?.values() ?? [])].includes("keep"))
    throw new UsageError('A redo cannot leave a row as it is. Mend it first, or choose "restore" in place of "keep".');
}

async function requestFor(ledger: Ledger, resource: Undoable, { id, ...options }: UndoOptions): Promise<UndoRequest> {
  await resource.sync(ledger);
  const request = { ...options, ...(await scopeOf(ledger, id)) };
  return { ...request, captured: await ledger.countCaptured(request) };
}

/** An action that has images may have acted outside its resource as well, which is often on record by itself. */
function lastingEffects({ resource, images, reasons, hazards }: Action, listed: ReadonlySet<string>): string[] {
  if (images === "none") return reasons;
  const listsGaps = !typeOf(resource)?.reportsGaps;
  const outside = hazards.filter(
    ({ kind }) => kind === "outside" || kind === "unknown" || (listsGaps && kind !== "unproven"),
  );
  return outside.map(({ reason }) => reason).filter((reason) => !listed.has(reason));
}

async function leftovers(ledger: Ledger, resource: Undoable, request: UndoRequest): Promise<Leftovers> {
  const irreversible: Leftovers["irreversible"] = [];
  if (request.direction === "redo") return { irreversible };
  const listed = new Set<string>();
  const selectedIn = request.selection && (await selectedEffects(resource, request, request.selection));
  let after: string | undefined;
  do {
    const page = await ledger.doubtfulActions(request, { after, limit: PAGE });
    for (const action of page) {
      if (selectedIn?.(action).length === 0) continue;
      const reasons = lastingEffects(action, listed);
      if (reasons.length > 0) irreversible.push({ action: action.id, reasons });
      for (const reason of reasons) listed.add(reason);
    }
    after = page[PAGE - 1]?.id;
  } while (after);
  return { irreversible };
}

async function planFor(ledger: Ledger, resource: Undoable, options: UndoOptions): Promise<UndoPlan & Leftovers> {
  const parts = await partsOf(ledger, options);
  if (parts) return planParts(parts, (part) => planFor(ledger, resource, part));
  const request = await requestFor(ledger, resource, options);
  return { ...(await resource.planUndo(request)), ...(await leftovers(ledger, resource, request)) };
}

/** Where skipping leaves nothing because the images are gone, "nothing to undo" would be untrue. */
function blockedIfAllLost<Plan extends UndoPlan>(plan: Plan): Plan {
  const isLost = plan.conflicts.some(({ kind }) => kind === "images-gone" || kind === "record-lost");
  return plan.actions === 0 && isLost ? { ...plan, blocked: true } : plan;
}

async function checkOptions(ledger: Ledger, resource: Undoable, options: UndoOptions): Promise<void> {
  refusePartialRedo(options);
  if (!options.selection?.tables) return;
  await resource.sync(ledger);
  const parts = (await partsOf(ledger, options)) ?? [options];
  await requireTables(ledger, resource, await Promise.all(parts.map(({ id }) => scopeOf(ledger, id))), options);
}

export async function planUndo(
  ledger: Ledger,
  resource: Undoable,
  options: UndoOptions,
): Promise<Checked<UndoPlan & Leftovers>> {
  await checkOptions(ledger, resource, options);
  const plan = withIds(blockedIfAllLost(await planFor(ledger, resource, options)), options);
  refuseWrongChoices(plan, options);
  return plan;
}

/** The chain cannot be erased, so it gets no condition's text, which may hold a customer's data. */
function evidenceOf(options: UndoOptions, result: UndoResult) {
  const { direction, onConflict, exact, since, until, selection, signedBy } = options;
  const { actions, actionsLeft, conflictCount: conflicts, resolved = [] } = result;
  return {
    direction,
    onConflict,
    actions,
    conflicts,
    ...(signedBy && { by: signedBy }),
    ...(exact && { exact }),
    ...(since && { since: since.toISOString() }),
    ...(until && { until: until.toISOString() }),
    ...(selection && { tables: selection.tables, columns: selection.columns, where: selection.where !== undefined }),
    ...(resolved.length > 0 && { resolved: resolved.length }),
    ...(actionsLeft ? { actionsLeft } : {}),
  };
}

const noteUnapplied = (ledger: Ledger, reason: "conflict" | "failed", { id, direction, onConflict }: UndoOptions) =>
  ledger.append({ kind: `reversal.${reason}`, subject: id, evidence: { direction, onConflict } });

async function reverse(ledger: Ledger, resource: Undoable, options: UndoOptions): Promise<UndoResult & Leftovers> {
  const outcome = `Nothing was ${options.direction}ne`;
  await refuseIfFenced(ledger, outcome);
  const parts = await partsOf(ledger, options);
  if (parts)
    return applyParts(
      parts,
      (part) => planFor(ledger, resource, part),
      (part) => reverse(ledger, resource, part),
    );
  const request = await requestFor(ledger, resource, options);
  await refuseIfDeferred(ledger, request, outcome);
  // An agent that went on writing would commit behind the undo's back.
  if (request.direction === "undo" && request.action === undefined) await resource.disconnect(request.runs);
  const result = await resource.applyUndo(request).catch(async (error: unknown) => {
    // The ledger may be what failed, and the first error says more.
    await noteUnapplied(ledger, "failed", options).catch(() => {});
    throw error;
  });
  await resource.sync(ledger);
  if (result.applied)
    await ledger.append({
      kind: "reversal",
      run: request.runs[0],
      subject: options.id,
      evidence: evidenceOf(options, result),
    });
  return { ...result, ...(await leftovers(ledger, resource, request)) };
}

export async function applyUndo(
  ledger: Ledger,
  resource: Undoable,
  options: UndoOptions,
): Promise<Checked<UndoResult & Leftovers>> {
  // Under `abort` a wrong choice leaves its conflict, which stops the undo. Otherwise it has to be found beforehand.
  const isRisky = options.onConflict !== "abort" && options.resolutions?.size;
  const planned = await (isRisky ? planUndo(ledger, resource, options) : checkOptions(ledger, resource, options));
  const outcome = planned?.blocked
    ? { ...planned, applied: false }
    : blockedIfAllLost(await ledger.whileWorking(() => reverse(ledger, resource, options)));
  const result = withIds<UndoResult & Leftovers>(outcome, options);
  if (result.blocked) await noteUnapplied(ledger, "conflict", options);
  if (result.blocked && !result.partial) refuseWrongChoices(result, options);
  return result;
}
