import { isUtf8 } from "node:buffer";
import { createHash, type Hash } from "node:crypto";
import type { Preview } from "../../../ledger/approvals/approvals.ts";
import type { Classification } from "../classify/types.ts";
import type { Parameter } from "../wire/messages.ts";

/** One statement, as the client sent it. */
export interface Sent {
  /** Its whole text. */
  sql(): string;
  parameters(): Parameter[];
  /** Its text in pieces. Given where the text or a parameter is too large to decode at once or to keep. */
  pieces?: () => Iterable<string>;
}

export const MOST_STATEMENTS_SHOWN = 100;
const LONGEST_STATEMENT_SHOWN = 20_000;
const MOST_PARAMETERS_SHOWN = 100;
const LONGEST_PARAMETER_SHOWN = 2000;
const MOST_PUT_OFF = 16;
const NO_CODE: Classification["code"] = { routines: [], stored: [] };

/** Says so when it leaves something out, since the signature covers that too. */
function shownText(sql: string, length = sql.length): string {
  if (length <= LONGEST_STATEMENT_SHOWN) return sql;
  // The copy lets go of the whole statement, which a slice would keep alive.
  const start = Buffer.from(sql.slice(0, LONGEST_STATEMENT_SHOWN)).toString();
  return `${start}… (${length - LONGEST_STATEMENT_SHOWN} more characters are not shown)`;
}

interface Text {
  length: number;
  shown: string;
  /** What the digest takes in: a short text itself, or the digest of a long one. */
  bound: string;
}

function summarize(pieces: Iterable<string>): Text {
  const hash = createHash("sha256");
  let [start, read] = ["", 0];
  let trimmed = { length: 0, hash };
  for (const whole of pieces) {
    const piece = read === 0 ? whole.trimStart() : whole;
    const words = piece.trimEnd();
    if (words) trimmed = { length: read + words.length, hash: hash.update(words).copy() };
    hash.update(piece.slice(words.length));
    if (read < LONGEST_STATEMENT_SHOWN) start += piece;
    read += piece.length;
  }
  const { length } = trimmed;
  const shown = shownText(start.slice(0, length), length);
  return { length, shown, bound: length <= LONGEST_STATEMENT_SHOWN ? shown : trimmed.hash.digest("hex") };
}

const summaries = new WeakMap<Sent, Text>();

/** Without the spaces around it. */
function textOf(sent: Sent): Text {
  const sql = sent.pieces ? undefined : sent.sql().trim();
  if (sql !== undefined && sql.length <= LONGEST_STATEMENT_SHOWN) return { length: sql.length, shown: sql, bound: sql };
  const text = summaries.get(sent) ?? summarize(sent.pieces?.() ?? [sql ?? ""]);
  summaries.set(sent, text);
  return text;
}

function shownValue({ binary, value }: Parameter): string | null {
  if (!value) return null;
  const start = value.subarray(0, LONGEST_PARAMETER_SHOWN);
  const text = isUtf8(value) && !(binary && value.includes(0)) ? start.toString() : `\\x${start.toString("hex")}`;
  return start.length < value.length ? `${text}… (${value.length} bytes)` : text;
}

/** The writes of one transaction: a digest of them whole, and as much of them as a person can read. */
export class Transcript {
  length = 0;
  #hash: Hash | undefined;
  #copied: Hash | undefined;
  #shown: Preview["statements"] = [];
  readonly #putOff: Sent[] = [];

  get digest(): string {
    this.#catchUp();
    return this.#running().copy().digest("hex");
  }

  get shown(): Preview["statements"] {
    this.#catchUp();
    const unlisted = this.length - this.#shown.length;
    return unlisted > 0 ? [...this.#shown, { text: `-- and ${unlisted} more`, parameters: [] }] : this.#shown;
  }

  add(sent: Sent, code: Classification["code"]): void {
    this.#catchUp();
    this.#bind(sent, code);
    this.length++;
  }

  /** For a short statement that runs no stored code. Few transactions are ever asked for their digest. */
  addLater(sent: Sent): void {
    if (this.#copied || sent.pieces) return this.add(sent, NO_CODE);
    this.length++;
    if (this.#putOff.push(sent) === MOST_PUT_OFF) this.#catchUp();
  }

  #catchUp(): void {
    for (const sent of this.#putOff.splice(0)) this.#bind(sent, NO_CODE);
  }

  #bind(sent: Sent, { routines, stored }: Classification["code"]): void {
    const [text, parameters] = [textOf(sent), sent.parameters()];
    const shapes = parameters.map(({ type, binary, value }) => [type, binary, value?.length]);
    const hash = this.#running()
      .update(JSON.stringify([text.length, shapes, this.#copied?.digest("hex"), routines.toSorted(), stored]))
      .update(text.bound);
    for (const { value } of parameters) if (value) hash.update(value);
    this.#copied = undefined;
    if (this.#shown.length >= MOST_STATEMENTS_SHOWN) return;
    const shown = parameters.slice(0, MOST_PARAMETERS_SHOWN).map(shownValue);
    if (shown.length < parameters.length) shown.push(`… and ${parameters.length - shown.length} more`);
    this.#shown.push({
      text: text.shown,
      parameters: shown,
      ...(stored.length > 0 && { runs: stored.map((source) => shownText(source)) }),
    });
  }

  /** Belongs to the statement that is running. How the client cuts it into messages makes no difference. */
  addCopyData(bytes: Buffer): void {
    this.#catchUp();
    (this.#copied ??= createHash("sha256")).update(bytes);
  }

  /** All but the first `kept` writes are taken back. They stay bound, since they ran. */
  rollBackTo(kept: number): void {
    this.#catchUp();
    this.#running().update(JSON.stringify({ kept }));
    this.#shown = this.#shown.map((statement, index) =>
      index < kept ? statement : { ...statement, rolledBack: true },
    );
  }

  /** As it would be after a statement that has not run. */
  followedBy(sent: Sent, code: Classification["code"]): Transcript {
    this.#catchUp();
    const longer = new Transcript();
    longer.length = this.length;
    longer.#hash = this.#hash?.copy();
    longer.#shown = [...this.#shown];
    longer.add(sent, code);
    return longer;
  }

  #running(): Hash {
    return (this.#hash ??= createHash("sha256"));
  }
}
