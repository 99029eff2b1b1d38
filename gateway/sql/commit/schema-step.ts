import { awaitedLater } from "../../../base/promises.ts";
import type { CatalogCounters, SchemaSummary } from "../../../capture/postgres/proof/proof.ts";
import { type Form, SchemaCapture } from "../../../capture/postgres/schema/capture.ts";
import { type Forecast, forecastFrom, type Rehearsal } from "../../../capture/postgres/schema/forecast.ts";
import type { Task } from "../../../capture/postgres/schema/task.ts";
import { quotedParts } from "../../../base/sql-lexer.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Statement } from "../classify/parse.ts";
import type { Fact } from "../classify/syntax/facts.ts";
import type { PlainDdl } from "../classify/syntax/plain-ddl.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { ProvedRows, Prover } from "./prover.ts";
import { Stretch } from "./stretch.ts";
import type { FinishedStep, OpenStep, Transaction } from "./transaction.ts";
import type { Outcome } from "../wire/replies.ts";

interface Parts {
  internal: InternalQueries;
  prover: Prover;
  transaction: Transaction;
}

interface Ddl {
  /** The whole statement, for its rehearsal. */
  sql: string;
  facts: Fact[];
  plan: StatementPlan;
}

/** How a statement goes out. */
export interface Sending {
  /** Without waiting for anything, so that a call can follow in the same packet. */
  sendsAtOnce?: boolean;
  /** The gateway commits as soon as it has run. */
  commitsNext?: boolean;
}

const NOTHING_TOUCHED: Forecast = { scope: [], touched: [], precautions: [], emptied: [], altered: {} };

/** These lock each relation and type that they alter. A grant does not, nor ALTER TYPE, and CREATE SCHEMA can hold a grant. */
const LOCKS_ALL =
  /^(create\s+(or\s+replace\s+)?((unique|unlogged|materialized|constraint)\s+)?|alter\s+)(table|index|view|sequence|trigger|policy)\s|^(drop\s(?!\s*owned)|truncate\s|comment\s)/i;

/** As a block does that wraps a DROP to ignore its error. */
function atMostDrops(fact: Fact): boolean {
  if (fact.is === "block") return fact.statements.every(({ facts }) => facts.every(atMostDrops));
  if (fact.is !== "change") return ["kind", "flag", "read", "call"].includes(fact.is);
  return fact.op === "drop" && !fact.object.member && ["table", "view", "index", "function"].includes(fact.object.type);
}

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
    internal.stopwatch.time("capture", () => internal.call("schema", { ...request, task: name }));

/** One step of a transaction that changes the schema: a statement, or a stretch of plain ones. */
export class SchemaStep implements OpenStep {
  private constructor(
    private readonly parts: Parts,
    private readonly number: number,
    private readonly earlier: ProvedRows,
    private readonly capture: SchemaCapture,
    private readonly form: Form | Stretch,
  ) {}

