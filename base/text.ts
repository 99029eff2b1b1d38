const UNPRINTABLE = /[\p{Control}\p{Bidi_Control}\p{Line_Separator}\p{Paragraph_Separator}]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const unicodeEscape = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** One line that cannot move the cursor, recolour the terminal or reorder what surrounds it. */
export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => SHORT_ESCAPES[character] ?? unicodeEscape(character));

/** JSON leaves C1 controls and bidi marks raw. Escaped, they still parse to the same value. */
export const printableJson = (value: unknown): string =>
  JSON.stringify(value, null, 2).split("\n").map(printable).join("\n");

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** "a, b, c and 7 more" */
export const someOf = (names: readonly string[], most = 3): string =>
  names.slice(0, most).join(", ") +
  (names.length > most ? ` and ${(names.length - most).toLocaleString("en")} more` : "");

/** A live screen stops counting here, so that a long run costs it no more than a short one. */
export const MOST_COUNTED = 1000;

export const tally = (count: number): string => count.toLocaleString("en") + (count >= MOST_COUNTED ? "+" : "");

export const shellWord = (word: string): string =>
  /^[\w./:@=+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/** Of versions of one text, at most so many characters of each, from just before the first in which they differ. */
export function differingParts(versions: readonly string[], length: number): string[] {
  const [first = [], ...others] = versions.map((version) => Array.from(version));
  const isShort = [first, ...others].every((characters) => characters.length <= length);
  const differs = (at: number) => at >= first.length || others.some((other) => other[at] !== first[at]);
  let same = 0;
  if (!isShort && new Set(versions).size > 1) while (!differs(same)) same++;
  const start = same < length / 2 ? 0 : same - Math.floor(length / 4);
  return [first, ...others].map((characters) => {
    const part = characters.slice(start, start + length).join("");
    return `${start > 0 ? "…" : ""}${part}${characters.length > start + length ? "…" : ""}`;
  });
}

/** Tells apart two runs of one name, such as sub-agents of one type. */
export const runLabel = ({ id, name }: { id: string; name?: string | null }): string =>
  name ? `${name} #${id.slice(-4)}` : id;
