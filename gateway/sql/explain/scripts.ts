import pg from "pg";
import { type Decision, refuses } from "../../../policy/verdict.ts";
import { parseQuery, type Statement } from "../classify/parse.ts";
import { excerpt } from "../classify/split.ts";
import type { Admitted } from "../commit/admitted.ts";
import { BackendClosed } from "../session/backend-connection.ts";
import { Halt } from "../session/halt.ts";
import { encodeReport } from "../wire/report.ts";
import { type Explanation, explanationOf } from "./explanation.ts";
import type { Located } from "./files.ts";
import { GiveWay } from "./give-way.ts";
import { codeOf, isAboutLock, NEVER_WAIT, Rehearsal, withProof } from "./rehearsal.ts";
import { type ExplainParts, ExplainSession } from "./session.ts";
import { type Form, formOf, withLabels } from "./stand-ins.ts";
import { isUnread, judgeText } from "./text.ts";

export type Checked = Explanation & Pick<Located, "file" | "line">;

const SYNTAX_ERROR = "42601";
const NEW_LABEL = "55P04";
const LOCKED = "another session holds a lock that it needs";

const TRY_AGAIN = "To check the rest, try fewer files, a quieter time, or a copy of the database.";

const PASSED_OVER: Decision = {
  verdict: "allow",
  grounds: [],
  rules: [],
  band: "automatic",
  score: 100,
  reasons: ["a restore passes over Belay's own objects"],
};

const unjudged = ({ file, line, text }: Located): Checked => ({
  file,
  line,
  statement: excerpt(text),
  effects: [],
  waysOut: [],
  ...(text.startsWith("\\") && { unchecked: "it is a command of psql's, which is not followed" }),
});

/** Throws Postgres's error if it does not parse there either. */
async function parsed({ connection, gate }: ExplainSession, sql: string): Promise<Statement> {
  const { statements, syntaxError } = await parseQuery(Buffer.from(sql), connection.dialect);
  const objection = syntaxError ? await gate.internal.objectionTo(Buffer.from(sql)) : undefined;
  if (objection) throw new Halt(objection);
  const [statement] = statements;
  if (!statement) throw new Error("a statement of a script was empty");
  return statement;
}

/** Goes through scripts in one rehearsal. Each file is taken for a transaction, which its own COMMITs divide. */
class ScriptCheck {
  readonly results = new Map<Located, Checked>();
  /** The first statement whose work is missing from the rehearsal, and so may be why a later one fails. */
  #gap: Located | undefined;
  #lastSettled: Located | undefined;
  #isInBlock = false;
  /** Writes of a kind that has been proved before share the next proof, so that a long seed takes few. */
  #unproved: { mark: Awaited<ReturnType<Rehearsal["mark"]>>; last: Located } | undefined;
  readonly #provedKinds = new Set<string>();
  readonly #knownGrounds = new Set<string>();
  readonly #standIns = new Map<string, string>();
  /** The labels that the open BEGIN block has added, which it really cannot use. */
  readonly #blockLabels = new Set<string>();

  constructor(
    private readonly session: ExplainSession,
    private readonly rehearsal: Rehearsal,
    private readonly scripts: Located[][],
  ) {}

