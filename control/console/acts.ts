// All that the console can do. Each takes a passkey's signature over its claims, which the gateway works out itself.
import { z } from "zod";
import { approvalClaims, denyApproval, pendingApproval } from "../../authority/approvals.ts";
import { enrolledKeys, enrolment, removal, saveKeyChange } from "../../authority/approvers.ts";
import { demandsCommandLine } from "../../authority/command-line-only.ts";
import { grantWords, openRequests } from "../../authority/grant-requests.ts";
import { isPasskey } from "../../authority/passkey.ts";
import type { Signature } from "../../authority/token.ts";
import { Refused } from "../../base/errors.ts";
import type { Progress } from "../../capture/undo-plan.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import { unknownRun } from "../../ledger/runs/runs.ts";
import { refuseIfFenced } from "../../recovery/fence/guard.ts";
import { applySignedUndo } from "../../recovery/signed-undo.ts";
import { word } from "../run-api.ts";
import { consolePass } from "./access.ts";
import type { ConsoleParts } from "./parts.ts";
import { digest, filled, id, undoOptionsOf, undoQuestion } from "./questions.ts";

export type News = { progress: Progress } | { waitingFor: string };

interface Signing<Claims> extends Signature {
  claims: Claims & { expiresAt: string };
  tell: (news: News) => void;
}

export interface Act<Request extends z.ZodType = z.ZodType, Claims extends object = object, Outcome = unknown> {
  request: Request;
  /** The token's kind, where the command line signs the same thing. */
  kind?: string;
  /** The id of what it is about, for the ledger. */
  subject?(claims: Claims): string;
  /** For a signature that goes on counting after it was given. */
  minutes?(request: z.output<Request>): number;
  /** Throws if it cannot be done as things stand. */
  claims(parts: ConsoleParts, request: z.output<Request>, askedAt: number): Promise<Claims>;
  perform(parts: ConsoleParts, request: z.output<Request>, signing: Signing<Claims>): Promise<Outcome>;
}

const act = <Request extends z.ZodType, Claims extends object, Outcome>(given: Act<Request, Claims, Outcome>) => given;

function refuseUnlessPasskey(key: { publicKey: string }): void {
  if (!isPasskey(key)) throw new Refused('A passkey signs only for passkeys. For other keys, run "belay keys".');
}

