import type { ActionScope } from "../../ledger/actions/records.ts";
import type { Effect } from "../../oracle/effect.ts";
import { decide } from "../../policy/gate.ts";
import { refuses } from "../../policy/verdict.ts";
import type { Call } from "./tool.ts";

const PAGE = 500;

/** The record does not say whether a put made or replaced its target, so its undo counts as both. */
const OPPOSITES = new Map(
  Object.entries({
    select: [],
    insert: ["delete"],
    truncate: ["insert"],
    put: ["put", "delete"],
    create: ["drop"],
    drop: ["create"],
  }),
);

function inverseOf({ noWhere: _noWhere, dropsData: _dropsData, ...effect }: Effect): Effect[] {
  const restoring = effect.table ? "insert" : "put";
  const ops = effect.op === "delete" ? [restoring] : (OPPOSITES.get(effect.op) ?? [effect.op]);
  return ops.map((op) => ({ ...effect, op }));
}

/** Why the rules would not let the run itself make the changes that an undo makes. Undo must be no way round them. */
export async function ruleObjections({ ledger, policy, settings }: Call, scope: ActionScope): Promise<string[]> {
  const question = { settings: settings.gate, policy: policy.current, evidence: { changesData: true, hazards: [] } };
  let before: string | undefined;
  do {
    const page = await ledger.latestActions(scope, { limit: PAGE, before });
    for (const { status, images, effects } of page) {
      if (images !== "kept" || status === "undone" || status === "failed") continue;
      const { verdict, grounds } = decide({ ...question, effects: effects.flatMap(inverseOf), runRows: 0 });
      if (refuses(verdict)) return grounds;
    }
    before = page[PAGE - 1]?.id;
  } while (before);
  return [];
}
