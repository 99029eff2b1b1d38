/** For the messages that pg-protocol cannot write: a server's, and those with text that must stay in the client's encoding. */

export const HEADER_BYTES = 5;

export const cstring = (text: string): Buffer => Buffer.from(`${text}\0`);

export function int16(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(2);
  bytes.writeInt16BE(value);
  return bytes;
}

export function int32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeInt32BE(value);
  return bytes;
}

/** A type letter, a length, and the parts. Start-up packets have no letter: pass "". */
export function message(type: string, ...parts: Buffer[]): Buffer {
  const length = parts.reduce((sum, part) => sum + part.length, 4);
  return Buffer.concat([Buffer.from(type), int32(length), ...parts]);
}
