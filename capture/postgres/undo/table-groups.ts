// A dry run keeps a lock on each table that it reads or copies. Where those are too many, it takes a few at a time.
import type { UndoPlan } from "../../undo-plan.ts";
import { rowOf, rowsOf, run } from "../query.ts";
import { lockRoom, writtenTables } from "./lock-table.ts";
import { joinPlans } from "./plan.ts";
import { type Choice, mayLeaveSome } from "./workspace.ts";

const APART =
  "a dry run took these many tables a few at a time, and so checked no foreign key between those that were written";

export interface TableGroup {
  /** Narrowed to the group. Only the first has the obstacles, and the tables that are gone. */
  choice: Choice;
  isFirst: boolean;
  tables: ReadonlySet<number>;
  /** The written tables of the other groups. */
  apart: number[];
  /** About how many locks it takes. */
  locks: number;
}

interface TableLocks {
  oid: number;
  locked: number[];
  /** How many of those are the table's own. */
  stored: number;
}

/** A copy has two types besides. */
export const locksOfCopy = (stored: number): number => stored + 2;

/** `copies` is how many are made of each table. */
function pack(tables: TableLocks[], copies: number, most: number) {
  const start = () => ({ tables: new Set<number>(), locked: new Set<number>(), locks: 0 });
  let group = start();
  const groups = [group];
  for (const { oid, locked, stored } of tables) {
    const more = () => locked.filter((one) => !group.locked.has(one)).length + copies * locksOfCopy(stored);
    if (group.tables.size > 0 && group.locks + more() > most) groups.push((group = start()));
    group.locks += more();
    group.tables.add(oid);
    for (const one of locked) group.locked.add(one);
  }
  return groups;
}

/** Divides the written tables and the `others`. As a rule there is one group. */
export async function tableGroups(choice: Choice, others: number[] = []): Promise<TableGroup[]> {
  const { client, request } = choice;
  const written = await writtenTables(client);
  const oids = [...new Set(written.flatMap(({ oid }) => oid ?? []))];
  const all = await rowsOf<TableLocks>(client, "undo/locks-of-tables", [...oids, ...others]);
  const copies = request.definitionsOnly ? 0 : others.length > 0 ? 2 : 1;
  const whole = pack(all, copies, Infinity)[0]!;
  const room = await lockRoom(client, whole.locks);
  if (whole.locks <= room || request.selection) return [{ ...whole, choice, isFirst: true, apart: [] }];
  return pack(all, copies, room / 2).map(({ tables, locks }, index) => {
    const isFirst = index === 0;
    const layouts = written.flatMap(({ layout, oid }) => ((oid === null ? isFirst : tables.has(oid)) ? layout : []));
    const own = { ...choice, layouts, obstacles: isFirst ? choice.obstacles : [] };
    return { choice: own, isFirst, tables, locks, apart: oids.filter((oid) => !tables.has(oid)) };
  });
}

/** Rolls back after each of several groups, which lets go of its locks. */
export async function eachGroup<Result>(
  groups: TableGroup[],
  work: (group: TableGroup) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const group of groups) {
    const { choice } = group;
    const { client } = choice;
    if (groups.length === 1) return [await work(group)];
    await client.query("savepoint table_group");
    results.push(await work(group));
    const noted = mayLeaveSome(choice) && (await rowOf<{ progress: string }>(client, "undo/progress"));
    await client.query("rollback to table_group; release table_group");
    if (noted) await run(client, "undo/add-progress", noted.progress);
  }
  return results;
}

export async function planGroups(groups: TableGroup[], plan: (group: TableGroup) => Promise<UndoPlan>) {
  const joined = (await eachGroup(groups, plan)).reduce(joinPlans);
  return groups.some(({ apart }) => apart.length > 0) ? { ...joined, notes: [...joined.notes, APART] } : joined;
}
