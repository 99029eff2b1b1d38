// Finds the damaged rows in the images, the time for which each stood, and who else has written it.
import pg from "pg";
import { UsageError } from "../../../base/errors.ts";
import { attempt, call, isAboutData, run } from "../query.ts";
import { selectedColumns } from "../undo/rules.ts";
import { oidsOf, type Target, type Undo } from "../undo/workspace.ts";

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

async function selectRows({ client, request, targets }: Undo, condition: string): Promise<void> {
  const [table = ""] = request.selection?.tables ?? [];
  const name = table.split(".").at(-1) ?? "";
  try {
    // With a parameter, Postgres refuses a second statement after the condition.
    const parsed = await attempt(client, () =>
      client.query(`select $1::integer where false and (\n${condition}\n)`, [0]),
    );
    if (parsed instanceof pg.DatabaseError && parsed.code === "42601") throw parsed;
    await call(client, "select_rows", oidsOf(targets), /^"(.*)"$/.exec(name)?.[1] ?? name.toLowerCase(), condition);
  } catch (error) {
    if (!(error instanceof pg.DatabaseError) || !/^(42|22|0A|25006)/.test(error.code ?? "")) throw error;
    throw new UsageError(`--where must be a condition on one row of ${table}: ${error.message}`);
  }
}

/** Fills `belay_write` and `belay_damage`. Returns what it could not see. */
export async function findDamage(undo: Undo): Promise<string[]> {
  const { client, request, targets } = undo;
  const unseen: string[] = [];
  for (const target of targets) {
    const reason = await traceWrites(undo, target);
    if (reason) unseen.push(`the latest edits of ${target.name}, which could not be read: ${reason}`);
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
