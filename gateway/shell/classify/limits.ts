export const LIMITS = {
  /** Characters in the command, and in any one value built from it. */
  length: 500_000,
  /** Characters of inline code for an interpreter. */
  code: 100_000,
  /** Compound commands, substitutions, wrappers and function calls inside one another. */
  nesting: 64,
  /** Commands followed, counting each pass through a loop. */
  commands: 10_000,
  /** Words from one brace expansion, and paths from one pattern. */
  words: 10_000,
  /** Segments of paths. */
  lookups: 400_000,
};

const UNITS = {
  length: "characters",
  code: "characters of inline code",
  nesting: "levels of nesting",
  commands: "commands",
  words: "words from one pattern",
  lookups: "file look-ups",
};

export class PastLimit extends Error {}

export function checkLimit(limit: keyof typeof LIMITS, count: number): void {
  if (count <= LIMITS[limit]) return;
  throw new PastLimit(`the command is past the limit of ${LIMITS[limit]} ${UNITS[limit]}`);
}
