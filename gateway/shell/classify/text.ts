/**
 * Values are strings in which Unicode noncharacters stand for what the text does not give. They survive
 * concatenation, splitting and a second parse (`bash -c`), so every rule works on plain strings.
 */

/** Any text, the empty one included. A label and LABEL_END follow it. */
const ANY = "\uFDD0";
const LABEL_END = "\uFDD1";
/** Text from the network. */
export const DOWNLOAD = "\uFDD2";
/** Part of one file name, and not empty: a number, a date, mktemp's suffix. */
export const NAME = "\uFDD3";
/** The wildcards `*` and `?`, as opposed to those characters in quotes. */
export const STAR = "\uFDD4";
export const ONE = "\uFDD5";
/** Some path beneath the folder before it, as find prints them. */
export const BELOW = "\uFDD6";
/** Leads a path that rests on a working directory which the host did not vouch for. */
export const GUESS = "\uFDD7";

const LABEL_BASE = 0xe000;
const shifted = (text: string, by: number) => text.replace(/[^]/g, (c) => String.fromCharCode(c.charCodeAt(0) + by));

/** A value that cannot be known. Its label is shifted out of ASCII, so that no rule takes it for syntax. */
export const unknown = (label: string): string =>
  ANY + shifted(label.slice(0, 60).replace(/[^ -~]+/g, " "), LABEL_BASE) + LABEL_END;

/** What `yes` prints. */
export const CONSENT = unknown("the output of yes");

export const hasMarks = (text: string): boolean => /[\uFDD0-\uFDEF]/.test(text);
export const isUnknown = (text: string): boolean => text.includes(ANY) || text.includes(DOWNLOAD);
export const hasWildcard = (text: string): boolean => text.includes(STAR) || text.includes(ONE);

const SHOWN: Record<string, string> = {
  [DOWNLOAD]: "(a download)",
  [NAME]: "*",
  [STAR]: "*",
  [ONE]: "?",
  [BELOW]: "**",
};

export const shown = (text: string): string =>
  text
    .replace(/\uFDD0([\uE000-\uE07F]*)\uFDD1/g, (_, label: string) => shifted(label, -LABEL_BASE))
    .replace(/[\uFDD0-\uFDEF]/g, (mark) => SHOWN[mark] ?? "");

export const withWildcards = (text: string): string => text.replace(/\[[^[\]/\s]+\]|\?/g, ONE).replaceAll("*", STAR);

export function matches(pattern: string, text: string): boolean {
  // Iterative, since a regular expression with many stars takes exponential time.
  let [at, position, star, resume] = [0, 0, -1, 0];
  while (position < text.length) {
    if (pattern[at] === STAR) [star, resume] = [at++, position];
    else if (pattern[at] === ONE || pattern[at] === text[position]) [at, position] = [at + 1, position + 1];
    else if (star >= 0) [at, position] = [star + 1, ++resume];
    else return false;
  }
  while (pattern[at] === STAR) at++;
  return at === pattern.length;
}

export const list = (words: string): string[] => words.split(/\s+/).filter(Boolean);

export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
