import { Failure } from "../base/errors.ts";
import { applyInTurn, joinPlans } from "../capture/join-plans.ts";
import type { UndoPlan, UndoResult } from "../capture/undo-plan.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Leftovers, UndoOptions } from "./undo-options.ts";

type Plan = UndoPlan & Leftovers;
type Each<T> = (options: UndoOptions) => Promise<T>;

export const isManifestId = (id: string): boolean => id.startsWith("man_");

const joined = (plans: Plan[]): Plan => ({
  ...joinPlans(plans),
  irreversible: plans.flatMap(({ irreversible }) => irreversible),
});

/** The manifest's actions, in the order in which they are to be reversed. */
export async function partsOf(ledger: Ledger, options: UndoOptions): Promise<UndoOptions[] | undefined> {
  const manifest = isManifestId(options.id) ? await ledger.manifests.find(options.id) : undefined;
  if (!manifest) return undefined;
  const { id, status, parts } = manifest;
  if (status === "committing")
    throw new Failure(`Manifest ${id} is being committed, or was interrupted. "belay commit ${id}" settles it first.`);
  if (options.direction === "redo" && status !== "committed")
    throw new Failure(`Manifest ${id} was never committed as a whole, so it cannot be redone. Prepare it again.`);
  const sent: UndoOptions[] = [];
  for (const { action, state } of parts)
    if (state !== "waiting" && state !== "not-applied") sent.push({ ...options, id: action });
  return options.direction === "undo" ? sent.toReversed() : sent;
}

export async function planParts(parts: UndoOptions[], plan: Each<Plan>): Promise<Plan> {
  const plans: Plan[] = [];
  for (const part of parts) plans.push(await plan(part));
  return joined(plans);
}

/** Their scopes are separate, so each can be planned before any is reversed. */
export async function applyParts(
  parts: UndoOptions[],
  plan: Each<Plan>,
  apply: Each<UndoResult & Leftovers>,
): Promise<UndoResult & Leftovers> {
  const planned = await planParts(parts, plan);
  if (planned.blocked) return { ...planned, applied: false };
  const inTurn = parts.map((part) => () => apply(part));
  return applyInTurn(parts[0]?.direction ?? "undo", inTurn, joined);
}
