import { distance } from "fastest-levenshtein";

/** The name that was most likely meant. One that holds the given name, or is held by it, comes before a misspelling. */
export function nearest(given: string, names: readonly string[]): string | undefined {
  const typed = given.toLowerCase();
  function gap(name: string): number {
    const edits = distance(typed, name.toLowerCase());
    return edits === Math.abs(typed.length - name.length) && Math.min(typed.length, name.length) > 3
      ? edits / 4
      : edits;
  }
  return names.toSorted((a, b) => gap(a) - gap(b))[0];
}
