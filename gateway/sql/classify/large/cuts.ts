/** Finds what can be left out of a large query without changing any of its facts. */
import { setImmediate } from "node:timers/promises";
import { dependsOnArguments } from "../reach/builtins.ts";
import type { Dialect } from "../types.ts";
import { Outline } from "./outline.ts";
import { type TokenKind, Tokens } from "./tokens.ts";

export interface Cut {
  start: number;
  end: number;
  /** What stands in its place. */
  filler: string;
  /** It changes a condition whose truth the classifier works out. */
  inCondition?: boolean;
}

/** What is open at one depth of brackets. */
interface Level {
  /** Within the arguments of a function that takes code or names. */
  keepsAll: boolean;
  inCondition: boolean;
  hasLiteral: boolean;
  /** The operand so far has a literal, so an IN after it may be true by its list's values. */
  operandHasLiteral: boolean;
  /** An AND or OR after a CASE may lie within the operand. */
  sawCase: boolean;
  /** Set in a list of rows or values, where one that is like an earlier one adds no fact. */
  list?: { items: number; seen: Set<string>; isValues: boolean; mayLose: boolean };
  /** What has come since the last comma. */
  item: "nothing" | "minus" | "literal" | "more";
  itemStart: number;
  outlineStart: number;
}

const LONG_GAP = 256;
const LONG_STRING = 4096;
/** An escape takes up to ten bytes, so a string that is shorter than this cannot equal a long one. */
const SIZEABLE_STRING = 400;
const FILLER = ".".repeat(SIZEABLE_STRING);
const ITEMS_KEPT = 100;
const LONGEST_NAME = 65;
/** The size of the stack of Postgres's parser. */
const DEEPEST = 10_000;
/** Nested items are remembered once for each list around them, so that memory counts as syntax too. */
const SYNTAX_OF_REMEMBERED_BYTE = 1 / 16;
const BYTES_BETWEEN_PAUSES = 256 * 1024;

/** In any other statement a string may be code, as in DO, or a name. */
const TAKES_VALUES = /^(select|insert|update|delete|merge|with|values|call|execute|explain)$/;
const LITERAL_WORDS = new Set(["null", "true", "false", "default"]);
const CHANGES_ROWS = new Set(["update", "delete", "merge"]);
const OPENS_CONDITION = new Set(["where", "on", "when"]);
/** In a query, the same item may be a column in one place and a table in another. */
const OPENS_QUERY = new Set(["select", "with", "values", "table"]);
/** `@ -` is two operators, and `@-` is a third. */
const OPERATOR_BYTES = new Set(Buffer.from("+-*/<>=~!@#%^&|`?:"));

const [OPEN, CLOSE, OPEN_SQUARE, CLOSE_SQUARE, COMMA, SEMICOLON, MINUS, DOT, DOUBLE_QUOTE] = Buffer.from('()[],;-."');

const newLevel = (keepsAll: boolean, inCondition: boolean, itemStart: number, outlineStart: number): Level => ({
  keepsAll,
  inCondition,
  hasLiteral: false,
  operandHasLiteral: false,
  sawCase: false,
  list: undefined,
  item: "nothing",
  itemStart,
  outlineStart,
});

const newStatement = (start: number) => ({
  start,
  hasBegun: false,
  /** Any string from here on may be code or a name. */
  keepsAll: false,
  changesRows: false,
  largeInConditions: 0,
});

const listOf = (isValues: boolean, mayLose: boolean): Level["list"] => ({
  items: 0,
  seen: new Set(),
  isValues,
  mayLose,
});

class Cutter {
  readonly cuts: Cut[] = [];
  readonly outline = new Outline();
  #syntaxBesideOutline = 0;
  readonly tokens: Tokens;
  #outer: Level[] = [];
  #level = newLevel(false, false, 0, 0);
  /** The last token, if it was a word or a name. */
  #word = "";
  /** After a dot, a keyword is a name. */
  #followsDot = false;
  #statement = newStatement(0);

  constructor(
    private readonly bytes: Buffer,
    dialect: Dialect,
  ) {
    this.tokens = new Tokens(bytes, dialect);
  }

