import type { ActionScope } from "../../ledger/actions/records.ts";
import type { Effect } from "../../oracle/effect.ts";
import { refuses } from "../../policy/verdict.ts";
import { preview } from "../path/preview.ts";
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
  let before: string | undefined;
  do {
    const page = await ledger.latestActions(scope, { limit: PAGE, before });
    for (const { status, images, effects } of page) {
      if (images !== "kept" || status === "undone" || status === "failed") continue;
      const inverse = { changesData: true, hazards: [], effects: effects.flatMap(inverseOf) };
      const { verdict, grounds } = await preview({ settings, policy }, inverse);
      if (refuses(verdict)) return grounds;
    }
    before = page[PAGE - 1]?.id;
  } while (before);
  return [];
}
