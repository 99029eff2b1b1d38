// Decides, before any row is planned, what is a log or a stamp and which triggers fire.
import { UsageError } from "../../../base/errors.ts";
import { rowOf, rowsOf, run } from "../query.ts";
import { kindOfMove, type Rules, type UserTrigger } from "./trigger-policy.ts";
import { oidsOf, type Target, type Undo } from "./workspace.ts";

export const firedKinds = (rules: Rules): number[] => Object.values(rules).flatMap((rule) => rule?.fires ?? []);

const isSetOff = ({ relation, operations }: UserTrigger, kinds: readonly number[]): boolean =>
  operations.some((operation) => kinds.includes(kindOfMove(relation, operation)));

/** Those that have to be disabled by name, since others on their table fire. */
export const mutedTriggers = ({ triggers, rules }: Undo): UserTrigger[] =>
  triggers.filter((trigger) => trigger.obstacle !== null && !trigger.isParents && isSetOff(trigger, firedKinds(rules)));

/** The live names of the columns of a table that are selected. As in SQL, a name is also tried in lower case. */
export function selectedColumns({ request }: Undo, { columns }: Target): string[] | undefined {
  const names = columns.map(({ name }) => name);
  return request.selection?.columns?.flatMap((wanted) => {
    const spellings = [wanted, /^"(.*)"$/.exec(wanted)?.[1] ?? wanted.toLowerCase()];
    return spellings.find((name) => names.includes(name)) ?? [];
  });
}

function requireColumns(undo: Undo): void {
  const { request, targets } = undo;
  for (const wanted of targets.length > 0 ? (request.selection?.columns ?? []) : []) {
    const alone = { ...undo, request: { ...request, selection: { columns: [wanted] } } };
    if (!targets.some((target) => selectedColumns(alone, target)?.length))
      throw new UsageError(`There is no column ${wanted} in ${targets.map(({ name }) => name).join(", ")}.`);
  }
}

async function examineTriggers({ client, policy, targets, request }: Undo, rules: Rules): Promise<UserTrigger[]> {
  const triggers = await rowsOf<UserTrigger>(client, "undo/triggers", oidsOf(targets));
  const describe = async (questions: object) =>
    (await rowOf<{ answers: unknown[] }>(client, "undo/describe", JSON.stringify(questions), oidsOf(targets))).answers;
  const effects = new Map<number, string | undefined>();
  for (const trigger of request.definitionsOnly ? [] : triggers) {
    if (trigger.obstacle !== null || !isSetOff(trigger, firedKinds(rules))) continue;
    if (!effects.has(trigger.routine))
      effects.set(trigger.routine, await policy.outsideEffect(trigger.routine, describe));
    trigger.obstacle = effects.get(trigger.routine) ?? null;
  }
  return triggers;
}

async function findRules({ client, request, policy, targets, unselected }: Undo): Promise<Rules> {
  if (request.exact && request.direction === "undo") return {};
  const tables = oidsOf([...targets, ...unselected]);
  const { rules } = await rowOf<{ rules: Rules }>(client, "undo/decide-rules", tables, JSON.stringify(policy.tables()));
  if (!request.exact) return rules;
  // The record of a repair is not the run's, so even an exact redo leaves it.
  return Object.fromEntries(Object.entries(rules).map(([oid, rule]) => [oid, { log: rule?.log }]));
}

export async function decideRules(undo: Undo): Promise<Undo> {
  const { client, targets, unselected } = undo;
  requireColumns(undo);
  const rules = await findRules(undo);
  if (Object.values(rules).some((rule) => rule?.log)) await run(client, "undo/mark-logs", JSON.stringify(rules));
  for (const { oid } of unselected) delete rules[oid]?.fires;

  const triggers = await examineTriggers(undo, rules);
  const mayFire = triggers.filter(({ obstacle }) => obstacle === null);
  for (const target of targets) {
    const rule = rules[target.oid];
    if (!rule?.fires) continue;
    rule.fires = rule.fires.filter((kind) => mayFire.some((trigger) => isSetOff(trigger, [kind])));
    // What a trigger derives in the row from the selected columns stands.
    const selected = selectedColumns(undo, target);
    if (selected)
      rule.untouched = target.columns.flatMap(({ name, generated }) =>
        generated || selected.includes(name) || rule.stamps?.[name] ? [] : name,
      );
  }
  return { ...undo, rules, triggers };
}
