// The two requests in which a passkey signs for an act. Nothing is kept between them, so any gateway can answer either.
import { z } from "zod";
import { enrolledKeys } from "../../authority/approvers.ts";
import { challengeOf, packAssertion, parsePasskey } from "../../authority/passkey.ts";
import { payloadOf, readToken, tokenOf } from "../../authority/token.ts";
import { Refused } from "../../base/errors.ts";
import { checked } from "../run-api.ts";
import type { Act, News } from "./acts.ts";
import type { ConsoleParts } from "./parts.ts";

/** So long, a person has to answer the browser's prompt. */
const ANSWER_MS = 3 * 60_000;
/** Another gateway may have asked. */
const CLOCK_SKEW_MS = 5000;

const encoded = z.string().regex(/^[\w-]+$/);
const answer = z.object({
  request: z.unknown(),
  askedAt: z.int(),
  assertion: z.object({
    id: encoded,
    response: z.object({ authenticatorData: encoded, clientDataJSON: encoded, signature: encoded }),
  }),
});

async function termsOf(parts: ConsoleParts, name: string, act: Act, given: unknown, askedAt: number) {
  const request = checked(act.request, given);
  const expiresAt = new Date(askedAt + (act.minutes?.(request) ?? 0) * 60_000).toISOString();
  const claims = { ...(await act.claims(parts, request, askedAt)), expiresAt };
  const [kind, payload] = [act.kind ?? name, payloadOf(claims)];
  return { request, claims, kind, payload, challenge: challengeOf(kind, payload) };
}

/** What to hand to `navigator.credentials.get`. It names no credential, since whoever asks may not be signed in. */
export async function challengeFor(parts: ConsoleParts, name: string, act: Act, request: unknown) {
  const askedAt = Date.now();
  const { challenge } = await termsOf(parts, name, act, request, askedAt);
  const rpId = parts.publicUrl.hostname;
  return { askedAt, options: { challenge, rpId, userVerification: "required" as const, timeout: ANSWER_MS } };
}

/** Checks the assertion and spends it. Gives the way to carry the act out. */
export async function acceptSignature(parts: ConsoleParts, name: string, act: Act, body: unknown) {
  const { ledger, publicUrl } = parts;
  const { askedAt, assertion, request: given } = checked(answer, body);
  const age = Date.now() - askedAt;
  if (age > ANSWER_MS || age < -CLOCK_SKEW_MS) throw new Refused("That signature came too late. Sign again.");

  const keys = await enrolledKeys(ledger);
  const { keyId } =
    [...keys.values()].find(({ publicKey }) => {
      const passkey = parsePasskey(publicKey);
      return passkey?.id === assertion.id && passkey.origin === publicUrl.origin;
    }) ?? {};
  if (!keyId) throw new Refused('That passkey is not enrolled here. An approver can enrol it with "belay keys add".');

  const { request, claims, kind, payload, challenge } = await termsOf(parts, name, act, given, askedAt);
  const token = tokenOf(keyId, payload, packAssertion(assertion.response));
  if (!(await readToken(keys, kind, token)))
    throw new Refused("Nothing was done: the passkey did not sign for this, here, with its user verified.");
  const subject = act.subject?.(claims) ?? keyId;
  if (!(await ledger.spendAssertion({ act: name, subject, by: keyId, challenge, token })))
    throw new Refused("Nothing was done: that signature has been used.");
  return (tell: (news: News) => void) => act.perform(parts, request, { keyId, token, claims, tell });
}
