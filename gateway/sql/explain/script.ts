/** Cuts a script into statements as psql does, so that one which does not parse leaves the others readable. */
import { quotedParts } from "../../../base/sql-lexer.ts";

export interface ScriptItem {
  /** Of its first word. */
  line: number;
  /** A statement without its semicolon, or one of psql's backslash commands. */
  text: string;
  isCommand?: true;
  /** The rows that follow a COPY FROM STDIN. */
  data?: string;
}

interface Token {
  text: string;
  start: number;
  end: number;
}

const READS_ROWS = /^\\?copy .*\bfrom stdin\b/;
const DEFINES_ROUTINE = /^create (or replace )?(function|procedure)\b/;
/** These end the statement before them, and send it. */
const SENDS = /^\\(g|gx|gset|gexec|gdesc|crosstabview|watch)\b/;

/** Words and punctuation. A string or a quoted name is one token with no text, and a comment is none. */
function* tokensOf(script: string, from: number): Generator<Token> {
  let at = from;
  function* upTo(end: number): Generator<Token> {
    for (const { 0: text, index } of script.slice(at, end).matchAll(/[\w$\u0080-\uffff]+|\S/g))
      yield { text: text.toLowerCase(), start: at + index, end: at + index + text.length };
  }
  for (const { kind, start, end } of quotedParts(script, true, from)) {
    yield* upTo(start);
    // Postgres objects to a comment that is never closed, so it must not swallow the rest unnoticed.
    const isOpen = end === script.length && script.startsWith("/*", start) && !script.endsWith("*/");
    if (kind !== "comment" || isOpen) yield { text: "", start, end };
    at = end;
  }
  yield* upTo(script.length);
}

class Splitter {
  readonly items: ScriptItem[] = [];
  #counted = { at: 0, line: 1 };
  #open: { start: number; end: number; outline: string; parentheses: number; blocks: number } | undefined;

  constructor(private readonly script: string) {
    for (let at: number | undefined = 0; at !== undefined;) at = this.#read(at);
    this.#close();
  }

  /** Returns where to go on, after text that is not SQL. */
  #read(from: number): number | undefined {
    for (const token of tokensOf(this.script, from)) {
      if (token.text === "\\") return this.#command(token.start);
      if (token.text !== ";" || this.#open?.parentheses || this.#open?.blocks) this.#add(token);
      else if (READS_ROWS.test(this.#close())) return this.#takeRows(token.end);
    }
    return undefined;
  }

  #add({ text, start, end }: Token): void {
    const open = (this.#open ??= { start, end, outline: "", parentheses: 0, blocks: 0 });
    open.end = end;
    if (text === "(") open.parentheses++;
    else if (text === ")") open.parentheses = Math.max(0, open.parentheses - 1);
    else if (open.parentheses === 0) {
      if (open.outline.length < 200) open.outline += `${text} `;
      // The statements of a BEGIN ATOMIC body end with semicolons of their own.
      if (!/^(begin|case|end)$/.test(text) || !DEFINES_ROUTINE.test(open.outline)) return;
      if (text === "begin") open.blocks++;
      else if (open.blocks > 0) open.blocks += text === "case" ? 1 : -1;
    }
  }

  /** Returns the statement's words outside parentheses. */
  #close(): string {
    const open = this.#open;
    this.#open = undefined;
    if (open) this.items.push({ line: this.#lineOf(open.start), text: this.script.slice(open.start, open.end) });
    return open?.outline ?? "";
  }

  #command(start: number): number {
    if (this.script[start + 1] === ";") return start + 1;
    const end = this.#endOfLine(start);
    const text = this.script.slice(start, end).trimEnd();
    // A command in the middle of a statement leaves that open in psql, which no script relies on.
    this.#close();
    if (!SENDS.test(text) || text.startsWith("\\gexec"))
      this.items.push({ line: this.#lineOf(start), text, isCommand: true });
    return READS_ROWS.test(text.toLowerCase()) ? this.#takeRows(end) : end;
  }

  #takeRows(from: number): number {
    const start = this.#endOfLine(from) + 1;
    const mark = /^\\\.$/gm;
    mark.lastIndex = start;
    const end = mark.exec(this.script)?.index ?? this.script.length;
    const copy = this.items.at(-1);
    if (copy) copy.data = this.script.slice(start, end);
    return Math.min(end + 2, this.script.length);
  }

  #endOfLine(from: number): number {
    const end = this.script.indexOf("\n", from);
    return end < 0 ? this.script.length : end;
  }

  #lineOf(at: number): number {
    const line = this.#counted.line + this.script.slice(this.#counted.at, at).split("\n").length - 1;
    this.#counted = { at, line };
    return line;
  }
}

export const splitScript = (script: string): ScriptItem[] => new Splitter(script.replaceAll(/\r\n?/g, "\n")).items;
