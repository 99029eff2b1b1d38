import { actsOn } from "../../capture/selection.ts";
import type { Selection, UndoPlan } from "../../capture/undo-plan.ts";
import type { ActionScope } from "../../ledger/actions/records.ts";
import type { Effect } from "../../oracle/effect.ts";
import { refuses } from "../../policy/verdict.ts";
import { actionsIn, selectedEffects } from "../../recovery/selection.ts";
import { preview } from "../path/preview.ts";
import type { Call } from "./tool.ts";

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

const isPlanned = ({ tables, conflicts }: UndoPlan, effect: Effect): boolean =>
  [...tables, ...conflicts].some(({ table }) => table !== null && actsOn(effect, table));

/** A log keeps the run's rows, so nothing is deleted there. */
const staysInLog = (plan: UndoPlan, effect: Effect): boolean =>
  !isPlanned(plan, effect) && (plan.revert?.logs.some(({ table }) => actsOn(effect, table)) ?? false);

/** Of a table's rows, only the plan knows which are selected, and what is to become of them. */
function selectedInverse(effect: Effect, { tables }: UndoPlan, hasRenamed: boolean): Effect[] {
  const counts = tables.filter(({ table }) => actsOn(effect, table));
  if (!effect.table || (counts.length === 0 && hasRenamed)) return inverseOf(effect);
  return counts.flatMap(({ inserted, updated, deleted }) =>
    Object.entries({ insert: inserted, update: updated, delete: deleted }).flatMap(([op, rows]) =>
      rows > 0
        ? inverseOf(effect).map((inverse) => ({ ...inverse, op, rows: Math.min(rows, effect.rows ?? rows) }))
        : [],
    ),
  );
}

/** Why the rules would not let the run itself make the changes that an undo makes. Undo must be no way round them. */
export async function ruleObjections(
  call: Call,
  scope: ActionScope,
  plan: UndoPlan,
  selection?: Selection,
): Promise<string[]> {
  const { ledger, policy, settings } = call;
  const selectedIn = selection && (await selectedEffects(await call.resources(), scope, selection));
  // A planned table that no effect names has been renamed, and could be the table of any of them.
  let unnamed = selectedIn ? plan.tables : [];
  for await (const { effects } of unnamed.length > 0 ? actionsIn(ledger, scope) : [])
    unnamed = unnamed.filter(({ table }) => !effects.some((effect) => actsOn(effect, table)));

  for await (const action of actionsIn(ledger, scope)) {
    if (action.images !== "kept" || action.status === "undone" || action.status === "failed") continue;
    const effects = selectedIn
      ? selectedIn(action).flatMap((effect) => selectedInverse(effect, plan, unnamed.length > 0))
      : action.effects.filter((effect) => !staysInLog(plan, effect)).flatMap(inverseOf);
    const { verdict, grounds } = await preview({ settings, policy }, { changesData: true, hazards: [], effects });
    if (refuses(verdict)) return grounds;
  }
  return [];
}
