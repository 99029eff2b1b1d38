import { isAscii } from "node:buffer";
import { roleOf } from "../../base/connect.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Admitted } from "./admitted.ts";
import { Classifier } from "./classify/classify.ts";
import { encodeText } from "./classify/encoding.ts";
import { parseQuery, type Statement } from "./classify/parse.ts";
import type { Scratch } from "./classify/scratch.ts";
import { shapeOf } from "./classify/shape.ts";
import type { Dialect } from "./classify/types.ts";
import type { Hazard } from "../../oracle/effect.ts";
import { type Familiar, familiarAs } from "./familiar.ts";
import type { Interjector } from "./interjector.ts";
import type { Link } from "./link.ts";
import { type Outlook, outlookOf } from "./outlook.ts";

/** How long another user's change to the catalog can go unnoticed. The witness and the seal cover that time. */
const TRUST_MS = 1000;
const MOST_REMEMBERED = 2000;
const LONGEST_REMEMBERED = 16 * 1024;

/** Whether the connection's settings decide what these bytes mean. */
export const dependsOnDialect = (text: Buffer): boolean => text.includes("\\") || !isAscii(text);

/** A key that is no shape starts with a zero byte. */
export const shapeIn = (key: string | undefined): string | undefined => (key?.startsWith("\0") ? undefined : key);

/** Says what statements mean on one connection, and remembers it for as long as that is safe. */
export class Interpreter {
  readonly #classifier: Classifier;
  #classified = new WeakMap<Statement["facts"], Outlook>();
  readonly #familiar = new Map<string, Familiar>();
  #trustedUntil = 0;
  #policy: object | undefined;

  constructor(
    private readonly link: Link,
    private readonly interjector: Interjector,
    { backend, admin }: ProtectedDatabase,
    scratch?: Scratch,
  ) {
    this.#classifier = new Classifier(
      (request) => interjector.call("describe", request),
      scratch,
      [backend, admin.backend].map(roleOf),
    );
  }

  /** Called before each batch, so that one statement is not looked up again between its Parse and its Execute. */
  refresh(policy: object): void {
    if (policy === this.#policy && Date.now() < this.#trustedUntil) return;
    this.forget();
    this.#policy = policy;
  }

  forget(): void {
    this.#classifier.forget();
    this.#classified = new WeakMap();
    this.#familiar.clear();
    this.#trustedUntil = Date.now() + TRUST_MS;
  }

  /** The key under which a query is remembered as familiar. */
  keyOf(text: Buffer): string | undefined {
    if (text.length > LONGEST_REMEMBERED) return undefined;
    return shapeOf(text) ?? `\0${JSON.stringify(this.link.dialect)}${text.toString("latin1")}`;
  }

  recall(key: string | undefined): Familiar | undefined {
    return key === undefined ? undefined : this.#familiar.get(key);
  }

  /** Before the statement runs, since that may be a reason to forget. */
  remember(key: string | undefined, admitted: Admitted): void {
    if (key === undefined || this.#familiar.size >= MOST_REMEMBERED) return;
    const familiar = familiarAs(admitted, shapeIn(key) !== undefined);
    if (familiar) this.#familiar.set(key, familiar);
  }

  async classify(statement: Statement): Promise<Outlook> {
    const classification =
      this.#classified.get(statement.facts) ?? outlookOf(statement, await this.#classifier.classify(statement));
    this.#classified.set(statement.facts, classification);
    return classification;
  }

  classifyTriggers(functions: number[]): Promise<Hazard[]> {
    return this.#classifier.classifyTriggers(functions);
  }

  /** The statement that a message without SQL stands for. Undefined when the server has no such thing either. */
  async sourceOf(what: { function: number } | { statement: string }): Promise<Statement | undefined> {
    const source = await this.interjector.call<string | null>("source-of", what);
    const { dialect } = this.link;
    return source === null ? undefined : (await parseQuery(encodeText(source, dialect), dialect)).statements[0];
  }

  currentDialect(): Promise<Dialect> {
    return this.interjector.call("dialect");
  }
}
