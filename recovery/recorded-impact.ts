// The part of an impact that the ledger alone shows: writes to buckets, and effects that no resource can follow.
import { counted } from "../base/text.ts";
import type { AffectedRow, ImpactRequest, ImpactScope } from "../capture/impact.ts";
import type { Resources } from "../capture/registry.ts";
import type { Selection } from "../capture/undo-plan.ts";
import { type Action, type ActionScope, HAPPENED } from "../ledger/actions/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Effect } from "../oracle/effect.ts";
import { actionsIn, selectedEffects } from "./selection.ts";

const MOST_OUTSIDE_EFFECTS = 20;
const SUBSCRIBERS = "who subscribes to a bucket's events: each write to an object is counted as one";

/** Each action that happened, with those of its writes that are selected. */
async function* writesIn(ledger: Ledger, resources: Resources, scopes: ActionScope[], selection: Selection = {}) {
  for (const scope of scopes) {
    const selected = await selectedEffects(resources, scope, selection);
    for await (const action of actionsIn(ledger, scope))
      if (HAPPENED.includes(action.status)) yield { action, writes: selected(action) };
  }
}

function bucketEvent({ id, at }: Action, { bucket, key, op, rows }: Effect): AffectedRow | [] {
  if (bucket === undefined || key === undefined || !rows) return [];
  const table = `s3://${bucket}`;
  const read = () => ({ table, key: { key }, from: null, to: { key, operation: op, at, action: id } });
  return { finding: "announced", table, read };
}

/** An undo of these is on record only as an entry about each. */
async function lastUndoOf(ledger: Ledger, actions: ReadonlySet<string>): Promise<string | null> {
  let last: string | null = null;
  for await (const { kind, subject, at } of ledger.entries())
    if ((kind === "undo" || kind === "amendment") && actions.has(subject)) last = at;
  return last;
}

/** Resources that have an `impact` answer for themselves. `captured` counts the actions that saved images in each of those. */
export async function impactOnRecord(
  ledger: Ledger,
  resources: Resources,
  scopes: ActionScope[],
  request: ImpactRequest,
): Promise<ImpactScope & { captured: Map<string, number> }> {
  const [captured, untraced] = [new Map<string, number>(), new Map<string, number>()];
  const [outside, undone, unseen] = [new Set<string>(), new Set<string>(), new Set<string>()];
  let [since, stands] = [null as string | null, false];
  for await (const { action, writes } of writesIn(ledger, resources, scopes, request.selection)) {
    const { id, at, status, images, hazards, resource = action.entry } = action;
    for (const { kind, reason } of hazards)
      if (kind === "outside" || kind === "unknown" || kind === "uncaptured") outside.add(reason);
    if (resources.get(resource)?.impact) {
      if (images !== "none") captured.set(resource, (captured.get(resource) ?? 0) + 1);
      continue;
    }
    if (writes.length === 0) continue;
    untraced.set(resource, (untraced.get(resource) ?? 0) + 1);
    if (since === null || at < since) since = at;
    if (status === "undone") undone.add(id);
    else stands = true;
    const events =
      status === "pending" || status === "unknown" ? [] : writes.flatMap((one) => bucketEvent(action, one));
    if (events.length > 0) unseen.add(SUBSCRIBERS);
    await request.onRows(events);
  }

  for (const [resource, count] of untraced)
    unseen.add(
      `what others did after ${counted(count, "action")} on ${resource}: an undo's dry run lists their changes`,
    );
  for (const reason of [...outside].slice(0, MOST_OUTSIDE_EFFECTS)) unseen.add(`what came of this: ${reason}`);
  if (outside.size > MOST_OUTSIDE_EFFECTS)
    unseen.add(`what came of ${counted(outside.size - MOST_OUTSIDE_EFFECTS, "more effect")}, which "belay show" lists`);
  const until = stands || undone.size === 0 ? null : await lastUndoOf(ledger, undone);
  return { since, until, unseen: [...unseen], captured };
}
