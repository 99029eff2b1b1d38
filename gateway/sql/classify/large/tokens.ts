import { isLeadByteIn } from "../encoding.ts";
import type { Dialect } from "../types.ts";

/** `gap` is white space and comments. `broken` is a quote or comment that never closes. `other` is one byte. */
export type TokenKind = "gap" | "word" | "name" | "string" | "number" | "parameter" | "other" | "broken";

const bytesLike = (pattern: RegExp): Uint8Array =>
  Uint8Array.from({ length: 256 }, (_, byte) => Number(pattern.test(String.fromCharCode(byte))));
const SPACE = bytesLike(/[ \t\n\r\f\v]/);
const IN_LINE = bytesLike(/[^\n\r]/);
const DIGIT = bytesLike(/\d/);
const STARTS_WORD = bytesLike(/[A-Za-z_\x80-\xff]/);
const IN_TAG = bytesLike(/[\w\x80-\xff]/);
const IN_WORD = bytesLike(/[\w$\x80-\xff]/);

const [QUOTE = 0, DOUBLE_QUOTE = 0, DOLLAR, BACKSLASH, DASH, PLUS, SLASH, STAR, DOT, AMPERSAND] =
  Buffer.from(`'"$\\-+/*.&`);
const [B, E, U, X] = Buffer.from("beux");
const LOWER_CASE = 0x20;

/** Steps through a query in the client's encoding, as Postgres's scanner would, without decoding or copying any of it. */
export class Tokens {
  start = 0;
  end = 0;
  /** What lies between the outermost quotes of a string. */
  contentStart = 0;
  contentEnd = 0;
  /** The string is several, with line breaks between them. */
  isContinued = false;
  /** A backslash in the string begins an escape. */
  hasEscapes = false;
  readonly #leads: Uint8Array;

  constructor(
    private readonly bytes: Buffer,
    private readonly dialect: Dialect,
  ) {
    this.#leads = Uint8Array.from({ length: 256 }, (_, byte) => Number(isLeadByteIn(dialect, byte)));
  }

  next(): TokenKind {
    const kind = this.#read((this.start = this.end));
    if (this.end <= this.bytes.length) return kind;
    this.end = this.bytes.length;
    return "broken";
  }

  #read(at: number): TokenKind {
    const byte = this.#at(at);
    if (DIGIT[byte]) return this.#number(at);
    if (STARTS_WORD[byte]) return this.#word(at);
    if (byte === QUOTE) return this.#string(at, !this.dialect.standardConformingStrings);
    if (byte === DOUBLE_QUOTE) return this.#name(at);
    if (byte === DOLLAR) return this.#dollar(at);
    this.end = this.#endOfGap(at, true);
    if (this.end > at) return "gap";
    this.end = at + 1;
    return "other";
  }

  #at(at: number): number {
    return this.bytes[at] ?? 0;
  }

  #endOfRun(from: number, members: Uint8Array): number {
    const { bytes } = this;
    let at = from;
    for (let byte; (byte = bytes[at]) !== undefined && members[byte];) at += 1 + (this.#leads[byte] ?? 0);
    return at;
  }

  #number(from: number): TokenKind {
    let at = this.#endOfRun(from, DIGIT);
    if (this.#at(at) === DOT) at = this.#endOfRun(at + 1, DIGIT);
    if ((this.#at(at) | LOWER_CASE) === E) {
      const digits = at + (this.#at(at + 1) === DASH || this.#at(at + 1) === PLUS ? 2 : 1);
      if (DIGIT[this.#at(digits)]) at = this.#endOfRun(digits, DIGIT);
    }
    this.end = at;
    return "number";
  }

  #word(at: number): TokenKind {
    const [first, second] = [this.#at(at) | LOWER_CASE, this.#at(at + 1)];
    if (second === QUOTE && (first === E || first === B || first === X)) return this.#string(at + 1, first === E);
    if (first === U && second === AMPERSAND && this.#at(at + 2) === QUOTE) return this.#string(at + 2, false);
    if (first === U && second === AMPERSAND && this.#at(at + 2) === DOUBLE_QUOTE) return this.#name(at + 2);
    this.end = this.#endOfRun(at, IN_WORD);
    return "word";
  }

  #name(quote: number): TokenKind {
    let at = quote;
    do at = this.bytes.indexOf(DOUBLE_QUOTE, at + 1) + 1 || Infinity;
    while (this.#at(at) === DOUBLE_QUOTE);
    this.end = at;
    return "name";
  }

  #string(quote: number, backslashes: boolean): TokenKind {
    const { bytes } = this;
    this.contentStart = quote + 1;
    this.isContinued = false;
    this.hasEscapes = backslashes || bytes[quote - 1] === AMPERSAND;
    this.end = Infinity;
    for (let at = quote + 1; at < bytes.length; at++) {
      if (backslashes && bytes[at] === BACKSLASH) at += 1 + (this.#leads[this.#at(at + 1)] ?? 0);
      else if (bytes[at] !== QUOTE) at += this.#leads[this.#at(at)] ?? 0;
      else if (bytes[at + 1] === QUOTE) at++;
      else {
        const next = this.#endOfGap(at + 1, false);
        if (bytes[next] !== QUOTE || !bytes.subarray(at, next).some((byte) => !IN_LINE[byte])) {
          this.contentEnd = at;
          this.end = at + 1;
          break;
        }
        this.isContinued = true;
        at = next;
      }
    }
    return "string";
  }

  #dollar(at: number): TokenKind {
    if (DIGIT[this.#at(at + 1)]) {
      this.end = this.#endOfRun(at + 1, DIGIT);
      return "parameter";
    }
    const second = this.#endOfRun(at + 1, IN_TAG);
    this.end = at + 1;
    if (this.#at(second) !== DOLLAR) return "other";
    const tag = this.bytes.subarray(at, second + 1);
    this.contentStart = second + 1;
    this.contentEnd = this.bytes.indexOf(tag, this.contentStart);
    this.isContinued = this.hasEscapes = false;
    this.end = this.contentEnd < 0 ? Infinity : this.contentEnd + tag.length;
    return "string";
  }

  #endOfGap(from: number, blockComments: boolean): number {
    for (let at = from; ;) {
      const byte = this.#at(at);
      if (SPACE[byte]) at++;
      else if (byte === DASH && this.#at(at + 1) === DASH) at = this.#endOfRun(at, IN_LINE);
      else if (blockComments && byte === SLASH && this.#at(at + 1) === STAR) at = this.#endOfComment(at + 2);
      else return at;
    }
  }

  #endOfComment(from: number): number {
    const { bytes } = this;
    for (let at = from, depth = 1; at < bytes.length; at++) {
      if (bytes[at] === SLASH && bytes[at + 1] === STAR) depth++;
      else if (bytes[at] === STAR && bytes[at + 1] === SLASH) depth--;
      else continue;
      at++;
      if (depth === 0) return at + 1;
    }
    return Infinity;
  }
}
