export interface Quoted {
  kind: "comment" | "name" | "string" | "prefixed-string" | "dollar-string";
  start: number;
  end: number;
}

const WORD_START = String.raw`A-Za-z_\u0080-\uffff`;
/** Words are matched so that the `$` or the last `e` of a name is not taken to open a string. */
const OPENING = String.raw`--|/\*|"|(?:[eEbBxX]|[uU]&)?'|\$(?:[${WORD_START}][${WORD_START}\d]*)?\$|[${WORD_START}][${WORD_START}\d$]*`;
/** Two strings with a line break between them are one, and the second keeps the rules of the first. */
const CONTINUATION = /(?:[ \t\f\v]|--[^\n\r]*(?=[\n\r]))*[\n\r](?:[ \t\f\v\n\r]|--[^\n\r]*[\n\r])*'/y;

function after(text: string, pattern: RegExp, from: number): number | undefined {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

function endOfString(text: string, from: number, backslashes: boolean): number {
  const special = backslashes ? /['\\]/g : /'/g;
  for (let at = after(text, special, from); at !== undefined;) {
    const resume = text[at - 1] === "\\" || text[at] === "'" ? at + 1 : after(text, CONTINUATION, at);
    if (resume === undefined) return at;
    at = after(text, special, resume);
  }
  return text.length;
}

function endOfComment(text: string, from: number): number {
  const mark = /\/\*|\*\//g;
  let at = from;
  for (let depth = 1; depth > 0; depth += text[at - 1] === "*" ? 1 : -1) {
    const next = after(text, mark, at);
    if (next === undefined) return text.length;
    at = next;
  }
  return at;
}

function close(text: string, opening: string, from: number, standardStrings: boolean): [Quoted["kind"], number] {
  if (opening === "--") return ["comment", after(text, /[\n\r]/g, from) ?? text.length];
  if (opening === "/*") return ["comment", endOfComment(text, from)];
  if (opening === "'") return ["string", endOfString(text, from, !standardStrings)];
  if (opening.endsWith("'")) return ["prefixed-string", endOfString(text, from, /^e/i.test(opening))];
  const at = text.indexOf(opening, from);
  return [opening === '"' ? "name" : "dollar-string", at < 0 ? text.length : at + opening.length];
}

/** The comments, strings and quoted names of a text. libpg-query's own scanner cannot turn standard strings off. */
export function* quotedParts(text: string, standardStrings: boolean, from = 0): Generator<Quoted> {
  const opening = new RegExp(OPENING, "g");
  opening.lastIndex = from;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    if (!/^[-/$"]|'$/.test(match[0])) continue;
    const [kind, end] = close(text, match[0], opening.lastIndex, standardStrings);
    yield { kind, start: match.index, end };
    opening.lastIndex = end;
  }
}

export interface Standardized {
  text: string;
  /** What was added, by its offset in the new text. */
  insertions: { at: number; length: number }[];
}

/** Rewrites a text meant for `standard_conforming_strings = off` so that it means the same with the setting on. */
export function standardize(text: string, standardStrings: boolean): Standardized {
  const result: Standardized = { text: "", insertions: [] };
  let copied = 0;
  for (const { kind, start, end } of standardStrings || !text.includes("\\") ? [] : quotedParts(text, false)) {
    if (kind !== "string" || !text.slice(start, end).includes("\\")) continue;
    const isNational = /(?<![\w$])n$/i.test(text.slice(Math.max(0, start - 2), start));
    const prefix = isNational ? "CHAR E" : " E";
    result.text += text.slice(copied, start);
    result.insertions.push({ at: result.text.length, length: prefix.length });
    result.text += prefix;
    copied = start;
  }
  result.text += text.slice(copied);
  return result;
}
