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
