import { timed } from "../../../base/measurements.ts";
import type { SchemaSummary } from "../../../capture/postgres/proof/proof.ts";
import { type Form, SchemaCapture } from "../../../capture/postgres/schema/capture.ts";
import { type Forecast, forecastFrom, type Rehearsal } from "../../../capture/postgres/schema/forecast.ts";
import type { Task } from "../../../capture/postgres/schema/task.ts";
import type { TableName } from "../../../oracle/effect.ts";
import { quotedParts } from "../../../base/sql-lexer.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Statement } from "../classify/parse.ts";
import type { Fact } from "../classify/syntax/facts.ts";
import type { Addition, Alteration, PlainDdl } from "../classify/syntax/plain-ddl.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { ProvedRows, Prover } from "./prover.ts";
import { Stretch } from "./stretch.ts";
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

/** One step of a transaction that changes the schema: a statement, or a stretch of plain ones. */
export class SchemaStep {
  /** The tables that are known to have no parent and no child. */
  readonly #plain = new Set<string>();
  readonly #stretch = new Stretch();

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
    if (outcome === "done") await step.#store({ isAlter: /^alter\s/i.test(bare), grantsNothing: locksAll });
    return outcome;
  }

  /**
   * Makes a plain statement part of the transaction's open step, which is derived and drilled once, before anything
   * else runs. False if the statement has to be `run` after all.
   */
  static async join(parts: Parts, { plainDdl: form, facts }: Statement, { effects }: StatementPlan): Promise<boolean> {
    if (!form) return false;
    if (form.is !== "addition") return (await SchemaStep.#openFor(parts, form, facts)).#alter(form, facts);
    const target = effects.find(({ table }) => table?.name === form.to)?.table;
    if (form.to !== undefined && !target?.schema) return false;
    return (await SchemaStep.#openFor(parts, form, facts)).#add(form, target);
  }

  /** While it is open, another session's grant on one of its tables makes it fail. */
  get endsWithQuery(): boolean {
    return !this.#stretch.onlyAdds;
  }

  finish(): Promise<void> {
    return this.#store({ isAlter: false, onlyAdds: this.#stretch.onlyAdds, grantsNothing: true });
  }

  static async #openFor(parts: Parts, form: PlainDdl, facts: Fact[]): Promise<SchemaStep> {
    const { openStep } = parts.transaction;
    const fits = openStep instanceof SchemaStep && openStep.#stretch.takes(form, facts);
    const step = fits ? openStep : await SchemaStep.#begin(parts, async () => NOTHING_TOUCHED);
    parts.transaction.openStep = step;
    step.#stretch.add(form, facts);
    return step;
  }

  async #add({ to, columnTypes }: Addition, target: TableName | undefined): Promise<boolean> {
    const key = JSON.stringify(target);
    if (to === undefined || !target || (this.#plain.has(key) && !columnTypes)) return true;
    if (!(await this.capture.addsTo(target, columnTypes))) return false;
    this.#plain.add(key);
    return true;
  }

  #alter({ columns = [], isComment = false }: Alteration, facts: Fact[]): Promise<boolean> {
    const subjects = facts.flatMap((fact) => (fact.is === "change" ? { ...fact.object, op: fact.op } : []));
    return this.capture.alters({ subjects, columns, isComment });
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

  async #store(form: Form): Promise<void> {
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
