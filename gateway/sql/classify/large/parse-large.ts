/** A large query is never decoded or parsed whole: a copy without its long strings, comments and repeated rows is. */
import { messageOf } from "../../../../base/errors.ts";
import { noRoomFor, statementMemory } from "../../wire/statement-memory.ts";
import { inBackground, splitInWorker } from "../background.ts";
import { decodeInPieces, decodesExactly } from "../encoding.ts";
import {
  countCharacters,
  excerpt,
  type ParsedQuery,
  RECORDED_CHARACTERS,
  split,
  type Statement,
  unparsed,
  unreadableAs,
} from "../split.ts";
import { hazard } from "../syntax/facts.ts";
import type { Dialect } from "../types.ts";
import { type Cut, findCuts } from "./cuts.ts";

/** Parsing this much holds up the other connections for some tens of milliseconds. */
export const LARGEST_INLINE = 64 * 1024;

/** Bytes of memory: to parse a byte of a query, on top of that for a byte of its outline, and to guess from a byte. */
const COST = { text: 12, syntax: 60, guess: 4 };

const saved = ({ start, end, filler }: Cut): number => end - start - filler.length;

function without(cuts: Cut[], bytes: Buffer, length: number): Buffer {
  const short = Buffer.allocUnsafeSlow(length);
  let [read, written] = [0, 0];
  for (const { start, end, filler } of cuts) {
    written += bytes.copy(short, written, read, start);
    written += short.write(filler, written);
    read = end;
  }
  bytes.copy(short, written, read);
  return short;
}

function excerptOf(bytes: Buffer, dialect: Dialect): string {
  let start = "";
  for (const piece of decodeInPieces(bytes, dialect)) {
    start = (start + piece).trimStart();
    if (start.length >= RECORDED_CHARACTERS) break;
  }
  return excerpt(start);
}

function charactersIn(bytes: Buffer, dialect: Dialect): number {
  if (dialect.serverEncoding === "SQL_ASCII") return bytes.length;
  let count = 0;
  for (const piece of decodeInPieces(bytes, dialect)) count += countCharacters(piece);
  return count;
}

/** Gives the statements of the short copy the places and texts that they have in the client's query. */
function restore(statements: Statement[], cuts: Cut[], bytes: Buffer, dialect: Dialect): void {
  let [next, shift, characterShift] = [0, 0, 0];
  for (const statement of statements) {
    const { span } = statement;
    const first = next;
    span.start += shift;
    span.charactersBefore += characterShift;
    for (let cut; (cut = cuts[next]) && cut.start - shift < span.end; next++) {
      shift += saved(cut);
      if (statement.isFollowed)
        characterShift += charactersIn(bytes.subarray(cut.start, cut.end), dialect) - cut.filler.length;
    }
    span.end += shift;
    if (next > first) statement.text = excerptOf(bytes.subarray(span.start, span.end), dialect);
  }
}

function refused(bytes: Buffer, dialect: Dialect): ParsedQuery {
  const reason = `${noRoomFor(`parsing these ${bytes.length} bytes`)}, so send them as several queries`;
  const statement = {
    span: { start: 0, end: bytes.length, charactersBefore: 0 },
    text: excerptOf(bytes, dialect),
    facts: [hazard("forbidden", reason)],
    standardStrings: dialect.standardConformingStrings,
  };
  return { statements: [statement], syntaxError: false };
}

/** Guesses read strings and comments too, so they are made from the whole text. */
async function guessed(bytes: Buffer, dialect: Dialect, why: string): Promise<ParsedQuery> {
  const guesses = await statementMemory.lend(COST.guess * bytes.length, async () => unparsed(bytes, dialect, why));
  return guesses ?? { ...refused(bytes, dialect), syntaxError: true };
}

/** Undefined if there is no room to parse what the cuts leave. */
async function splitShortCopy(bytes: Buffer, dialect: Dialect): Promise<Statement[] | undefined> {
  // Where a string ends is certain only in bytes that Belay reads as the server does.
  if (!decodesExactly(bytes, dialect)) throw new Error(unreadableAs(dialect));
  const found = await findCuts(bytes, dialect, statementMemory.limit / COST.syntax);
  if (!found) return undefined;
  const { cuts, syntax } = found;
  const length = cuts.reduce((left, cut) => left - saved(cut), bytes.length);
  const short = (): Buffer => without(cuts, bytes, length);
  const cost = COST.text * length + COST.syntax * syntax;
  const statements =
    length <= LARGEST_INLINE
      ? split(short(), dialect)
      : await inBackground(() => statementMemory.lend(cost, () => splitInWorker(short(), dialect)));
  if (statements) restore(statements, cuts, bytes, dialect);
  return statements;
}

/** Never rejects. */
export const parseLarge = (bytes: Buffer, dialect: Dialect): Promise<ParsedQuery> =>
  splitShortCopy(bytes, dialect).then(
    (statements) => (statements ? { statements, syntaxError: false } : refused(bytes, dialect)),
    (error: unknown) => guessed(bytes, dialect, messageOf(error)),
  );
