import type { Selectable } from "kysely";
import { digestOf } from "../chain/chain.ts";
import type { Action, ActionStatus } from "./records.ts";
import type { Tables } from "../storage/tables.ts";

export type ActionRow = Omit<Selectable<Tables["action"]>, "position" | "isDamaged">;

/** The newest entry of these kinds about an action describes its row. */
export const ACTION_KINDS = ["verdict", "undo", "redo", "erasure", "amendment"] as const;

/** Every column of the row but its expiry and the monitor's finding, itself or as a digest. */
export function sealOf({ run, resource, at, status, score, rowCount, images, statements, salt, detail }: ActionRow) {
  const statementsDigest = statements === null ? null : digestOf(`${salt}${statements}`);
  return { run, resource, at, status, score, rowCount, images, statementsDigest, recordDigest: digestOf(detail) };
}

export type Seal = ReturnType<typeof sealOf>;

export function differences(seal: Seal, recorded: Partial<Seal>): string[] {
  // Entries from before version 12 of the ledger name no resource.
  const expected = { resource: seal.resource, ...recorded };
  return (Object.keys(seal) as (keyof Seal)[]).filter((name) => seal[name] !== expected[name]);
}

/** Reasons and grounds may quote a statement, so they stay in the row. */
export function verdictEvidence({ entry, verdict, band, rules, effects, hazards, proof, approval }: Action) {
  return {
    entry,
    verdict,
    band,
    approval,
    rules: rules.map(({ id }) => id),
    effects: effects.map(({ tool, op, table, bucket, rows }) => ({ tool, op, table, bucket, rows })),
    hazards: hazards.map(({ kind }) => kind),
    obligations: proof?.obligations,
  };
}

/** How much of an action an undo has taken back. */
const TAKEN_BACK: Partial<Record<ActionStatus, number>> = { committed: 0, "partly-undone": 0.5, undone: 1 };

export function kindOfChange(before: Seal, after: Seal): (typeof ACTION_KINDS)[number] {
  const [was, is] = [TAKEN_BACK[before.status] ?? NaN, TAKEN_BACK[after.status] ?? NaN];
  if (is > was) return "undo";
  if (is < was) return "redo";
  const lostImages = before.images !== after.images && (after.images === "expired" || after.images === "forgotten");
  return lostImages || (before.statementsDigest && !after.statementsDigest) ? "erasure" : "amendment";
}