  async check(): Promise<void> {
    await this.rehearsal.start();
    for (const script of this.scripts) {
      for (const item of script) {
        await this.#check(item);
        if (!this.#unproved) this.#lastSettled = item;
      }
      const last = script.at(-1);
      if (last) await this.#endTransaction(last, "commit");
      this.#lastSettled = last ?? this.#lastSettled;
    }
  }

  async #check(item: Located): Promise<void> {
    if (item.isCommand) return void this.results.set(item, unjudged(item));
    await this.#reporting(item, async () => {
      const statement = await this.rehearsal.attempt(() => parsed(this.session, item.text));
      if (this.session.gate.restore.passOver(statement)) return this.#amend(item, { decision: PASSED_OVER });
      const kind = statement.writesRows ? JSON.stringify(statement.facts) : undefined;
      if (kind === undefined || !this.#provedKinds.has(kind)) await this.#prove();
      if (statement.control && !/^(commit|rollback)-prepared$/.test(statement.control.kind))
        return this.#control(item, statement);
      const form = statement.facts.some((fact) => fact.is === "effect") ? {} : formOf(item.text);
      if (form.index && !this.#isInBlock) return this.#concurrentIndex(item, statement, form.index);
      await this.#rehearse(item, statement, form);
      if (kind !== undefined && this.#provedKinds.has(kind)) return;
      await this.#prove();
      if (kind !== undefined && this.results.get(item)?.decision?.verdict === "allow") this.#provedKinds.add(kind);
    });
  }

  async #rehearse(item: Located, statement: Statement, form: Form): Promise<void> {
    const earlier = this.#unproved;
    const mark = earlier?.mark ?? (await this.rehearsal.mark("belay_unproved"));
    let wrote = false;
    try {
      wrote = await this.rehearsal
        .attempt(() => this.#run(item, statement, form))
        .catch((error: unknown) => this.#runWithOldLabels(item, form, error));
    } catch (error) {
      if (error instanceof Halt && !earlier) await this.rehearsal.release(mark);
      throw error;
    }
    if (wrote) this.#unproved = { mark, last: item };
    else if (!earlier) await this.rehearsal.release(mark);
    if (wrote && form.addsLabel) await this.#noteLabel(form.addsLabel);
  }

  /** Returns whether it has written. */
  async #run(item: Located, statement: Statement, form: Form, sql = item.text): Promise<boolean> {
    const { rehearsal, session } = this;
    const admitted = await this.#admit(item, statement, sql);
    const { kind, standalone } = admitted.classification;
    if (refuses(admitted.decision.verdict)) {
      if (kind === "write") this.#gap ??= item;
      return false;
    }
    if (standalone && this.#isInBlock) {
      this.#amend(item, { error: "it cannot run inside a transaction block" });
      return false;
    }
    if (kind === "read" && !statement.facts.some((fact) => fact.is === "flag")) {
      // Postgres's parser checks its names and types, and running it could only take time.
      const objection = await session.gate.internal.objectionTo(Buffer.from(sql));
      if (objection) throw new Halt(objection);
      return false;
    }
    if (form.isLeftOut || (standalone && kind !== "write")) return false;
    const objection = rehearsal.objectionTo(admitted);
    const { setsSequences, effects } = admitted.classification;
    // The probe has run it with a stand-in for setval, which is all that it does.
    if (setsSequences.length > 0 && effects.every(({ op }) => op === "select")) return false;
    if (objection) {
      this.#amend(item, { unchecked: `it was not rehearsed, because ${objection}` });
      if (effects.some(({ op }) => op !== "select")) this.#gap ??= item;
      return false;
    }
    await rehearsal.run(admitted, form, item.data);
    return kind === "write";
  }

  async #admit(item: Located, statement: Statement, sql: string): Promise<Admitted> {
    const admitted = await this.rehearsal.admit(statement, sql);
    if (admitted.classification.hazards.some(isUnread))
      throw new Halt(encodeReport({ severity: "ERROR", code: "55P03", message: LOCKED }));
    const { decision, classification } = admitted;
    const explanation = explanationOf(excerpt(item.text), decision, classification, this.session.gatekeeper);
    this.results.set(item, { ...unjudged(item), ...explanation });
    return admitted;
  }

