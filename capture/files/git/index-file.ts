import { createHash } from "node:crypto";

const STAT_BYTES = 40;
const EXTENDED = 0x4000;
const LONGEST_NAME = 0xfff;

/** Throws a RangeError, or gives undefined, where the bytes do not fit ids of this length. */
function digestEntries(index: Buffer, idBytes: number): string | undefined {
  const hash = createHash("sha256");
  const version = index.readUInt32BE(4);
  let [at, name] = [12, Buffer.alloc(0) as Buffer];
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const start = at;
    const flags = index.readUInt16BE((at += STAT_BYTES + idBytes));
    at += flags & EXTENDED ? 4 : 2;
    hash.update(index.subarray(start + 24, start + 28)).update(index.subarray(start + STAT_BYTES, at));
    // Version 4 says how much to drop from the end of the last name, and then what to add.
    let dropped = name.length;
    if (version === 4) {
      let byte = index.readUInt8(at++);
      for (dropped = byte & 0x7f; byte & 0x80; dropped = ((dropped + 1) << 7) | (byte & 0x7f))
        byte = index.readUInt8(at++);
    }
    const end = index.indexOf(0, at);
    const added = index.subarray(at, end);
    name = dropped === name.length ? added : Buffer.concat([name.subarray(0, name.length - dropped), added]);
    if (end < 0 || Math.min(name.length, LONGEST_NAME) !== (flags & LONGEST_NAME)) return undefined;
    hash.update(name);
    at = version === 4 ? end + 1 : start + ((end - start + 8) & ~7);
  }
  for (; at < index.length - idBytes; at += 8 + index.readUInt32BE(at + 4))
    // A split index keeps most of its entries in another file.
    if (index.toString("latin1", at, at + 4) === "link") return undefined;
  return at === index.length - idBytes ? hash.digest("hex") : undefined;
}

/** A digest of each entry's name, mode, object and flags, which `git status` leaves as they are. */
export function stagedIn(index: Buffer): string | undefined {
  if (index.toString("latin1", 0, 4) !== "DIRC") return undefined;
  for (const idBytes of [20, 32]) {
    try {
      const digest = digestEntries(index, idBytes);
      if (digest) return digest;
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  return undefined;
}