export const ACTS = {
  "sign-in": act({
    request: z.object({}),
    claims: async () => ({}),
    perform: async ({ operatorToken }, _request, { keyId }) => ({ pass: consolePass(operatorToken, undefined, keyId) }),
  }),

  approve: act({
    request: z.object({ id, digest, minutes: z.int().min(1).max(1440) }),
    kind: "approval",
    minutes: ({ minutes }) => minutes,
    async claims({ ledger }, request) {
      const approval = await pendingApproval(ledger, request.id);
      if (approval.proofDigest !== request.digest || !approval.preview)
        throw new Refused(`Approval ${approval.id} is not what this page shows. Have the agent send it again.`);
      if (demandsCommandLine(approval.proofDigest))
        throw new Refused(`A rule demands the command-line key. Run "belay approve ${approval.id}".`);
      return approvalClaims(ledger, approval);
    },
    subject: ({ approval }) => approval,
    perform: async ({ ledger }, request, { keyId, token, claims: { expiresAt } }) =>
      ledger.addSignature(await pendingApproval(ledger, request.id), { keyId, token, expiresAt }),
  }),

  deny: act({
    request: z.object({ id }),
    claims: async ({ ledger }, request) => ({ approval: (await pendingApproval(ledger, request.id)).id }),
    subject: ({ approval }) => approval,
    perform: ({ ledger }, request, { keyId }) => denyApproval(ledger, request.id, keyId),
  }),

  grant: act({
    // `words` are the terms as the page showed them.
    request: z.object({ run: id, name: filled, words: z.string(), minutes: z.int().positive() }),
    minutes: ({ minutes }) => minutes,
    async claims({ ledger }, { run, name, words, minutes }, askedAt) {
      await refuseIfFenced(ledger, "Nothing was granted");
      const asked = (await openRequests(ledger)).find((open) => open.run === run && open.name === name);
      if (asked?.minutes !== minutes || grantWords(asked) !== words)
        throw new Refused("The agent no longer asks for that.");
      const grant = `grant_${digestOf(JSON.stringify([run, name, askedAt])).slice(0, 16)}`;
      const scope = asked.scope.length > 0 ? asked.scope : null;
      return { version: 1 as const, id: grant, name, run, role: null, scope, uses: asked.uses };
    },
    subject: (grant) => grant.id,
    perform: ({ ledger }, _request, { claims, token, keyId }) => ledger.saveGrant(claims, token, keyId),
  }),

  cancel: act({
    request: z.object({ id }),
    claims: async (_parts, request) => ({ countdown: request.id }),
    subject: ({ countdown }) => countdown,
    async perform({ ledger }, request) {
      if ((await ledger.cancelCountdowns(request.id)).length === 0)
        throw new Refused("That command is no longer waiting to start.");
    },
  }),

  freeze: act({
    request: z.object({ reason: word.trim().max(500) }),
    claims: async (_parts, { reason }) => ({ reason }),
    perform: ({ ledger }, { reason }, { keyId }) => ledger.freeze(reason || null, keyId),
  }),

  thaw: act({
    request: z.object({ id }),
    async claims({ ledger }, request) {
      if ((await ledger.currentFreeze())?.id !== request.id) throw new Refused("That freeze has been lifted already.");
      return { freeze: request.id };
    },
    subject: ({ freeze }) => freeze,
    perform: ({ ledger }, request, signature) => ledger.endFreeze(request.id, signature),
  }),

  stop: act({
    request: z.object({ run: id, revoke: z.boolean() }),
    async claims({ ledger }, { run, revoke }) {
      if (!(await ledger.run(run))) throw unknownRun(run);
      return { run, revoke };
    },
    subject: ({ run }) => run,
    perform: ({ ledger }, { run, revoke }) => (revoke ? ledger.revokeRun(run) : ledger.stopRun(run)),
  }),

  undo: act({
    request: z.object({ undo: undoQuestion, digest }),
    async claims(parts, request) {
      await refuseIfFenced(parts.ledger, "Nothing was undone");
      return { undo: undoOptionsOf(parts, request.undo).id, digest: request.digest };
    },
    subject: ({ undo }) => undo,
    perform(parts, request, { keyId, tell }) {
      const options = {
        ...undoOptionsOf(parts, request.undo),
        signedBy: keyId,
        onProgress: (progress: Progress) => tell({ progress }),
        onBlocked: (waitingFor: string) => tell({ waitingFor }),
      };
      return applySignedUndo(parts.ledger, parts.serving().resources, options, request.digest);
    },
  }),

  enrol: act({
    request: z.object({ publicKey: filled, name: filled }),
    kind: "key",
    async claims({ ledger }, request) {
      const change = await enrolment(ledger, request.publicKey, request.name);
      refuseUnlessPasskey(change);
      return change;
    },
    perform: ({ ledger }, _request, signing) => saveKeyChange(ledger, signing.claims, signing),
  }),

  "remove-key": act({
    request: z.object({ id }),
    kind: "key",
    async claims({ ledger }, request) {
      const key = (await enrolledKeys(ledger)).get(request.id);
      if (key) refuseUnlessPasskey(key);
      return removal(ledger, request.id);
    },
    perform: ({ ledger }, _request, signing) => saveKeyChange(ledger, signing.claims, signing),
  }),
};

export type Requests = { [Name in keyof typeof ACTS]: z.input<(typeof ACTS)[Name]["request"]> };
export type Outcomes = { [Name in keyof typeof ACTS]: Awaited<ReturnType<(typeof ACTS)[Name]["perform"]>> };
