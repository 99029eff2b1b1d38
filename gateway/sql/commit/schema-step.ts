import { timed } from "../../../base/measurements.ts";
import type { SchemaSummary } from "../../../capture/postgres/proof/proof.ts";
import { SchemaCapture } from "../../../capture/postgres/schema/capture.ts";
import { type Forecast, forecastFrom, type Rehearsal } from "../../../capture/postgres/schema/forecast.ts";
import type { Task } from "../../../capture/postgres/schema/task.ts";
import { quotedParts } from "../../../base/sql-lexer.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Addition } from "../classify/syntax/addition.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { ProvedRows, Prover } from "./prover.ts";
import type { Transaction } from "./transaction.ts";
import type { Outcome } from "../wire/replies.ts";

interface Parts {
  internal: InternalQueries;
  prover: Prover;
  transaction: Transaction;
}

interface Ddl {
  /** The whole statement, for its rehearsal. */
  sql: string;
  plan: StatementPlan;
}

/** Dropping a table takes more locks than making it did, and a step's drill holds them all at once. */
const MOST_ADDITIONS = 32;

const NOTHING_TOUCHED: Forecast = { scope: [], touched: [], precautions: [], emptied: [], altered: {} };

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

const taskOn =
  (internal: InternalQueries): Task =>
  (name, request) =>
    timed("sql", "capture", () => internal.call("schema", { ...request, task: name }));

/** One step of a transaction that changes the schema: a statement, or several in a row that only add. */
export class SchemaStep {
  /** The tables that are known to have no parent and no child. */
  readonly #plain = new Set<string>();
  /** The names of the tables that it has made. */
  readonly #made = new Set<string | undefined>();
  #additions = 0;

  private constructor(
    private readonly parts: Parts,
    private readonly number: number,
    private readonly earlier: ProvedRows,
    private readonly capture: SchemaCapture,
  ) {}

  /** Rehearses, locks, saves, runs, derives the inverse, and drills it. */
  static async run(parts: Parts, { sql, plan }: Ddl, send: () => Promise<Outcome>): Promise<Outcome> {
    const bare = withoutLeadingComments(sql);
    const locksAll = plan.routines.length === 0 && LOCKS_ALL.test(bare);
    const step = await SchemaStep.#begin(parts, async () => {
      const rehearse = (): Promise<Rehearsal | null> => parts.internal.call("rehearse", { sql, locksAll });
      return forecastFrom(await timed("sql", "capture", rehearse), locksAll);
    });
    const outcome = await send();
    if (outcome === "done") await step.#store({ isAlter: /^alter\s/i.test(bare) });
    return outcome;
  }

  /**
   * Makes a statement that only adds part of the transaction's open step, which is derived and drilled once, before
   * anything else runs. False if the statement has to be `run` after all.
   */
  static async join(parts: Parts, addition: Addition, { effects }: StatementPlan): Promise<boolean> {
    const { transaction } = parts;
    const { makes, to, columnTypes } = addition;
    const target = effects.find(({ table }) => table?.name === to)?.table;
    if (to !== undefined && !target?.schema) return false;

    let open = transaction.openStep instanceof SchemaStep ? transaction.openStep : undefined;
    // A table is described as it was before the step, or as new, and never as both.
    if (open && (open.#additions === MOST_ADDITIONS || (columnTypes && open.#made.has(to)))) open = undefined;
    open ??= await SchemaStep.#begin(parts, async () => NOTHING_TOUCHED);
    transaction.openStep = open;
    open.#additions++;
    open.#made.add(makes);
    const key = JSON.stringify(target);
    if (to === undefined || !target || (open.#plain.has(key) && !columnTypes)) return true;
    if (!(await open.capture.addsTo(target, columnTypes))) return false;
    open.#plain.add(key);
    return true;
  }

  finish(): Promise<void> {
    return this.#store({ isAlter: false, onlyAdds: true });
  }

  static async #begin(parts: Parts, foresee: () => Promise<Forecast>): Promise<SchemaStep> {
    const { internal, prover, transaction } = parts;
    await transaction.finishStep();
    const earlier = await prover.proveSoFar(transaction);
    if (transaction.unproved) await internal.call("note-layouts", {});
    const number = transaction.steps.isolate();
    const capture = await SchemaCapture.begin(taskOn(internal), number, await foresee());
    return new SchemaStep(parts, number, earlier, capture);
  }

  async #store(form: { isAlter: boolean; onlyAdds?: boolean }): Promise<void> {
    const { capture, earlier } = this;
    const { internal, transaction } = this.parts;
    const { inverse, hazards, ids, ...measured } = await capture.finish({ trusted: false, ...form });
    const summary: SchemaSummary = { ...earlier, ...measured, hazards: [...earlier.hazards, ...hazards] };
    transaction.baseline = await taskOn(internal)("store", { step: this.number, summary, inverse, ids });
    const { definitions, saved } = capture.found;
    transaction.definitions.push(definitions);
    transaction.savedValues.push(...saved);
    transaction.changedSchema = true;
    transaction.unproved = false;
  }
}