  /** Rehearses a statement, locks what it will touch, and saves what it will destroy. */
  static rehearse(parts: Parts, { sql, facts, plan }: Ddl): Promise<SchemaStep> {
    const bare = withoutLeadingComments(sql);
    const locksAll = plan.routines.length === 0 && (LOCKS_ALL.test(bare) || (!plan.probed && facts.every(atMostDrops)));
    const form = { isAlter: /^alter\s/i.test(bare), grantsNothing: locksAll };
    return SchemaStep.#begin(parts, form, async (task, number) => {
      const rehearse = (): Promise<Rehearsal | null> => parts.internal.call("rehearse", { sql, locksAll });
      return SchemaCapture.begin(
        task,
        number,
        forecastFrom(await parts.internal.stopwatch.time("capture", rehearse), locksAll),
      );
    });
  }

  /**
   * Makes a plain statement part of the transaction's open step, which is derived and drilled once, before anything
   * else runs. Undefined if the statement has to be rehearsed after all.
   */
  static async join(
    parts: Parts,
    { plainDdl, facts }: Statement,
    plan: StatementPlan,
  ): Promise<SchemaStep | undefined> {
    if (!plainDdl || (plainDdl.is === "addition" && plainDdl.to && !plan.takesAdditions)) return undefined;
    if (plainDdl.is === "addition" && plainDdl.newTrigger && plan.effects.some(({ op }) => op === "alter"))
      return undefined;
    await parts.internal.readyToSendAhead();
    const step = await SchemaStep.#openFor(parts, plainDdl, facts);
    if (plainDdl.is === "addition") {
      const { to, columnTypes, newTrigger } = plainDdl;
      if (to && (columnTypes ?? newTrigger)) step.capture.addsTo(to, { columnTypes, newTrigger });
      return step;
    }
    const { columns = [], isComment = false } = plainDdl;
    const subjects = facts.flatMap((fact) => (fact.is === "change" ? { ...fact.object, op: fact.op } : []));
    const isRenaming = plainDdl.is === "renaming";
    return (await step.capture.alters({ subjects, columns, isComment, isRenaming })) ? step : undefined;
  }

  /** Runs a statement that the step has been made ready for. */
  async run(
    { isFollowed }: Statement,
    send: () => Promise<Outcome>,
    { sendsAtOnce, commitsNext }: Sending,
  ): Promise<Outcome> {
    const { form, capture } = this;
    // While alterations stay open, another session's grant on one of their tables makes them fail.
    const isLast = !(form instanceof Stretch) || (!isFollowed && (commitsNext || !form.onlyAdds));
    const sent = awaitedLater(send());
    if (isLast && sendsAtOnce) void capture.end();
    // If a call in front of it failed, that is the cause, and the statement's own error only an echo.
    const outcome = await sent.finally(() => capture.described);
    if (outcome === "done" && isLast && !commitsNext) await this.parts.transaction.finishStep();
    return outcome;
  }

  async finish(): Promise<FinishedStep> {
    const { capture, earlier, number: step } = this;
    const { internal, transaction } = this.parts;
    const form =
      this.form instanceof Stretch ? { isAlter: false, onlyAdds: this.form.onlyAdds, grantsNothing: true } : this.form;
    const { inverse, hazards, ids, drill, ...measured } = await capture.finish({ trusted: false, ...form });
    const summary: SchemaSummary = { ...earlier, ...measured, hazards: [...earlier.hazards, ...hazards] };
    // It is stored before its drill has been heard of, and amended if that fails.
    const stored = awaitedLater(taskOn(internal)<CatalogCounters>("store", { step, summary, inverse, ids }));
    const { definitions, saved } = capture.found;
    transaction.baseline = stored.catch(() => ({}));
    transaction.definitions.push(definitions);
    transaction.savedValues.push(...saved);
    transaction.changedSchema = true;
    transaction.unproved = false;
    const confirm = async (): Promise<boolean> => {
      const failure = await drill;
      await stored;
      if (!failure) return true;
      await taskOn(internal)("amend", {
        step,
        summary: { changed: true, hazards: [...earlier.hazards, ...failure.hazards] },
      });
      return false;
    };
    return { standsAsStored: awaitedLater(confirm()) };
  }

  static async #openFor(parts: Parts, form: PlainDdl, facts: Fact[]): Promise<SchemaStep> {
    const { openStep } = parts.transaction;
    if (openStep instanceof SchemaStep && openStep.form instanceof Stretch && openStep.form.takes(form, facts)) {
      openStep.form.add(form, facts);
      return openStep;
    }
    const stretch = new Stretch();
    stretch.add(form, facts);
    return SchemaStep.#begin(parts, stretch, async (task, number) => new SchemaCapture(task, number, NOTHING_TOUCHED));
  }

  static async #begin(
    parts: Parts,
    form: Form | Stretch,
    start: (task: Task, number: number) => Promise<SchemaCapture>,
  ): Promise<SchemaStep> {
    const { internal, prover, transaction } = parts;
    await transaction.finishStep();
    const earlier = await prover.proveSoFar(transaction);
    if (transaction.unproved) await internal.call("note-layouts", {});
    const number = transaction.steps.isolate();
    const step = new SchemaStep(parts, number, earlier, await start(taskOn(internal), number), form);
    transaction.openStep = step;
    return step;
  }
}
