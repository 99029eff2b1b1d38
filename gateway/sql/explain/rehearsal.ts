import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { type Decision, refuses, stricter } from "../../../policy/verdict.ts";
import type { Statement } from "../classify/parse.ts";
import type { SavepointControl } from "../classify/types.ts";
import type { Admitted } from "../commit/admitted.ts";
import { outlastsRollback } from "../commit/holds.ts";
import { Prover } from "../commit/prover.ts";
import { Halt } from "../session/halt.ts";
import { reportField } from "../wire/report.ts";
import { type Explanation, explanationOf } from "./explanation.ts";
import { type ExplainParts, type ExplainSession, sqlText } from "./session.ts";
import type { Form } from "./stand-ins.ts";

export const NEVER_WAIT = "set local lock_timeout = '1ms'";
const LOCK_CODES = ["55P03", "40001", "40P01"];
const PAUSES_MS = [5, 20, 50, 100];

export const codeOf = (error: unknown): string | undefined =>
  error instanceof Halt && error.report ? reportField(error.report, "C") : undefined;

export const isAboutLock = (error: unknown): boolean => LOCK_CODES.includes(codeOf(error) ?? "");

/** A savepoint of the rehearsal's own, with the way to put the gateway's view of the transaction back to it. */
interface Mark {
  name: string;
  restore(): void;
}

/**
 * One transaction that stands for all those of a script, and is never committed. Its statements take the gateway's own
 * way: the verdict on their text, capture, the proof, and the verdict on what was measured.
 */
export class Rehearsal {
  readonly #prover: Prover;
  /** Where the script's own transaction began. */
  #began: Mark | undefined;
  /** What puts back, at its end, what would have lasted only so long. */
  #atEnd: string[] = [];

  constructor(
    private readonly session: ExplainSession,
    { database, settings, policy }: ExplainParts,
  ) {
    const { internal, classifications } = session.gate;
    this.#prover = new Prover(internal, classifications, database, settings, () => policy.current.tables);
  }

  async start(): Promise<void> {
    await this.session.send(`begin isolation level read committed; ${NEVER_WAIT}`);
    // From here on the seal refuses a commit, whoever asks for it.
    await this.session.gate.internal.call("mark-held", {});
    await this.#pinSequences();
    this.#began = await this.mark("belay_transaction");
  }

