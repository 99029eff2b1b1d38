import type { DatabaseError } from "pg-protocol";
import { Parser } from "pg-protocol/dist/parser.js";
import { ConnectError } from "../../../base/connect-attempts.ts";
import { HEADER_BYTES } from "../wire/encode.ts";
import { Authentication, authenticationRequest } from "./authentication-request.ts";

export type AuthenticationReply =
  | { name: "authenticationOk" | "authenticationCleartextPassword" }
  | { name: "authenticationMD5Password"; salt: Buffer }
  | { name: "authenticationSASL"; mechanisms: string[] }
  | { name: "authenticationSASLContinue" | "authenticationSASLFinal"; data: string };

/** pg-protocol reads a list of strings until it meets an empty one, even past the end of the message. */
const TERMINATORS = Buffer.alloc(2);
const OK = authenticationRequest(Authentication.ok);

/** `Reply` is what pg-protocol makes of a message of this frame's type. */
function decode<Reply>(frame: Buffer): Reply {
  let reply: unknown;
  new Parser().parse(Buffer.concat([frame, TERMINATORS]), (message) => (reply = message));
  return reply as Reply;
}

export const decodeError = decode<DatabaseError>;
export const decodeStatus = decode<{ parameterName: string; parameterValue: string }>;

export function decodeAuthentication(frame: Buffer): AuthenticationReply {
  if (frame.length >= OK.length) {
    const code = frame.readInt32BE(HEADER_BYTES);
    if (!Object.values<number>(Authentication).includes(code))
      throw new ConnectError(`the server asks for authentication method ${code}; Belay has SCRAM, MD5 and password`);
    const reply = decode<AuthenticationReply>(frame);
    // pg-protocol takes a request of the wrong length for AuthenticationOk.
    if (reply.name !== "authenticationOk" || frame.equals(OK)) return reply;
  }
  throw new ConnectError("the server's authentication request is malformed");
}
