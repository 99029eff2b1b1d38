// Finds the damaged rows in the images, the time for which each stood, and who else has written it.
import pg from "pg";
import { attempt, call, isAboutData, run } from "../query.ts";
import { selectRows } from "../undo/plan-rows.ts";
import { selectedColumns } from "../undo/rules.ts";
import type { Target, Undo } from "../undo/workspace.ts";

/** Gives the reason if the work could not read a table, with the transaction as it was before. */
export async function unreadable(client: pg.Client, work: () => Promise<unknown>): Promise<string | undefined> {
  const failure = await attempt(client, work);
  if (!(failure instanceof pg.DatabaseError)) return undefined;
  if (isAboutData(failure)) return failure.message;
  throw failure;
}

/** Gives the reason if the live rows could not be read. */
async function traceWrites({ client, rules }: Undo, { oid, keyed, unfilled }: Target): Promise<string | undefined> {
  const stamps = Object.keys(rules[oid]?.stamps ?? {});
  const trace = (looks: boolean) => call(client, "trace_writes", oid, looks, stamps, unfilled);
  if (keyed) {
    const reason = await unreadable(client, () => trace(true));
    if (reason) await trace(false);
    return reason;
  }
  if ((await run(client, "impact/keyless-steps", oid)) === 0) return undefined;
  await trace(false);
  return unreadable(client, async () => {
    await call(client, "plan_keyless", oid, false);
    await run(client, "impact/keyless-edits", oid);
  });
}

/** Images are read as rows of the table as it is now. */
function droppedColumns({ layouts }: Target): string[] {
  const dropped = [...layouts.values()].flatMap(({ layout, map }) =>
    layout.columns.flatMap(({ name }, place) => (map.includes(place) ? [] : name)),
  );
  return [...new Set(dropped)];
}

/** Fills `belay_write` and `belay_damage`. Returns what it could not see. */
export async function findDamage(undo: Undo): Promise<string[]> {
  const { client, request, targets } = undo;
  const unseen: string[] = [];
  for (const target of targets) {
    const reason = await traceWrites(undo, target);
    if (reason) unseen.push(`the latest edits of ${target.name}, which could not be read: ${reason}`);
    for (const column of droppedColumns(target))
      unseen.push(`any damage to column ${column} of ${target.name}, which has been dropped since`);
  }
  await client.query("analyze belay_event, belay_repair, belay_write");
  for (const target of targets)
    await run(client, "impact/find-damage", target.oid, selectedColumns(undo, target) ?? null);

  const condition = request.selection?.where;
  if (condition !== undefined && targets.length > 0) {
    for (const { oid, keyed } of targets) if (keyed) await call(client, "tie_halves", oid, true);
    await run(client, "impact/offer-rows");
    await client.query("analyze belay_plan, belay_tie");
    await selectRows(undo, condition);
    await run(client, "impact/drop-unselected");
  }
  await client.query("analyze belay_damage");
  return unseen;
}