  get syntax(): number {
    return this.outline.length + this.#syntaxBesideOutline;
  }

  get #keepsAll(): boolean {
    return this.#statement.keepsAll || this.#level.keepsAll;
  }

  step(): void {
    const kind = this.tokens.next();
    const { start, end } = this.tokens;
    if (kind === "gap") return this.#gap(start, end);
    const before = this.#word;
    this.#word = "";
    if (kind === "other") this.#punctuation(this.bytes[start] ?? 0, before);
    else if (kind === "string" || kind === "number" || kind === "parameter") this.#literal(kind);
    else this.#name(kind);
    this.#followsDot = this.bytes[start] === DOT;
  }

  #gap(start: number, end: number): void {
    if (OPERATOR_BYTES.has(this.bytes[start - 1] ?? 0)) this.outline.addMark("gap");
    if (end - start > LONG_GAP) this.cuts.push({ start, end, filler: " " });
  }

  #name(kind: TokenKind): void {
    const { start, end } = this.tokens;
    const level = this.#level;
    const text = this.bytes.toString("latin1", start, Math.min(end, start + LONGEST_NAME));
    const word = (this.#word = kind === "word" ? text.toLowerCase() : text);
    this.outline.addText(this.bytes, start, end);
    const isLiteral = LITERAL_WORDS.has(word);
    level.item = isLiteral && level.item === "nothing" ? "literal" : "more";
    if (isLiteral) this.#noteLiteral();
    if (level.list?.isValues || OPENS_QUERY.has(word)) level.list = undefined;
    if (isLiteral) return;

    const statement = this.#statement;
    // Escapes can spell any function's name, and sessions are told apart by their database's.
    const hidesName = (kind === "name" && this.bytes[start] !== DOUBLE_QUOTE) || word.includes("pg_terminate_backend");
    statement.keepsAll ||= hidesName || (!statement.hasBegun && !TAKES_VALUES.test(word));
    statement.hasBegun = true;
    if (this.#followsDot) return;
    statement.changesRows ||= CHANGES_ROWS.has(word);
    level.inCondition ||= statement.changesRows && OPENS_CONDITION.has(word);
    level.sawCase ||= word === "case";
    if (word === "where" || (!level.sawCase && (word === "and" || word === "or"))) level.operandHasLiteral = false;
    if (word === "values") {
      level.list = listOf(true, true);
      this.#beginItem();
    }
  }

  #noteLiteral(): void {
    this.#level.hasLiteral = this.#level.operandHasLiteral = true;
  }

  #literal(kind: "string" | "number" | "parameter"): void {
    const { start, end } = this.tokens;
    const level = this.#level;
    this.#noteLiteral();
    level.item = level.item === "nothing" || (level.item === "minus" && kind === "number") ? "literal" : "more";
    if (this.#keepsAll) return this.outline.addText(this.bytes, start, end);
    this.outline.addMark(kind);
    if (kind === "string" && end - start >= SIZEABLE_STRING) this.#shorten();
  }

  #shorten(): void {
    const { contentStart, contentEnd: end, isContinued, hasEscapes } = this.tokens;
    const { inCondition } = this.#level;
    if (inCondition) this.#noteLargeInCondition();
    if (end - contentStart < LONG_STRING || !this.#mayCut()) return;
    const opening = this.bytes.toString("latin1", contentStart, contentStart + 16);
    const head = /^[ !#%&(-[\]-~]*/.exec(opening)?.[0] ?? "";
    // A condition can be true by how a string begins, or by its being all percent signs.
    const showsItself =
      /[^ %]./.test(head) || /^[\x80-\xff]/.test(opening) || opening.startsWith(hasEscapes ? "\\\\" : "\\");
    if (inCondition && (isContinued || !showsItself)) return;
    this.cuts.push({ start: contentStart + head.length, end, filler: FILLER, inCondition });
  }

  /** Two large things in a statement's conditions may be compared with each other, so both have to stay whole. */
  #noteLargeInCondition(): void {
    const statement = this.#statement;
    if (++statement.largeInConditions !== 2) return;
    const own = this.cuts.splice(this.cuts.findLastIndex(({ start }) => start < statement.start) + 1);
    for (const cut of own) {
      if (!cut.inCondition) this.cuts.push(cut);
      else if (cut.filler !== FILLER) this.#syntaxBesideOutline += cut.end - cut.start;
    }
  }

  #mayCut(): boolean {
    return !this.#keepsAll && (!this.#level.inCondition || this.#statement.largeInConditions < 2);
  }

  #punctuation(byte: number, before: string): void {
    const level = this.#level;
    const closes = byte === CLOSE || byte === CLOSE_SQUARE;
    if ((closes || byte === COMMA) && level.item === "literal" && !this.#keepsAll) {
      this.outline.length = level.outlineStart;
      this.outline.addMark("literal");
    }
    this.outline.addByte(byte);
    level.item = byte === MINUS && level.item === "nothing" ? "minus" : "more";
    if (byte === COMMA) this.#endItem();
    else if (byte === OPEN || byte === OPEN_SQUARE) this.#open(byte, before);
    else if (closes) {
      this.#level = this.#outer.pop() ?? level;
      if (level.hasLiteral) this.#noteLiteral();
    } else if (byte === SEMICOLON) {
      const { end } = this.tokens;
      this.#outer = [];
      this.#level = newLevel(false, false, end, this.outline.length);
      this.#statement = newStatement(end);
    }
  }

  #open(bracket: number, before: string): void {
    const outer = this.#level;
    const routine = before.replaceAll('"', "");
    // The precision of a `float` chooses between two types.
    const readsArguments = routine !== "" && (/^(dblink|float$)/.test(routine) || dependsOnArguments(routine));
    if (this.#outer.push(outer) > DEEPEST) throw new Error("it is nested too deeply");
    this.#level = newLevel(outer.keepsAll || readsArguments, outer.inCondition, this.tokens.end, this.outline.length);
    if (bracket === OPEN_SQUARE) this.#level.list = listOf(false, true);
    else if (before === "in") this.#level.list = listOf(false, !(outer.inCondition && outer.operandHasLiteral));
  }

  #endItem(): void {
    const { list, inCondition, itemStart, outlineStart } = this.#level;
    if (list && ++list.items === ITEMS_KEPT - 1 && inCondition) this.#noteLargeInCondition();
    if (list?.mayLose && list.items > ITEMS_KEPT && this.#mayCut()) {
      const outline = this.outline.from(outlineStart);
      if (list.seen.has(outline)) {
        this.outline.length = outlineStart;
        this.#drop(itemStart, inCondition);
      } else {
        list.seen.add(outline);
        this.#syntaxBesideOutline += SYNTAX_OF_REMEMBERED_BYTE * outline.length;
      }
    }
    this.#beginItem();
  }

  #beginItem(): void {
    this.#level.item = "nothing";
    this.#level.itemStart = this.tokens.end;
    this.#level.outlineStart = this.outline.length;
  }

  #drop(start: number, inCondition: boolean): void {
    const { cuts, tokens } = this;
    while ((cuts.at(-1)?.start ?? -1) >= start) cuts.pop();
    const last = cuts.at(-1);
    if (last?.end === start) last.end = tokens.end;
    else cuts.push({ start, end: tokens.end, filler: " ", inCondition });
  }
}

/**
 * The cuts, in order, and the bytes of syntax that they leave. Undefined once those are more than `mostSyntax`.
 * Other connections get their turn while it works. Rejects for brackets that are too deep to parse.
 */
export async function findCuts(
  bytes: Buffer,
  dialect: Dialect,
  mostSyntax: number,
): Promise<{ cuts: Cut[]; syntax: number } | undefined> {
  const cutter = new Cutter(bytes, dialect);
  const { cuts, tokens } = cutter;
  for (let pause = BYTES_BETWEEN_PAUSES; tokens.end < bytes.length;) {
    cutter.step();
    if (cutter.syntax > mostSyntax) return undefined;
    if (tokens.end < pause) continue;
    await setImmediate();
    pause = tokens.end + BYTES_BETWEEN_PAUSES;
  }
  return { cuts, syntax: cutter.syntax };
}