  /** It is stored as a step that is left behind, or the proofs would take it for a change that was not captured. */
  async #pinSequences(): Promise<void> {
    const { internal, transaction } = this.session.gate;
    const ids = await internal.call<string[]>("schema", { task: "pin-sequences" });
    if (ids.length === 0) return;
    const step = transaction.steps.isolate();
    transaction.baseline = await internal.call("schema", { task: "store", step, summary: {}, inverse: null, ids });
    transaction.changedSchema = true;
    transaction.leaveBehind();
  }

  async mark(name: string): Promise<Mark> {
    await this.#control({ kind: "savepoint", savepoint: name });
    return { name, restore: this.session.gate.transaction.remember() };
  }

  release({ name }: Mark): Promise<void> {
    return this.#control({ kind: "release", savepoint: name });
  }

  async rollBackTo(mark: Mark): Promise<void> {
    await this.#control({ kind: "rollback-to", savepoint: mark.name });
    mark.restore();
    this.session.gate.classifications.forget();
    await this.release(mark);
  }

  /** Leaves nothing of work that fails. Most locks go within moments, so it tries again, without queueing between. */
  async attempt<Result>(work: () => Promise<Result>): Promise<Result> {
    for (const pauseMs of [...PAUSES_MS, undefined]) {
      const mark = await this.mark("belay_attempt");
      try {
        const result = await work();
        await this.release(mark);
        return result;
      } catch (error) {
        if (!(error instanceof Halt)) throw error;
        await this.rollBackTo(mark);
        if (!isAboutLock(error) || pauseMs === undefined) throw error;
      }
      await sleep(pauseMs);
    }
    throw new Error("the last attempt neither returned nor failed");
  }

  admit(statement: Statement, sql: string): Promise<Admitted> {
    return this.session.gate.admit(statement, { sql: () => sql, parameters: () => [] });
  }

  /** Why a statement that would be let through must not be rehearsed. */
  objectionTo({ classification: { hazards, standalone, setsSequences } }: Admitted): string | undefined {
    if (hazards.some(outlastsRollback) || setsSequences.length > 0) return "a rollback might not take it back";
    return standalone ? "it cannot run inside a transaction" : undefined;
  }

  async run(admitted: Admitted, form: Form, rows?: string): Promise<void> {
    const { session } = this;
    const undoing = form.dropsOnCommit ? `drop table if exists ${form.dropsOnCommit}` : await this.#resetting(form);
    await session.gate.run(admitted, { alone: false }, () => session.send(admitted.sent.sql(), rows));
    if (undoing) this.#atEnd.unshift(undoing);
    if (admitted.classification.invalidatesCache) await session.send(NEVER_WAIT);
  }

  /** The verdict that a commit would get now, and what it would be given on. */
  async prove(): Promise<(Explanation & { decision: Decision }) | undefined> {
    const { gate, gatekeeper } = this.session;
    if (!gate.transaction.written) return undefined;
    const proven = await this.attempt(() => this.#prover.prove(gate.transaction, "prove-so-far"));
    return proven && explanationOf("", await gatekeeper.preview({ changesData: true, ...proven }), proven, gatekeeper);
  }

  /** Checks what a commit would. Constraints are named, since after ALL IMMEDIATE no new one would be deferred. */
  async fireDeferred(): Promise<boolean> {
    const { session } = this;
    if (!session.gate.transaction.written) return false;
    const { all, deferred } = await session.valueOf<Record<string, string | null>>(sqlText("deferrable"));
    if (all) await this.attempt(() => session.send(`set constraints ${all} immediate`));
    if (deferred) await session.send(`set constraints ${deferred} deferred`);
    return Boolean(all);
  }

  /** Ends one of the script's transactions, and begins the next. */
  async endTransaction(how: "commit" | "rollback"): Promise<void> {
    const { session } = this;
    if (this.#began) await (how === "commit" ? this.release(this.#began) : this.rollBackTo(this.#began));
    const undoings = this.#atEnd.splice(0);
    if (how === "commit" && undoings.length > 0) {
      await session.send(undoings.join("; "));
      session.gate.classifications.forget();
    }
    session.gate.transaction.leaveBehind();
    this.#began = await this.mark("belay_transaction");
  }

  async #resetting({ setsLocally }: Form): Promise<string | undefined> {
    if (!setsLocally) return undefined;
    const name = pg.escapeLiteral(setsLocally);
    const { value } = await this.session.valueOf<{ value: string | null }>(
      `select pg_catalog.json_build_object('value', pg_catalog.current_setting(${name}, true))`,
    );
    return `select pg_catalog.set_config(${name}, ${pg.escapeLiteral(value ?? "")}, true)`;
  }

  async #control(control: SavepointControl): Promise<void> {
    const sql = `${control.kind.replace("-", " ")} ${control.savepoint}`;
    await this.session.gate.control({ control }, () => this.session.send(sql));
  }
}

/** A statement's own verdict, with what the proof after it adds. `known` are the grounds that were given earlier. */
export function withProof(
  own: Explanation,
  proved: Explanation & { decision: Decision },
  known: Set<string>,
): Explanation {
  const { decision } = proved;
  const earlier = own.decision ?? { ...decision, verdict: "allow" as const, grounds: [], rules: [] };
  if (refuses(decision.verdict)) return { ...own, decision, waysOut: proved.waysOut };
  for (const ground of earlier.grounds) known.add(ground);
  const added = decision.grounds.filter((ground) => !known.has(ground));
  for (const ground of added) known.add(ground);
  if (added.length === 0)
    return decision.band === "automatic"
      ? { ...own, decision: { ...earlier, score: decision.score, reasons: decision.reasons } }
      : own;
  const verdict = stricter(earlier.verdict, decision.verdict);
  return { ...own, decision: { ...decision, verdict, grounds: [...earlier.grounds, ...added] } };
}
