/** Our side of an agent's SCRAM exchange, as messages in and messages out. */

import { randomBytes } from "node:crypto";
import {
  hmac,
  ITERATIONS,
  newNonce,
  parseVerifier,
  SALT_BYTES,
  sameBytes,
  SCRAM,
  SCRAM_PLUS,
  sha256,
  type Verifier,
  xor,
} from "../../../base/scram.ts";
import { cstring, HEADER_BYTES } from "../wire/encode.ts";
import { Authentication, authenticationRequest } from "./authentication-request.ts";
import { bindingAttribute, BOUND_HEADER } from "./channel-binding.ts";
import { Rejection, violation, wrongPassword } from "./rejection.ts";

const MAX_RESPONSE_BYTES = 4096;
// The user name inside SCRAM is ignored, as Postgres does: the start-up packet's counts.
const CLIENT_FIRST = /^((?:n|y|p=[^,]*),,)(n=[^,]*,r=([\x21-\x2b\x2d-\x7e]+)(?:,.*)?)$/s;
const CLIENT_FINAL = /^(c=([^,]*),r=([^,]*)(?:,.*)?),p=([A-Za-z0-9+/]{43}=)$/s;
const MOCK_SECRET = randomBytes(32);

export interface Login {
  user: string;
  /** Undefined for a user that does not exist. */
  verifier: string | undefined;
  /** The hash of our certificate, under TLS. */
  binding: Buffer | undefined;
}

/** No password matches it, and its salt is the same each time, so an unknown user looks like a known one. */
function mockVerifier(user: string): Verifier {
  const salt = hmac(MOCK_SECRET, user).subarray(0, SALT_BYTES);
  return { iterations: ITERATIONS, salt, storedKey: randomBytes(32), serverKey: randomBytes(32) };
}

export function responseBodyLength(header: Buffer): number {
  if (header.toString("latin1", 0, 1) !== "p") throw violation("expected a SASL response, since login is not complete");
  const length = header.readUInt32BE(1);
  if (length < 4 || length > MAX_RESPONSE_BYTES) throw violation(`invalid length of SASL response: ${length}`);
  return length - 4;
}

const mechanismsFor = ({ binding }: Login): string[] => (binding ? [SCRAM_PLUS, SCRAM] : [SCRAM]);

export const scramOffer = (login: Login): Buffer =>
  authenticationRequest(Authentication.sasl, ...mechanismsFor(login).map(cstring), cstring(""));

function decodeInitialResponse(frame: Buffer): { mechanism: string; text: string } {
  const nameEnd = frame.indexOf(0, HEADER_BYTES);
  const start = nameEnd + 5;
  if (nameEnd < 0 || start > frame.length || frame.readInt32BE(nameEnd + 1) !== frame.length - start) {
    throw violation("malformed SASL initial response");
  }
  return { mechanism: frame.toString("latin1", HEADER_BYTES, nameEnd), text: frame.toString("latin1", start) };
}

function checkBindingChoice(login: Login, mechanism: string, header: string): void {
  if (!mechanismsFor(login).includes(mechanism))
    throw violation("the client chose a SASL mechanism that was not offered");
  if (mechanism === SCRAM_PLUS ? header !== BOUND_HEADER : header.startsWith("p")) {
    throw violation("the client's channel binding does not fit its SASL mechanism");
  }
  // "y" means that the client could bind and saw no offer, so something between us removed it.
  if (header.startsWith("y") && login.binding) {
    throw new Rejection("28000", "channel binding was offered, but the offer did not reach the client");
  }
}

/** Answers the client's first message. `conclude` checks its second, and returns AuthenticationSASLFinal. */
export function scramChallenge(
  login: Login,
  first: Buffer,
): { challenge: Buffer; conclude: (final: Buffer) => Buffer } {
  const { mechanism, text } = decodeInitialResponse(first);
  const [, header, firstBare, clientNonce] = CLIENT_FIRST.exec(text) ?? [];
  if (!header || !firstBare || !clientNonce) throw violation("malformed first SCRAM message");
  checkBindingChoice(login, mechanism, header);

  const verifier = login.verifier === undefined ? mockVerifier(login.user) : parseVerifier(login.verifier);
  const nonce = clientNonce + newNonce();
  const expectedBinding = bindingAttribute(header, login.binding);
  const serverFirst = `r=${nonce},s=${verifier.salt.toString("base64")},i=${verifier.iterations}`;

  function conclude(final: Buffer): Buffer {
    const [, signed, binding, echoedNonce, proof] = CLIENT_FINAL.exec(final.toString("latin1", HEADER_BYTES)) ?? [];
    if (!signed || !proof) throw violation("malformed final SCRAM message");
    if (echoedNonce !== nonce) throw violation("the SCRAM nonce does not match");
    if (binding !== expectedBinding) {
      throw new Rejection("28000", "channel binding failed: the client did not see the gateway's certificate");
    }
    const transcript = Buffer.from(`${firstBare},${serverFirst},${signed}`, "latin1");
    const clientKey = xor(Buffer.from(proof, "base64"), hmac(verifier.storedKey, transcript));
    if (!sameBytes(sha256(clientKey), verifier.storedKey)) throw wrongPassword(login.user);
    const signature = hmac(verifier.serverKey, transcript).toString("base64");
    return authenticationRequest(Authentication.saslFinal, Buffer.from(`v=${signature}`));
  }

  return { challenge: authenticationRequest(Authentication.saslContinue, Buffer.from(serverFirst)), conclude };
}
