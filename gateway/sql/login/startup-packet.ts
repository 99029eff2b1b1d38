/** The packets that open a connection. They have a length and a code, but no type letter. */

import { int32, message } from "../wire/encode.ts";
import { OldProtocolRejection, Rejection, violation } from "./rejection.ts";

const PROTOCOL_3_0 = 3 << 16;
const CANCEL_CODE = 80877102;
const SSL_CODE = 80877103;
const GSS_CODE = 80877104;
/** Postgres's own limit. */
const MAX_PACKET_BYTES = 10_000;
/** Every way in which Postgres lets a boolean be false. */
const FALSE = /^(f|fa|fal|fals|false|n|no|of|off|0)$/i;
const END = Buffer.of(0);

export interface Startup {
  kind: "startup";
  user: string;
  parameters: Map<string, Buffer>;
  /** A NegotiateProtocolVersion message, if the client asked for more than protocol 3.0. */
  negotiation?: Buffer;
}

export type OpeningPacket = { kind: "ssl" } | { kind: "gss" } | { kind: "cancel"; key: Buffer } | Startup;

// Latin-1 maps bytes to characters one to one, so a name in any encoding goes out as it came in.
const nameBytes = (name: string): Buffer => Buffer.from(`${name}\0`, "latin1");

/** How many bytes follow a packet's four-byte length. */
export function packetBodyLength(prefix: Buffer): number {
  if (/^(GET |HEAD|POST|PUT |DELE|OPTI|PATC|CONN|PRI )$/.test(prefix.toString("latin1"))) {
    throw violation("this port speaks the Postgres protocol, not HTTP");
  }
  const length = prefix.readUInt32BE();
  if (length < 8 || length - 4 > MAX_PACKET_BYTES) throw violation(`invalid length of startup packet: ${length}`);
  return length - 4;
}

function pairsOf(bytes: Buffer): [string, Buffer][] {
  const pairs: [string, Buffer][] = [];
  let at = 0;
  while (bytes[at]) {
    const nameEnd = bytes.indexOf(0, at);
    const valueEnd = nameEnd < 0 ? -1 : bytes.indexOf(0, nameEnd + 1);
    if (valueEnd < 0) throw violation("invalid startup packet: a parameter is cut short");
    pairs.push([bytes.toString("latin1", at, nameEnd), bytes.subarray(nameEnd + 1, valueEnd)]);
    at = valueEnd + 1;
  }
  if (at !== bytes.length - 1) throw violation("invalid startup packet: its last byte is not the terminator");
  return pairs;
}

function decodeStartup(minor: number, bytes: Buffer): Startup {
  const parameters = new Map<string, Buffer>();
  const unknownOptions: string[] = [];
  for (const [name, value] of pairsOf(bytes)) {
    if (name.startsWith("_pq_.")) {
      unknownOptions.push(name);
    } else if (name !== "replication") {
      // Postgres applies settings in order, so one that is repeated moves to the end.
      parameters.delete(name);
      parameters.set(name, value);
    } else if (!FALSE.test(value.toString())) {
      throw new Rejection("0A000", "replication connections are refused, since their commands cannot be checked");
    }
  }
  const user = parameters.get("user")?.toString();
  if (!user) throw new Rejection("28000", "the startup packet names no user");
  if (minor === 0 && unknownOptions.length === 0) return { kind: "startup", user, parameters };
  const negotiation = message("v", int32(PROTOCOL_3_0), int32(unknownOptions.length), ...unknownOptions.map(nameBytes));
  return { kind: "startup", user, parameters, negotiation };
}

/** `body` is a packet without its length. */
export function decodeOpeningPacket(body: Buffer): OpeningPacket {
  const code = body.readUInt32BE();
  const rest = body.subarray(4);
  if (code === CANCEL_CODE) {
    // A process id, then a secret of 4 to 256 bytes.
    if (rest.length < 8 || rest.length > 260) throw violation("invalid length of cancel request");
    return { kind: "cancel", key: rest };
  }
  if (code === SSL_CODE || code === GSS_CODE) {
    if (rest.length > 0) throw violation("invalid length of encryption request");
    return { kind: code === SSL_CODE ? "ssl" : "gss" };
  }
  const [major, minor] = [code >>> 16, code & 0xffff];
  if (major === 3) return decodeStartup(minor, rest);
  const reason = `unsupported frontend protocol ${major}.${minor}: the gateway speaks 3.0`;
  throw major < 3 ? new OldProtocolRejection("0A000", reason) : new Rejection("0A000", reason);
}

/** The key is passed on as it came: a proxy's, or protocol 3.2's, is not the two integers that pg-protocol takes. */
export const cancelRequest = (key: Buffer): Buffer => message("", int32(CANCEL_CODE), key);

/** pg-protocol's would replace the client's `client_encoding` with UTF8. */
export function startupMessage(parameters: Iterable<[string, Buffer]>): Buffer {
  const pairs = [...parameters].flatMap(([name, value]) => [nameBytes(name), value, END]);
  return message("", int32(PROTOCOL_3_0), ...pairs, END);
}
