import { dependsOnArguments } from "../reach/builtins.ts";
import { quotedParts } from "../../../../base/sql-lexer.ts";

/** Below this the parser has memory to spare. It needs some fifty times the size of a long VALUES list. */
const SMALLEST_THINNED = 256 * 1024;

/** Strings become `'`, and quoted names and comments `"`, so that what is inside them is not taken for syntax. */
function mask(text: string): string {
  let masked = "";
  for (const { kind, start, end } of quotedParts(text, true)) {
    masked += text.slice(masked.length, start) + (kind.endsWith("string") ? "'" : '"').repeat(end - start);
  }
  return masked + text.slice(masked.length);
}

/** Where the row that starts at `from` ends, if there is one and nothing in it was masked but strings. */
function endOfRow(masked: string, from: number, opening: RegExp): number | undefined {
  opening.lastIndex = from;
  if (!opening.test(masked)) return undefined;
  let at = opening.lastIndex;
  for (let depth = 1; depth > 0; at++) {
    const character = masked[at];
    if (character === undefined || character === '"') return undefined;
    depth += Number(character === "(") - Number(character === ")");
  }
  return at;
}

/**
 * Blanks the rows of a VALUES list that repeat an earlier row apart from their literals, and so add no fact.
 * Every other byte keeps its offset. The text must have standard strings.
 */
export function thinValues(text: string): string {
  if (text.length < SMALLEST_THINNED) return text;
  const masked = mask(text);
  const [keyword, firstRow, nextRow] = [/\bvalues\b/gi, /[ \t\r\n]*\(/y, /[ \t\r\n]*,[ \t\r\n]*\(/y];
  let [thinned, copied] = ["", 0];

  while (keyword.test(masked)) {
    const shapes = new Set<string>();
    let start = endOfRow(masked, keyword.lastIndex, firstRow);
    for (let end; start !== undefined && (end = endOfRow(masked, start, nextRow)) !== undefined; start = end) {
      const shape = masked.slice(start, end).replaceAll(/'+|(?<![\w$\u0080-\uffff])\d+(?!\w)/g, "'");
      if (shapes.has(shape)) {
        thinned += text.slice(copied, start) + " ".repeat(Buffer.byteLength(text.slice(start, end)));
        copied = end;
      } else if (!shape.toLowerCase().match(/\w+/g)?.some(dependsOnArguments)) shapes.add(shape);
    }
    keyword.lastIndex = start ?? keyword.lastIndex;
  }
  return thinned + text.slice(copied);
}
