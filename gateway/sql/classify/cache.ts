import { isAscii } from "node:buffer";
import { LRUCache } from "lru-cache";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { Admitted } from "../commit/admitted.ts";
import type { Basis } from "./catalog.ts";
import { Classifier } from "./classify.ts";
import { encodeText } from "./encoding.ts";
import { parseQuery, type Statement } from "./parse.ts";
import type { Scratch } from "./scratch.ts";
import { shapeOf } from "./shape.ts";
import { OPEN_TO_ALL } from "./reach/builtins.ts";
import { probe } from "./probe.ts";
import type { Dialect, ProbeRequest } from "./types.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import { type CachedVerdict, cachedVerdictOf } from "./cached-verdict.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import { type StatementPlan, planOf } from "./statement-plan.ts";

/** So long, a verdict needs no guard. The witness and the seal cover a change to the catalog within that time. */
const TRUST_MS = 1000;
const MOST_REMEMBERED = 2000;
const MOST_DOUBTED = 200;
const LONGEST_REMEMBERED = 16 * 1024;

/** Whether the connection's settings decide what these bytes mean. */
export const dependsOnDialect = (text: Buffer): boolean => text.includes("\\") || !isAscii(text);

/** A key that is no shape starts with a zero byte. */
export const shapeIn = (key: string | undefined): string | undefined => (key?.startsWith("\0") ? undefined : key);

/** A verdict that holds if a guard finds its basis unchanged. */
export interface Doubted {
  verdict: CachedVerdict;
  basis: Basis;
  /** It rests on a routine's body, so that it needs a guard each time. */
  isFleeting: boolean;
}

/** Says what statements mean on one connection, and remembers it for as long as that is safe. */
export class ClassificationCache {
  readonly #classifier: Classifier;
  #classified = new WeakMap<Statement["facts"], { plan: StatementPlan; basis: Basis }>();
  readonly #cached = new Map<string, CachedVerdict>();
  readonly #doubted = new LRUCache<string, Doubted>({ max: MOST_DOUBTED });
  #trustedUntil = 0;
  #policy: object | undefined;

  constructor(
    private readonly connection: BackendConnection,
    private readonly internal: InternalQueries,
    { ownRoles }: ProtectedDatabase,
    private readonly scratch?: Scratch,
  ) {
    this.#classifier = new Classifier((request) => internal.call("describe", request), scratch, ownRoles);
  }

  /** Called before each batch, so that one statement is not looked up again between its Parse and its Execute. */
  refresh(policy: object): void {
    if (policy !== this.#policy) this.forget();
    else if (Date.now() >= this.#trustedUntil) this.doubt();
    this.#policy = policy;
  }

  forget(): void {
    this.doubt();
    if (this.#doubted.size > 0) this.#doubted.clear();
  }

  /** From here on, a verdict needs a guard again. */
  doubt(): void {
    this.#classifier.forget();
    this.#classified = new WeakMap();
    this.#cached.clear();
    this.#trustedUntil = Date.now() + TRUST_MS;
  }

  /** The key under which a query's verdict is cached. */
  keyOf(text: Buffer): string | undefined {
    if (text.length > LONGEST_REMEMBERED) return undefined;
    return shapeOf(text) ?? `\0${JSON.stringify(this.connection.dialect)}${text.toString("latin1")}`;
  }

  recall(key: string | undefined): CachedVerdict | undefined {
    return key === undefined ? undefined : this.#cached.get(key);
  }

  recallDoubted(key: string | undefined): Doubted | undefined {
    return key === undefined ? undefined : this.#doubted.get(key);
  }

  /** Once its guard has been sent. */
  trust(key: string | undefined, { verdict }: Doubted): void {
    if (key !== undefined) this.#cached.set(key, verdict);
  }

  /** Once the statement behind that guard has been sent. */
  spend(key: string | undefined, { isFleeting }: Doubted): void {
    if (key !== undefined && isFleeting) this.#cached.delete(key);
  }

  /** Before the statement runs, since that may be a reason to forget. */
  remember(key: string | undefined, admitted: Admitted): void {
    if (key === undefined) return;
    const verdict = cachedVerdictOf(admitted, shapeIn(key) !== undefined);
    if (!verdict) return;
    const isFleeting = admitted.classification.uncacheable;
    if (!isFleeting && this.#cached.size < MOST_REMEMBERED) this.#cached.set(key, verdict);
    const basis = this.#classified.get(admitted.statement.facts)?.basis;
    // BEGIN and COMMIT need no look-up, and a scratch database has no guard.
    if (basis && basis.questions.length > 0 && this.scratch?.isInProtected !== false)
      this.#doubted.set(key, { verdict, basis, isFleeting });
  }

  async classify(statement: Statement): Promise<StatementPlan> {
    const known = this.#classified.get(statement.facts);
    // Whose a database is may have changed since the statement was parsed.
    if (known && !this.scratch?.dependsOnOwnership(statement.facts)) return known.plan;
    const plan = planOf(statement, await this.#classifier.classify(statement, "planned"));
    this.#classified.set(statement.facts, { plan, basis: this.#classifier.basis });
    return plan;
  }

  /** Runs the statement and rolls it back, and classifies it again with what that showed. `sql` has no parameters. */
  async probe(statement: Statement, sql: string, request: ProbeRequest): Promise<StatementPlan> {
    if (request.observes && OPEN_TO_ALL.test(sql)) return planOf(statement, await this.#classifier.classify(statement));
    const { probing, facts, probed } = await probe(this.internal, sql, request);
    const { probe: stillAsked, ...classification } = await this.#classifier.classify(statement, probing, facts);
    const plan = planOf(statement, classification);
    return stillAsked ? { ...plan, uncacheable: true, opensSubtransactions: true, probed } : plan;
  }

  classifyTriggers(functions: number[]): Promise<Hazard[]> {
    return this.#classifier.classifyTriggers(functions);
  }

  /** The statement that a message without SQL stands for. Undefined when the server has no such thing either. */
  async sourceOf(what: { function: number } | { statement: string }): Promise<Statement | undefined> {
    const source = await this.internal.call<string | null>("source-of", what);
    const { dialect } = this.connection;
    const [statement] = source === null ? [] : (await parseQuery(encodeText(source, dialect), dialect)).statements;
    // Its text has none of the message's arguments.
    return statement && { ...statement, facts: [...statement.facts], nests: false };
  }

  currentDialect(): Promise<Dialect> {
    return this.internal.call("dialect");
  }
}
