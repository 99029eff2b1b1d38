const LONGEST = 4096;

/** What these do depends on an option's value, or on a name that the session can give a new meaning. */
const INDIRECT = /(?:^|;)\s*(?:explain|execute|fetch|move)\b/i;

const [QUOTE, DOUBLE_QUOTE, DOT, DASH, SLASH, STAR, AMPERSAND, STRING, NUMBER] = Buffer.from(`'".-/*&sn`);

const bytesLike = (pattern: RegExp): boolean[] =>
  Array.from({ length: 256 }, (_, byte) => pattern.test(String.fromCharCode(byte)));
const IN_WORD = bytesLike(/[\w.]/);
const DIGIT = bytesLike(/\d/);
const CONFUSING = bytesLike(/[^\t\n\r -~]|[\\$]/);

/** A literal of one byte becomes two. */
const key = Buffer.allocUnsafeSlow(2 * LONGEST);

/** Whatever changes how quotes are read, or could hide one. */
function isConfusing(bytes: Buffer): boolean {
  for (let at = 0, last = 0; at < bytes.length; last = bytes[at++] ?? 0) {
    const byte = bytes[at] ?? 0;
    if (CONFUSING[byte] || (last === DASH && byte === DASH) || (last === SLASH && byte === STAR)) return true;
    if (last === AMPERSAND && (byte === QUOTE || byte === DOUBLE_QUOTE)) return true;
  }
  return false;
}

function endOfRun(bytes: Buffer, start: number, members: boolean[]): number {
  let at = start;
  while (at < bytes.length && members[bytes[at] ?? 0]) at++;
  return at;
}

function isNumber(bytes: Buffer, start: number, end: number): boolean {
  const point = endOfRun(bytes, start, DIGIT);
  if (point === start || point === end) return point === end;
  return bytes[point] === DOT && point + 1 < end && endOfRun(bytes, point + 1, DIGIT) === end;
}

/** Past the end of the bytes if the quote is never closed. A doubled quote closes nothing. */
function endOfQuoted(bytes: Buffer, start: number): number {
  const quote = bytes[start];
  for (let at = start + 1; at < bytes.length; at++) if (bytes[at] === quote && bytes[++at] !== quote) return at;
  return Infinity;
}

/**
 * A key shared by queries that differ only in their numbers and plain strings, or undefined where that is in doubt.
 * It marks a literal with a zero byte, which no query holds.
 */
export function shapeOf(bytes: Buffer): string | undefined {
  if (bytes.length > LONGEST || isConfusing(bytes)) return undefined;
  let length = 0;
  for (let at = 0; at < bytes.length;) {
    const byte = bytes[at] ?? 0;
    const isQuoted = byte === QUOTE || byte === DOUBLE_QUOTE;
    const end = isQuoted ? endOfQuoted(bytes, at) : IN_WORD[byte] ? endOfRun(bytes, at, IN_WORD) : at + 1;
    if (end > bytes.length) return undefined;
    if (byte === QUOTE || (DIGIT[byte] && isNumber(bytes, at, end))) {
      key[length++] = 0;
      key[length++] = (byte === QUOTE ? STRING : NUMBER) ?? 0;
      at = end;
    } else while (at < end) key[length++] = bytes[at++] ?? 0;
  }
  const shape = key.toString("latin1", 0, length);
  return INDIRECT.test(shape) ? undefined : shape;
}