  async #runWithOldLabels(item: Located, form: Form, error: unknown): Promise<boolean> {
    if (codeOf(error) !== NEW_LABEL) throw error;
    const sql = withLabels(item.text, this.#standIns);
    const note = "it uses an enum label that the rehearsal has added, which Postgres allows only after a commit";
    const isOwnFault = [...this.#blockLabels].some((label) => item.text.includes(pg.escapeLiteral(label)));
    if (isOwnFault) throw error;
    try {
      const wrote = await this.rehearsal.attempt(async () =>
        this.#run(item, await parsed(this.session, sql), form, sql),
      );
      this.#amend(item, { unchecked: `${note}, so it was rehearsed with an older label` });
      return wrote;
    } catch (again) {
      if (!(again instanceof Halt)) throw again;
      this.#amend(item, { unchecked: note });
      this.#gap ??= item;
      return false;
    }
  }

  async #noteLabel({ type, label }: NonNullable<Form["addsLabel"]>): Promise<void> {
    if (this.#isInBlock) this.#blockLabels.add(label);
    const labels = await this.session.valueOf<string[] | null>(
      `select coalesce(pg_catalog.json_agg(enumlabel order by oid), 'null') from pg_catalog.pg_enum
       where enumtypid = pg_catalog.to_regtype(${pg.escapeLiteral(type)})`,
    );
    const old = labels?.find((other) => other !== label && !this.#standIns.has(other));
    if (old !== undefined) this.#standIns.set(label, old);
  }

  /** It commits by itself and is not drilled. Built plainly it keeps writers out, so that is done only where it may matter. */
  async #concurrentIndex(item: Located, statement: Statement, index: NonNullable<Form["index"]>): Promise<void> {
    const { rehearsal, session } = this;
    await this.#endTransaction(item, "commit");
    const { decision } = await rehearsal.attempt(() => this.#admit(item, statement, item.text));
    if (refuses(decision.verdict)) return void (this.#gap ??= item);
    const all = this.scripts.flat();
    const name = index.name.toLowerCase();
    const later = all.slice(all.indexOf(item) + 1);
    if (!later.some(({ text }) => index.isUnique || (name && text.toLowerCase().includes(name)))) return;
    await rehearsal.attempt(async () => {
      const admitted = await rehearsal.admit(await parsed(session, index.plainly), index.plainly);
      if (!rehearsal.objectionTo(admitted)) await rehearsal.run(admitted, {});
    });
    await rehearsal.endTransaction("commit");
  }

  async #control(item: Located, statement: Statement): Promise<void> {
    const { session, rehearsal } = this;
    const { control } = statement;
    await this.#admit(item, statement, item.text);
    if (control && "savepoint" in control) {
      // A savepoint of the rehearsal's around it would be released with it, or would take it along.
      await session.gate
        .control(statement, () => session.send(item.text))
        .catch(async (error: unknown) => {
          if (!(error instanceof Halt)) throw error;
          await rehearsal.endTransaction("rollback");
          throw error;
        });
      return;
    }
    if (control?.kind === "begin" && this.#isInBlock) return;
    const isRollback = control?.kind === "rollback" && this.#isInBlock;
    await this.#endTransaction(item, isRollback ? "rollback" : "commit");
    this.#isInBlock = control?.kind === "begin" || (control !== undefined && "chain" in control && control.chain);
  }

  async #endTransaction(item: Located, how: "commit" | "rollback"): Promise<void> {
    const { rehearsal } = this;
    let ending = how;
    await this.#prove();
    if (how === "commit") {
      const passed = await this.#reporting(item, async () => {
        const proved = (await rehearsal.fireDeferred()) ? await rehearsal.prove() : undefined;
        if (proved && refuses(proved.decision.verdict)) this.#amend(item, { ...proved, statement: excerpt(item.text) });
        if (proved && refuses(proved.decision.verdict)) [ending, this.#gap] = ["rollback", this.#gap ?? item];
      });
      if (!passed) ending = "rollback";
    }
    await rehearsal.endTransaction(ending);
    this.#isInBlock = false;
    this.#blockLabels.clear();
    this.#knownGrounds.clear();
  }

  /** Gives the verdict that a commit would get to the last write, and takes back what would be refused. */
  async #prove(): Promise<void> {
    const { rehearsal } = this;
    if (!this.#unproved) return;
    const { mark, last } = this.#unproved;
    let isRefused = false;
    await this.#reporting(last, async () => {
      const proved = await rehearsal.prove();
      const own = this.results.get(last);
      if (proved && own) this.#amend(last, withProof(own, proved, this.#knownGrounds));
      isRefused = proved !== undefined && refuses(proved.decision.verdict);
    });
    this.#unproved = undefined;
    if (isRefused) this.#gap ??= last;
    await (isRefused ? rehearsal.rollBackTo(mark) : rehearsal.release(mark));
  }

  /** Notes an error of Postgres's against the statement. False if there was one. */
  async #reporting(item: Located, work: () => Promise<void>): Promise<boolean> {
    try {
      await work();
      return true;
    } catch (error) {
      if (!(error instanceof Halt)) throw error;
      const gap = this.#gap;
      this.#gap ??= item;
      if (isAboutLock(error)) await this.#noteLocked(item);
      else if (!gap || codeOf(error) === SYNTAX_ERROR) this.#amend(item, { error: error.message });
      else
        this.#amend(item, {
          unchecked: `it failed, perhaps only for lack of ${gap.file}:${gap.line}: ${error.message}`,
        });
      return false;
    }
  }

  async #noteLocked(item: Located): Promise<void> {
    const { session, rehearsal } = this;
    if (!this.results.has(item)) {
      const judged = await rehearsal.attempt(async () =>
        judgeText(session, await parsed(session, item.text), "locked"),
      );
      this.#amend(item, judged);
    }
    this.#amend(item, { unchecked: `it was not rehearsed, because ${LOCKED}` });
  }

  #amend(item: Located, changes: Partial<Checked>): void {
    this.results.set(item, { ...(this.results.get(item) ?? unjudged(item)), ...changes });
  }

  /** The statements that have no verdict yet, or one that a proof has yet to confirm. */
  get unfinished(): Located[] {
    const all = this.scripts.flat();
    return all.slice(this.#lastSettled ? all.indexOf(this.#lastSettled) + 1 : 0);
  }
}

