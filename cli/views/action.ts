import type { ApprovalState } from "../../authority/approval-state.ts";
import { printable } from "../../base/text.ts";
import { erasureOf } from "../../ledger/actions/expiry.ts";
import type { Action } from "../../ledger/actions/records.ts";
import type { Rating } from "../../oracle/assess.ts";
import { describeEffect, type Effect } from "../../oracle/effect.ts";
import { OBLIGATIONS, outcomeOf, type Proof } from "../../oracle/proof.ts";
import type { Decision } from "../../policy/verdict.ts";
import type { ActionState } from "../../recovery/action-state.ts";
import { decisionText } from "../../recovery/decision-words.ts";
import { columns, graded, indent, paint } from "../output.ts";
import { formatTime } from "../time.ts";
import { shorten } from "./rows.ts";

function imageLines(action: Action): string[] {
  const erasure = erasureOf(action);
  if (erasure) return [paint("red", `I${erasure.slice(1)}, so it can no longer be undone.`)];
  const { images, status, expiresAt } = action;
  return images === "kept" && status !== "failed" && expiresAt
    ? [paint("dim", `Its images are kept until ${formatTime(expiresAt)}.`)]
    : [];
}

export const rating = ({ band, score }: Rating): string => `${graded(band)} (${score})`;

export const effectLine = (effect: Effect): string => printable(describeEffect(effect));

const labelled = (label: string, values: string[]) =>
  values.map((value, index) => [paint("dim", index ? "" : label), value]);

const proofLines = (proof: Proof): string[] =>
  columns(OBLIGATIONS.map((name) => [name, graded(outcomeOf(proof, name)), printable(proof.evidence[name])]));

export function decisionLines(decision: Decision, effects: Effect[], proof: Proof | null = null): string[] {
  return columns([
    ...labelled("effect", effects.map(effectLine)),
    ...labelled("band", [rating(decision), ...decision.reasons.map(printable)]),
    ...labelled(
      "rules",
      decision.rules.map(({ id, verdict }) => `${printable(id)}: ${graded(verdict)}`),
    ),
    ...labelled("verdict", [graded(decision.verdict), ...decision.grounds.map(printable)]),
    ...labelled("proof", proof ? proofLines(proof) : []),
  ]);
}

export const decisionLine = (decision: ApprovalState): string => printable(decisionText(decision, formatTime));

export function actionLines(action: Action & ActionState): string[] {
  const approval = action.approval ? `  approval ${action.approval}` : "";
  return [
    `${paint("bold", action.id)}  ${formatTime(action.at)}  ${graded(action.state)}${approval}`,
    ...indent([
      ...action.statements.map(printable),
      ...decisionLines(action, action.effects, action.proof),
      ...(action.decision ? [decisionLine(action.decision)] : []),
      ...imageLines(action),
    ]),
  ];
}

/** What the agent sent, or else what it did, in one short line. */
export function gist({ statements, effects }: Action): string {
  const text = statements.length > 0 ? statements : effects.map(({ op, subject }) => `${op} ${subject}`);
  return shorten(text.join("; ").replace(/\s+/g, " "), 80);
}
