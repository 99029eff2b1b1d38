import pg from "pg";
import { Failure } from "../../../base/errors.ts";
import { counted } from "../../../base/text.ts";
import type { ImpactRequest, TracedImpact } from "../../impact.ts";
import { transactionOf } from "../images/changes.ts";
import { type Image, rowChange, valuesOf } from "../images/layout.ts";
import { runOwnDdl } from "../install/own-ddl.ts";
import { batchesOf, inTransaction, queryText, rowOf, rowsOf, setLocal } from "../query.ts";
import { gather } from "../undo/gather.ts";
import { eachGroup, tableGroups } from "../undo/table-groups.ts";
import type { TriggerPolicy } from "../undo/trigger-policy.ts";
import { type Choice, oidsOf, type Undo } from "../undo/workspace.ts";
import { findAnnouncements } from "./announcements.ts";
import { findDamage } from "./damage.ts";
import { findReferences } from "./references.ts";

const LOCK_TIMEOUT_MS = 500;
const LOCK_NOT_AVAILABLE = "55P03";

const NEVER_SEEN = [
  "references without a foreign key, and rows that refer only to a referring row",
  "referring rows that have since been deleted, or that now refer to another row",
  "when a row was first written: it goes by its last write, whatever that changed",
];

const APART =
  "whether a row refers to damaged rows of several tables: they were read a few at a time, so it may count twice";

interface Period {
  since: Date | null;
  until: Date | null;
}

interface Chosen extends Period {
  actions: number;
  captured: number;
  erased: number;
  schemaChanges: number;
  notifying: number;
}

interface Edit extends Image {
  oldOmits: Image["omitted"];
}

function gapsIn({ erased, schemaChanges, notifying }: Chosen, { obstacles }: Undo): string[] {
  const gaps: [number, string][] = [
    [erased, `the rows of ${counted(erased, "action")} whose images have expired or were forgotten`],
    [schemaChanges, `what followed from the schema changes in ${counted(schemaChanges, "action")}`],
    [notifying, `the notifications in ${counted(notifying, "action")} with NOTIFY: Postgres keeps no record of them`],
  ];
  return [
    ...gaps.flatMap(([count, clause]) => (count > 0 ? clause : [])),
    ...obstacles.map(({ table, reason }) => `the damage to ${table ?? "a table"}: ${reason}`),
  ];
}

async function findEdits({ client, targets }: Undo, names: ReadonlyMap<number, string>, request: ImpactRequest) {
  for (const target of targets) {
    const table = { ...target, name: names.get(target.oid) ?? target.name };
    const read = (edit: Edit) => ({
      ...rowChange(table, edit),
      from: valuesOf(table.columns, edit.old_row, edit.oldOmits),
    });
    for await (const edits of batchesOf<Edit>(client, "impact/edits", target.oid))
      await request.onRows(edits.map((edit) => ({ finding: "edited", table: table.name, read: () => read(edit) })));
  }
}

async function traceTables(choice: Choice, chosen: Chosen, request: ImpactRequest) {
  const { client } = choice;
  const undo = await gather(choice);
  const hidden = await findDamage(undo);
  const damage = await rowOf<Period & { tables: number[] }>(client, "impact/list-damaged-rows");
  await client.query("analyze belay_damaged_row");
  const written = oidsOf([...undo.targets, ...undo.unselected]);
  const shown = await rowsOf<{ relation: number; name: string }>(client, "impact/shown-names", written);
  const names = new Map(shown.map(({ relation, name }) => [relation, name]));

  await findEdits(undo, names, request);
  const references = await findReferences(client, damage.tables, request);
  const unannounced = await findAnnouncements(undo, names, request);

  const read = [...oidsOf(undo.targets), ...references.read];
  const [replaced] = await rowsOf<{ name: string }>(client, "impact/replaced-tables", read);
  if (replaced) throw new Failure(`Table ${replaced.name} was rewritten while it was being read. Try again.`);
  const unseen = [...gapsIn(chosen, undo), ...hidden, ...references.unseen, ...unannounced];
  return { ...damage, unseen, isLost: undo.obstacles.length > 0 };
}

/** An end that is still open stays so. */
function spanning(periods: Period[]): Period {
  const begun = periods.filter(({ since }) => since !== null);
  const [since = null] = begun.map((period) => period.since).toSorted((a, b) => Number(a) - Number(b));
  const [until = null] = begun.map((period) => period.until).toSorted((a, b) => Number(b) - Number(a));
  return { since, until: begun.every((period) => period.until) ? until : null };
}

async function trace(client: pg.Client, request: ImpactRequest, policy: TriggerPolicy): Promise<TracedImpact> {
  const { runs, actions, since = "-infinity", until = "infinity", selection } = request;
  const transactions = actions?.flatMap((action) => transactionOf(action) ?? []) ?? null;
  const chosen = await rowOf<Chosen>(client, "impact/choose-actions", runs, transactions, since, until);
  if (chosen.actions === 0) return { since: null, until: null, unseen: [], captured: 0 };

  const groups = await tableGroups({
    client,
    policy,
    actions: chosen.actions,
    obstacles: [],
    request: { runs, selection, direction: "undo", onConflict: "abort", definitionsOnly: true },
  });
  const traced = await eachGroup(groups, ({ choice }) => traceTables(choice, chosen, request));
  // Damage whose rows cannot be seen still has its time.
  const isPartlySeen =
    chosen.erased > 0 || traced.some(({ isLost }) => isLost) || (chosen.schemaChanges > 0 && !selection);
  const period = isPartlySeen ? chosen : spanning(traced);
  return {
    captured: chosen.captured,
    since: period.since?.toISOString() ?? null,
    until: period.until?.toISOString() ?? null,
    unseen: [...new Set(traced.flatMap(({ unseen }) => unseen)), ...(groups.length > 1 ? [APART] : []), ...NEVER_SEEN],
  };
}

/** On a connection with an undo's workspace. It reads in one snapshot, and takes only the locks of a plain SELECT. */
export async function traceImpact(client: pg.Client, request: ImpactRequest, policy: TriggerPolicy) {
  await runOwnDdl(client, queryText("impact/workspace"));
  try {
    return await inTransaction(client, async () => {
      await client.query("set transaction isolation level repeatable read, read only");
      await setLocal(client, { lock_timeout: LOCK_TIMEOUT_MS });
      return trace(client, request, policy);
    });
  } catch (error) {
    if (!(error instanceof pg.DatabaseError) || error.code !== LOCK_NOT_AVAILABLE) throw error;
    throw new Failure("A table is locked against readers, as by a migration. Try again once that has ended.");
  }
}
