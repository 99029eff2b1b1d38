import { decodeInPieces, decodeText } from "../classify/encoding.ts";
import { type ParsedQuery, parseQuery, type Statement } from "../classify/parse.ts";
import type { Dialect } from "../classify/types.ts";
import type { Sent } from "../commit/transcript.ts";
import { boundParameters } from "../wire/messages.ts";
import { LARGE_BYTES } from "../wire/statement-memory.ts";

/** What a Parse message defined. It is parsed here only if it turns out not to be a known read. */
export interface Prepared {
  key: string | undefined;
  parse(): Promise<Statement | undefined>;
  /** False for several statements, which Postgres rejects in a Parse but would run as a Query. */
  isSingle(): Promise<boolean>;
  sql(): string;
  /** Given for a large text. */
  pieces?: Sent["pieces"];
  /** Its parameters' types, as Parse listed them. */
  types: Buffer;
}

export interface Portal {
  prepared: Prepared;
  bind: Buffer;
  /** It has been judged, and further Executes only fetch more of its rows. */
  started: boolean;
}

export const sentBy = ({ prepared, bind }: Portal): Sent => ({
  sql: () => prepared.sql(),
  parameters: () => boundParameters(bind, prepared.types),
  pieces: prepared.pieces ?? (bind.length > LARGE_BYTES ? () => [prepared.sql()] : undefined),
});

export function prepare(
  key: string | undefined,
  { text, types }: { text: Buffer; types: Buffer },
  dialect: Dialect,
): Prepared {
  let parsed: Promise<ParsedQuery> | undefined;
  // The copy lets go of the read buffer that the text lies in. A large text has memory of its own.
  const own = text.length > LARGE_BYTES ? text : Buffer.from(text);
  const statements = async () => (await (parsed ??= parseQuery(own, dialect))).statements;
  return {
    key,
    types: Buffer.from(types),
    parse: async () => (await statements())[0],
    isSingle: async () => (await statements()).length === 1,
    sql: () => decodeText(own, dialect),
    pieces: own === text ? () => decodeInPieces(own, dialect) : undefined,
  };
}

/** For a statement that SQL's own PREPARE made. */
export const standIn = (statement: Statement): Prepared => ({
  key: undefined,
  types: Buffer.of(),
  parse: async () => statement,
  isSingle: async () => true,
  sql: () => statement.text,
});

const MOST_REMEMBERED = 200;
const LONGEST_REMEMBERED = 2048;

/** Most drivers send the same Parse for every execution, and decoding it is the dearest part of relaying a read. */
export class RecentParses {
  readonly #seen = new Map<string, { name: string; prepared: Prepared; dialect: Dialect }>();

  get(bytes: Buffer, dialect: Dialect, frameEnd = bytes.length): { name: string; prepared: Prepared } | undefined {
    const seen = frameEnd <= LONGEST_REMEMBERED ? this.#seen.get(bytes.toString("latin1", 0, frameEnd)) : undefined;
    return seen?.dialect === dialect ? seen : undefined;
  }

  add(frame: Buffer, dialect: Dialect, name: string, prepared: Prepared): void {
    if (this.#seen.size === MOST_REMEMBERED) this.#seen.clear();
    if (frame.length <= LONGEST_REMEMBERED) this.#seen.set(frame.toString("latin1"), { name, prepared, dialect });
  }
}
