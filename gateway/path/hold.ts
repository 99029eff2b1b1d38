import type { Signable } from "../../authority/approvals.ts";
import { demandingCommandLine, demandsCommandLine } from "../../authority/command-line-only.ts";
import type { Preview } from "../../ledger/approvals/approvals.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Decision } from "../../policy/verdict.ts";
import type { Recorder } from "./recorder.ts";

/** What an entry knows of a held action beyond its record. Neither digest may cover a generated value. */
export interface ApprovalBinding {
  /** A digest of all that the agent sent. */
  request: string;
  /** A digest of what the action would change, as it stands now. */
  state: string;
  preview: Preview;
}

/** What an approval would bind, and what may lift the hold. */
export interface HoldTerms extends ApprovalBinding {
  /** Given where the approval covers more than the action that was judged, such as the rest of its transaction. */
  record?: ActionRecord;
  /** Given where one action can be held at several points. */
  progress?: HoldProgress;
  /** A grant of sql.migrate stands in for the approval. */
  takesSqlGrant?: boolean;
  /** An approval is asked for, and one that is signed already is left for later. */
  onlyAsks?: boolean;
}

/** How far an action has got through its holds. An approval for a later one covers those before it, so each needs one signature. */
export class HoldProgress {
  /** The terms of the holds that were lifted: each one's digest, and how many had to sign. */
  readonly passed: string[] = [];
  grounds: string[] = [];
  /** The approval that was spent last, with all the holds that it covers. */
  spent: { id: string; parts: string[] } | undefined;
}

/** What has to be signed for these holds together. */
export function termsOfParts(parts: readonly string[]): Pick<Hold, "proofDigest" | "needed"> {
  const [only = "", ...later] = parts.map((part) => part.slice(0, part.indexOf("/")));
  const ofAll = () => demandingCommandLine(digestOf(JSON.stringify(parts)), [only, ...later].some(demandsCommandLine));
  return {
    proofDigest: later.length > 0 ? ofAll() : only,
    needed: Math.max(...parts.map((part) => Number(part.split("/")[1]))),
  };
}

/** An approval that has been asked for. */
export interface Hold extends Signable {
  needed: number;
}

const DIGEST_VERSION = 1;

const approversNeeded = ({ rules }: Decision): number => Math.max(1, ...rules.map(({ approvers = 1 }) => approvers));

const needsCommandLine = ({ rules }: Decision): boolean => rules.some(({ signWith }) => signWith === "command-line");

/** Whether a grant, or a yes at the host's prompt, can stand in for the approval. */
export const takesAnyOnePerson = (decision: Decision): boolean =>
  approversNeeded(decision) === 1 && !needsCommandLine(decision);

/** A temporary schema's number depends on the connection. */
const lasting = (text: string): string => text.replaceAll(/\bpg_temp_\d+/g, "pg_temp");

/** All that a signature binds. The proof's evidence is left out, since its byte counts vary with generated values. */
export function proofDigestOf(
  { run, parts: { policy, settings } }: Recorder,
  record: ActionRecord,
  { request, state }: ApprovalBinding,
): string {
  const { effects, hazards, proof } = record;
  const digest = digestOf(
    JSON.stringify([
      DIGEST_VERSION,
      run,
      request,
      state,
      effects.map(({ tool, op, subject, rows }) => JSON.stringify([tool, op, lasting(subject), rows])).toSorted(),
      hazards.map(({ kind, reason }) => (kind === "outside" ? lasting(reason) : kind)).toSorted(),
      proof?.obligations,
      [policy.current.digest, settings.gate.mode, settings.gate.floor, settings.gate.unprovable],
    ]),
  );
  return demandingCommandLine(digest, needsCommandLine(record));
}

/** The holds that the action has passed, and then this one. */
export function partsOf(recorder: Recorder, record: ActionRecord, terms: HoldTerms): string[] {
  return [...(terms.progress?.passed ?? []), `${proofDigestOf(recorder, record, terms)}/${approversNeeded(record)}`];
}
