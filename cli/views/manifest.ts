import { counted, printable } from "../../base/text.ts";
import { nextCommands, type Purpose } from "../../gateway/manifests/next-commands.ts";
import type { ManifestView, EffectView } from "../../gateway/manifests/view.ts";
import { graded, indent, paint, table } from "../output.ts";
import { formatTime } from "../time.ts";
import { decisionLine, effectLine, rating } from "./action.ts";
import { PREFIX_LENGTH } from "./approval.ts";
import { shorten } from "./rows.ts";

interface Shell {
  commandLine(words: string): string;
}

const short = (digest: string) => digest.slice(0, PREFIX_LENGTH);

function stepLines(step: EffectView, at: number): string[] {
  const { kind, action, state, text, before, after, effects, outstanding, obstacles } = step;
  const progress = state === "waiting" || state === "not-executed" ? "not executed" : `${state}, as ${action}`;
  return [
    `${at + 1}. ${printable(text ?? kind)}`,
    ...indent([
      ...effects.map(effectLine),
      ...(before && after ? [paint("dim", `before ${short(before)}, expected after ${short(after)}`)] : []),
      outstanding ? paint("red", `OUTSTANDING: ${progress}`) : progress,
      ...indent(obstacles.map(printable)),
    ]),
  ];
}

const LEAD_INS: Record<Purpose, string> = {
  approve: "To approve, a person runs:",
  execute: "To execute:",
  settle: "It is being committed, or was interrupted. To settle it:",
  undo: "Committed. To take it back:",
  compensate: "Mend the cause, then try the compensation again:",
  overwrite: "Or see what a person can overwrite:",
};

/** Empty where the lead-in of the next command says it. */
function conclusion({ status, reason, approval, steps }: ManifestView): string[] {
  const why = reason ? `: ${printable(reason)}` : "";
  const left = steps.flatMap(({ outstanding }, at) => (outstanding ? [`effect ${at + 1}`] : []));
  return {
    prepared: [
      approval.status === "pending"
        ? "Nothing has been changed."
        : `Its approval is ${approval.status}, so it cannot be committed.`,
      ...(approval.by.length > 0 ? [decisionLine(approval)] : []),
    ],
    void: [`It is void, and nothing was done${why}.`],
    committing: [],
    committed: [],
    undone: ["What it did has been undone."],
    "partly-undone": ["Part of what it did has been undone."],
    failed: [`Nothing was changed${why}.`],
    compensated: [`It was not committed${why}. All that it had done was taken back.`],
    outstanding: [`It was not committed${why}. Still outstanding: ${left.join(", ")}.`],
  }[status];
}

export const manifestLines = (manifest: ManifestView, shell: Shell): string[] => [
  `${paint("bold", manifest.id)}  ${graded(manifest.state)}  ${manifest.run}  ${rating(manifest)}  digest ${short(manifest.proofDigest)}`,
  ...indent(manifest.steps.flatMap(stepLines)),
  ...conclusion(manifest),
  ...nextCommands(manifest).map(({ purpose, words }) => `${LEAD_INS[purpose]} ${shell.commandLine(words)}`),
];

export const manifestTable = (manifests: ManifestView[]): string[] =>
  table(
    ["MANIFEST", "PREPARED", "RUN", "STATUS", "EFFECTS"],
    manifests.map(({ id, createdAt, run, state, steps }) => [
      id,
      formatTime(createdAt),
      run,
      graded(state),
      steps.length > 1 ? counted(steps.length, "effect") : shorten(steps[0]?.text ?? steps[0]?.kind ?? "", 60),
    ]),
  );
