// Puts into the plan what the rules mean for the tables' triggers and their other users.
import type { RevertPlan, UndoPlan } from "../../undo-plan.ts";
import { rowOf, rowsOf } from "../query.ts";
import { firedKinds, mutedTriggers, selectedColumns } from "./rules.ts";
import { kindOfMove, OPERATIONS, type Rules } from "./trigger-policy.ts";
import { oidsOf, type Target, type Undo } from "./workspace.ts";

export interface TableLock {
  name: string;
  mode: "share row exclusive" | "access exclusive";
  reason: string;
}

/** What `belay.revert` did. */
export interface Reverted {
  rules: Rules;
  /** By table, the error that kept its triggers from firing. */
  refusals: Record<number, string | undefined>;
}

interface LogCount {
  relation: number;
  name: string;
  kept: number;
  drilled: number | null;
}

/** `silenced` are kinds of move. Without them it goes by the images. */
export function tableLocks(undo: Undo, silenced: readonly (number | string)[] | null): Promise<TableLock[]> {
  const muting = mutedTriggers(undo).map(({ relation }) => relation);
  return rowsOf(undo.client, "undo/table-locks", oidsOf(undo.targets), silenced, firedKinds(undo.rules), muting);
}

/** The plan's moves, by table and operation. */
function movesOf({ targets, rules }: Undo, { tables }: UndoPlan, reverted?: Reverted) {
  return targets.flatMap((target) => {
    const counts = tables.find(({ table }) => table === target.name);
    return (["inserted", "deleted", "updated"] as const).flatMap((name) => {
      const [operation, rows] = [OPERATIONS[name], counts?.[name] ?? 0];
      const kind = kindOfMove(target.oid, operation);
      const fires = (rules[target.oid]?.fires?.includes(kind) ?? false) && !reverted?.refusals[target.oid];
      return rows > 0 ? [{ target, operation, kind, rows, fires }] : [];
    });
  });
}

type Moves = ReturnType<typeof movesOf>;

function whySilenced({ request }: Undo, { oid }: Target, moves: Moves, reverted?: Reverted): string {
  if (request.exact) return "the undo is exact";
  const refusal = reverted?.refusals[oid];
  if (refusal) return `the undo failed with the table's triggers firing: ${refusal}`;
  return moves.some(({ operation }) => operation === OPERATIONS.updated)
    ? "the table's triggers are not replayed"
    : "a row that comes back or goes is not a new event";
}

function triggersOf(undo: Undo, moves: Moves, reverted?: Reverted): Pick<RevertPlan, "triggers" | "unannounced"> {
  const triggers = undo.triggers.flatMap(({ relation, name: trigger, operations, obstacle }) => {
    const own = moves.filter(({ target, operation }) => target.oid === relation && operations.includes(operation));
    const target = own[0]?.target;
    if (!target) return [];
    const silenced = obstacle ?? (own.some(({ fires }) => fires) ? null : whySilenced(undo, target, own, reverted));
    return [{ table: target.name, trigger, silenced }];
  });
  const unannounced = new Map<string, number>();
  for (const { target, operation, rows, fires } of moves) {
    const isWatched = undo.triggers.some((one) => one.relation === target.oid && one.operations.includes(operation));
    if (isWatched && !fires) unannounced.set(target.name, rows + (unannounced.get(target.name) ?? 0));
  }
  return { triggers, unannounced: [...unannounced].map(([table, rows]) => ({ table, rows })) };
}

/** A dry run fires nothing, so it scales what the drills appended by the share of the run's updates that it makes. */
async function logsOf(
  { client, rules: planned }: Undo,
  moves: Moves,
  reverted?: Reverted,
): Promise<RevertPlan["logs"]> {
  const rules = reverted?.rules ?? planned;
  const logs = Object.keys(rules).filter((oid) => rules[Number(oid)]?.log);
  if (logs.length === 0) return [];
  const fired = moves.filter(({ fires }) => fires);
  const { updates } = await rowOf<{ updates: number }>(
    client,
    "undo/count-updates",
    oidsOf(fired.map(({ target }) => target)),
  );
  const share = Math.min(1, fired.reduce((sum, { rows }) => sum + rows, 0) / (updates || 1));
  const counts = await rowsOf<LogCount>(client, "undo/log-counts", logs);
  return counts.flatMap(({ relation, name: table, kept, drilled }) => {
    const estimate = share === 0 ? 0 : drilled && Math.round(drilled * share);
    const appended = reverted ? (rules[relation]?.appends ?? 0) : estimate;
    const because = rules[relation]?.log;
    return because && (kept > 0 || appended) ? [{ table, because, kept, appended }] : [];
  });
}

/** What a selection leaves that a person might not expect. */
function notesOn(undo: Undo): string[] {
  const { request, targets, unselected, rules } = undo;
  if (!request.selection) return [];
  const derived = unselected.filter(({ oid }) => rules[oid]?.derived && !rules[oid].log);
  const keyless = targets.filter((target) => !target.keyed && selectedColumns(undo, target)?.length);
  return [
    ...derived.map(({ name }) => `what triggers wrote to ${name} is not selected, and stays as the run left it`),
    ...keyless.map(({ name }) => `${name} has no key, so its rows can be undone only whole, and not by column`),
  ];
}

async function correctionsIn({ client }: Undo, { rules }: Pick<Reverted, "rules"> = { rules: {} }): Promise<string[]> {
  const corrected = Object.keys(rules).filter((oid) => rules[Number(oid)]?.corrected && !rules[Number(oid)]?.kept);
  const tables = corrected.length > 0 ? await rowsOf<{ name: string }>(client, "undo/table-names", corrected) : [];
  return tables.map(
    ({ name }) =>
      `what triggers did to ${name} in this undo differed from the plan, and was put right in silence. If it should stay, name it a log or a stamp in the policy file`,
  );
}

/** Without `reverted`, it says what an undo would do. `taken` are the locks that one did take. */
export async function withRevertPlan(
  undo: Undo,
  plan: UndoPlan,
  reverted?: Reverted,
  taken: TableLock[] = [],
): Promise<UndoPlan> {
  if (undo.request.definitionsOnly) return plan;
  const moves = movesOf(undo, plan, reverted);
  const silenced = moves.flatMap(({ kind, fires }) => (fires ? [] : kind));
  const locks = new Map([...(await tableLocks(undo, silenced)), ...taken].map((lock) => [lock.name, lock]));
  const revert: RevertPlan = {
    stamps: undo.targets.flatMap(({ oid, name: table }) =>
      Object.entries(undo.rules[oid]?.stamps ?? {}).map(([column, because]) => ({ table, column, because })),
    ),
    logs: await logsOf(undo, moves, reverted),
    ...triggersOf(undo, moves, reverted),
    locks: [...locks.values()].map(({ name: table, mode, reason }) => ({
      table,
      blocks: mode === "access exclusive" ? "readers and writers" : "writers",
      reason,
    })),
  };
  return { ...plan, revert, notes: [...plan.notes, ...notesOn(undo), ...(await correctionsIn(undo, reverted))] };
}