/** Each in a short transaction of its own, so that no lock is kept. */
async function judgeUnrehearsed(session: ExplainSession, item: Located, why: string): Promise<Checked> {
  if (item.isCommand) return unjudged(item);
  const unchecked = `only its text was judged, since the rehearsal gave way${why}`;
  const judge = async (table: "free" | "locked"): Promise<Checked> => {
    await session.send(`begin read only; ${NEVER_WAIT}`);
    try {
      return { ...unjudged(item), ...(await judgeText(session, await parsed(session, item.text), table)), unchecked };
    } finally {
      await session.gate.internal.abandonTransaction();
    }
  };
  return judge("free").catch((error: unknown) => {
    if (!(error instanceof Halt)) throw error;
    return isAboutLock(error) ? judge("locked") : { ...unjudged(item), error: error.message };
  });
}

async function rehearse(parts: ExplainParts, scripts: Located[][]) {
  using session = await ExplainSession.open(parts);
  const check = new ScriptCheck(session, new Rehearsal(session, parts), scripts);
  await using watch = new GiveWay(parts.database.admin, session);
  try {
    await watch.start();
    await check.check();
    await session.gate.internal.abandonTransaction();
    return { check };
  } catch (error) {
    if (!(error instanceof BackendClosed) || !watch.cause) throw error;
    await watch.released();
    return { check, cause: watch.cause };
  }
}

/** What would become of each statement. Nothing is committed, recorded or held. */
export async function explainScripts(parts: ExplainParts, scripts: Located[][]): Promise<Checked[]> {
  const { check, cause } = await rehearse(parts, scripts);
  if (cause) {
    using session = await ExplainSession.open(parts);
    for (const [at, item] of check.unfinished.entries()) {
      const why = at === 0 ? `: ${cause}. ${TRY_AGAIN}` : "";
      check.results.set(item, await judgeUnrehearsed(session, item, why));
    }
  }
  return scripts.flat().map((item) => check.results.get(item) ?? unjudged(item));
}
