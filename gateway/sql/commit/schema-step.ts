import { timed } from "../../../base/measurements.ts";
import type { SchemaSummary } from "../../../capture/postgres/proof/proof.ts";
import { SchemaCapture } from "../../../capture/postgres/schema/capture.ts";
import { forecastFrom, type Rehearsal } from "../../../capture/postgres/schema/forecast.ts";
import type { Task } from "../../../capture/postgres/schema/task.ts";
import { quotedParts } from "../../../base/sql-lexer.ts";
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
}

function isAlter(sql: string): boolean {
  let first = 0;
  for (const { kind, start, end } of quotedParts(sql, true)) {
    if (kind !== "comment" || sql.slice(first, start).trim()) break;
    first = end;
  }
  return /^\s*alter\s/i.test(sql.slice(first));
}

/** Runs a statement that changes the schema as a step of its own: rehearse, lock, save, run, derive the inverse, drill. */
export async function runSchemaStep(
  { internal, prover, transaction, sql }: SchemaStep,
  send: () => Promise<Outcome>,
): Promise<Outcome> {
  const task: Task = (name, request) =>
    timed("sql", "capture", () => internal.call("schema", { ...request, task: name }));
  const earlier = await prover.proveSoFar(transaction);
  if (transaction.unproved) await internal.call("note-layouts", {});

  const step = transaction.steps.isolate();
  await internal.call("begin-step", { step });
  const rehearsal = await timed("sql", "capture", () => internal.call<Rehearsal | null>("rehearse", { sql }));
  const capture = await SchemaCapture.begin(task, step, forecastFrom(rehearsal));
  const outcome = await send();
  if (outcome !== "done") return outcome;

  const { inverse, hazards, ...measured } = await capture.finish({ trusted: false, isAlter: isAlter(sql) });
  const summary: SchemaSummary = { ...earlier, ...measured, hazards: [...earlier.hazards, ...hazards] };
  transaction.baseline = await task("store", { step, summary, inverse });
  const { definitions, saved } = capture.found;
  transaction.definitions.push(definitions);
  transaction.savedValues.push(...saved);
  transaction.changedSchema = true;
  transaction.unproved = false;
  return outcome;
}
