// Recognises, in place, a read from the socket that holds one whole request and nothing else. Most reads do.
import { HEADER_BYTES } from "./encode.ts";

const [QUERY, PARSE, BIND, DESCRIBE, EXECUTE, SYNC] = Buffer.from("QPBDES");
const PORTAL = "P".charCodeAt(0);
const LONGEST_NAME = 63;

/** Where the message of this type that starts at `at` ends. Infinity if there is none. */
function endOf(bytes: Buffer, at: number, type: number | undefined): number {
  if (at + HEADER_BYTES > bytes.length || bytes[at] !== type) return Infinity;
  const length = bytes.readInt32BE(at + 1);
  return length < 4 ? Infinity : at + 1 + length;
}

export const isLoneQuery = (bytes: Buffer): boolean => endOf(bytes, 0, QUERY) === bytes.length;

export interface LoneBatch {
  /** Zero if it has no Parse. */
  parseEnd: number;
  statement: string;
}

/** A Parse or none, a Bind of the unnamed portal, its Describe or none, its Execute, and Sync. */
export function loneBatch(bytes: Buffer): LoneBatch | undefined {
  const parseEnd = bytes[0] === PARSE ? endOf(bytes, 0, PARSE) : 0;
  const bindEnd = endOf(bytes, parseEnd, BIND);
  const isDescribed = endOf(bytes, bindEnd, DESCRIBE) === bindEnd + 7 && bytes[bindEnd + HEADER_BYTES] === PORTAL;
  const executeAt = isDescribed ? bindEnd + 7 : bindEnd;
  const syncAt = executeAt + 10;
  if (endOf(bytes, executeAt, EXECUTE) !== syncAt || bytes[executeAt + HEADER_BYTES] !== 0) return undefined;
  if (endOf(bytes, syncAt, SYNC) !== bytes.length || bytes.length !== syncAt + HEADER_BYTES) return undefined;

  const nameAt = parseEnd + HEADER_BYTES + 1;
  let nameEnd = nameAt;
  while (nameEnd < bindEnd && bytes[nameEnd] !== 0) nameEnd++;
  if (bytes[nameAt - 1] !== 0 || nameEnd >= bindEnd || nameEnd - nameAt > LONGEST_NAME) return undefined;
  return { parseEnd, statement: nameEnd === nameAt ? "" : bytes.toString("latin1", nameAt, nameEnd) };
}
