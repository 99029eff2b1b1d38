import { timed } from "../../../base/measurements.ts";
import type { SchemaSummary } from "../../../capture/postgres/proof/proof.ts";
import { SchemaCapture } from "../../../capture/postgres/schema/capture.ts";
import { forecastFrom, type Rehearsal } from "../../../capture/postgres/schema/forecast.ts";
import type { Task } from "../../../capture/postgres/schema/task.ts";
import { quotedParts } from "../../../base/sql-lexer.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { Prover } from "./prover.ts";
import type { Transaction } from "./transaction.ts";
import type { Outcome } from "../wire/replies.ts";

interface SchemaStep {
  internal: InternalQueries;
  prover: Prover;
  transaction: Transaction;
  /** The whole statement, for its rehearsal. */
  sql: string;
  plan: StatementPlan;
}

/** These lock each relation and type that they alter. A grant does not, nor ALTER TYPE, and CREATE SCHEMA can hold a grant. */
const LOCKS_ALL =
  /^(create\s+(or\s+replace\s+)?((unique|unlogged|materialized|constraint)\s+)?|alter\s+)(table|index|view|sequence|trigger|policy)\s|^(drop\s(?!\s*owned)|truncate\s|comment\s)/i;

function withoutLeadingComments(sql: string): string {
  let first = 0;
  for (const { kind, start, end } of quotedParts(sql, true)) {
    if (kind !== "comment" || sql.slice(first, start).trim()) break;
    first = end;
  }
  return sql.slice(first).trimStart();
}

/** Runs a statement that changes the schema as a step of its own: rehearse, lock, save, run, derive the inverse, drill. */
export async function runSchemaStep(
  { internal, prover, transaction, sql, plan }: SchemaStep,
  send: () => Promise<Outcome>,
): Promise<Outcome> {
  const task: Task = (name, request) =>
    timed("sql", "capture", () => internal.call("schema", { ...request, task: name }));
  const earlier = await prover.proveSoFar(transaction);
  if (transaction.unproved) await internal.call("note-layouts", {});

  const bare = withoutLeadingComments(sql);
  const locksAll = plan.routines.length === 0 && LOCKS_ALL.test(bare);
  const step = transaction.steps.isolate();
  await internal.call("begin-step", { step });
  const rehearsal = await timed("sql", "capture", () => internal.call<Rehearsal | null>("rehearse", { sql, locksAll }));
  const capture = await SchemaCapture.begin(task, step, forecastFrom(rehearsal, locksAll));
  const outcome = await send();
  if (outcome !== "done") return outcome;

  const { inverse, hazards, ids, ...measured } = await capture.finish({
    trusted: false,
    isAlter: /^alter\s/i.test(bare),
  });
  const summary: SchemaSummary = { ...earlier, ...measured, hazards: [...earlier.hazards, ...hazards] };
  transaction.baseline = await task("store", { step, summary, inverse, ids });
  const { definitions, saved } = capture.found;
  transaction.definitions.push(definitions);
  transaction.savedValues.push(...saved);
  transaction.changedSchema = true;
  transaction.unproved = false;
  return outcome;
}
