import { printable, tally } from "../../base/text.ts";
import { type ActionLine, actionPage, type RunBranch, runPage, overallStatus } from "../../control/console/activity.ts";
import { approvalPage } from "../../control/console/decisions.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { refusedOf } from "../../recovery/action-state.ts";
import { graded, paint, table } from "../output.ts";
import { formatTime } from "../time.ts";
import { rating } from "./action.ts";
import { shorten } from "./rows.ts";

const MOST_APPROVALS = 3;
const MOST_ACTIONS = 40;

export type Picture = Awaited<ReturnType<typeof pictureOf>>;

export const pictureOf = async (ledger: Ledger) => ({
  ...(await overallStatus(ledger)),
  runs: (await runPage(ledger)).items,
  approvals: (await approvalPage(ledger)).items.map(({ id, run, state, next }) => ({ id, run, state, next })),
  actions: (await actionPage(ledger, ledger.consoleQueries.actions, { limit: MOST_ACTIONS })).items,
});

function alarms({ fence, freeze, countdowns, totals }: Picture, belay: string): string[] {
  return [
    fence && `FENCED: ${fence.causes.join("; ")}. Writes are refused. See: ${belay}fence status`,
    freeze && `FROZEN${freeze.reason ? `: ${freeze.reason}` : ""}. Writes are refused. To end it: ${belay}thaw`,
    ...countdowns.map(({ id, name, run }) => `${name} of ${run} is about to start. To stop it: ${belay}cancel ${id}`),
    totals.doubts > 0 && `In doubt: ${tally(totals.doubts)}. See: ${belay}machine status`,
    totals.outstanding > 0 && `Manifests left half done: ${tally(totals.outstanding)}. See: ${belay}manifests`,
  ].flatMap((line) => (line ? [paint("red", printable(line))] : []));
}

const runCells = ({ id, name, depth, counts, ceiling, state, revokedAt }: RunBranch) => [
  depth > 0 ? `${"  ".repeat(depth - 1)}└ ${id}` : id,
  shorten(name ?? "", 24),
  ...[counts.committed, counts["partly-undone"], counts.undone, refusedOf(counts)].map(tally),
  rating(ceiling),
  graded(state) + (revokedAt ? ", revoked" : ""),
];

const actionCells = ({ at, runName, entry, state, band, text }: ActionLine) => [
  formatTime(at).slice(-8),
  shorten(runName, 26),
  entry,
  graded(state),
  graded(band),
  shorten(text.replace(/[ \t\r\n]+/g, " "), 100),
];

/** Within `height`, the runs get up to half of what the alarms leave, and the actions the rest. */
export function watchLines(picture: Picture, belay: string, height = Infinity): string[] {
  const { totals, runs, approvals, actions } = picture;
  const facts = `runs ${tally(totals.runs)}, harder to undo ${tally(totals.troubled)}, held ${tally(totals.approvals)}`;
  const top = [
    `${paint("bold", "Belay")}  ${facts}`,
    ...alarms(picture, belay),
    ...approvals.slice(0, MOST_APPROVALS).map(({ id, state, next: { text, command } }) => {
      const run = command ? ` Run: ${command.replace("belay ", () => belay)}` : "";
      return `${graded(state)} ${printable(`${id}: ${text}${run}`)}`;
    }),
    "",
  ];
  if (runs.length === 0) return [...top, "There are no runs yet."];
  const shown = runs.slice(0, Math.max(1, (height - top.length) / 2 - 2));
  return [
    ...top,
    ...table(["RUN", "NAME", "COMMITTED", "PARTLY", "UNDONE", "REFUSED", "CEILING", "STATE"], shown.map(runCells)),
    ...(shown.length < totals.runs ? [paint("dim", `… ${printable(belay)}runs lists them all`)] : []),
    "",
    ...table(["TIME", "RUN", "ENTRY", "STATUS", "BAND", "ACTION"], actions.map(actionCells)),
  ].slice(0, height);
}
