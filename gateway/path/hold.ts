import { setTimeout as sleep } from "node:timers/promises";
import { type Signable, signersOf } from "../../authority/approvals.ts";
import type { Preview } from "../../ledger/approvals/approvals.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Decision, GateSettings } from "../../policy/verdict.ts";

/** What an entry knows of a held action beyond its record. Neither digest may cover a generated value. */
export interface ApprovalBinding {
  /** A digest of all that the agent sent. */
  request: string;
  /** A digest of what the action would change, as it stands now. */
  state: string;
  preview: Preview;
  /** Given where one action can be held at several points. */
  passage?: Passage;
}

/** How far an action has got through its holds. An approval for a later one covers those before it, so each needs one signature. */
export class Passage {
  /** The terms of the holds that were lifted: each one's digest, and how many had to sign. */
  readonly passed: string[] = [];
  grounds: string[] = [];
  /** The approval that was spent last, with all the holds that it covers. */
  spent: { id: string; parts: string[] } | undefined;
}

export const partOf = (proofDigest: string, needed: number): string => `${proofDigest}/${needed}`;

/** What has to be signed for these holds together. */
export function termsOfParts(parts: readonly string[]): Pick<Hold, "proofDigest" | "needed"> {
  const [only = "", ...later] = parts;
  return {
    proofDigest: later.length > 0 ? digestOf(JSON.stringify(parts)) : only.slice(0, only.indexOf("/")),
    needed: Math.max(...parts.map((part) => Number(part.split("/")[1]))),
  };
}

/** An approval that has been asked for. */
export interface Hold extends Signable {
  needed: number;
}

const DIGEST_VERSION = 1;
const POLL_MS = 100;

export const approversNeeded = ({ rules }: Decision): number =>
  Math.max(1, ...rules.map(({ approvers = 1 }) => approvers));

/** A temporary schema's number depends on the connection. */
const lasting = (text: string): string => text.replaceAll(/\bpg_temp_\d+/g, "pg_temp");

/** All that a signature binds. The proof's evidence is left out, since its byte counts vary with generated values. */
export function proofDigestOf(
  { run, policy, gate }: { run: string; policy: Policy; gate: GateSettings },
  { effects, hazards, proof }: ActionRecord,
  { request, state }: ApprovalBinding,
): string {
  return digestOf(
    JSON.stringify([
      DIGEST_VERSION,
      run,
      request,
      state,
      effects.map(({ tool, op, subject, rows }) => JSON.stringify([tool, op, lasting(subject), rows])).toSorted(),
      hazards.map(({ kind, reason }) => (kind === "outside" ? lasting(reason) : kind)).toSorted(),
      proof?.obligations,
      [policy.digest, gate.mode, gate.floor, gate.unprovable],
    ]),
  );
}

/** `retry`: it is signed, or it has been spent or replaced. Undefined if the signal ended the wait first. */
export async function decisionOn(
  ledger: Ledger,
  hold: Hold,
  signal: AbortSignal,
): Promise<"retry" | "denied" | undefined> {
  for (;;) {
    await sleep(POLL_MS, undefined, { signal }).catch(() => {});
    if (signal.aborted) return undefined;
    const status = await ledger.approvalStatus(hold.id);
    if (status === "denied") return status;
    if (status !== "pending" || (await signersOf(ledger, hold)).length >= hold.needed) return "retry";
  }
}
