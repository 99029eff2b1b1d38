// Conflicts in groups, so that a thousand can be read.
import { counted, printable } from "../../base/text.ts";
import { grouped } from "../../capture/journal/plan.ts";
import type { Conflict, UndoPlan } from "../../capture/undo-plan.ts";
import { indent, paint } from "../output.ts";
import { conflictLines } from "./rows.ts";

const EXAMPLES = 3;
/** So few are all shown. */
const FEW = 10;

/** One choice can fit all of a group. A rewritten cell's reason names its columns, which may call for different ones. */
export const groupKey = ({ kind, table, reason, choices }: Conflict): string =>
  JSON.stringify([kind, table, choices, kind === "cell-rewritten" && reason]);

/** `hasMore`: the plan left conflicts off its list, and some may belong here. */
export function groupLines(group: Conflict[], hasMore: boolean, examples = EXAMPLES): string[] {
  const [first] = group;
  if (!first || (group.length === 1 && !hasMore)) return group.flatMap(conflictLines);
  const what = group.every(({ reason }) => reason === first.reason) ? first.reason : first.kind;
  const count = `${hasMore ? "At least " : ""}${group.length.toLocaleString("en")}`;
  const heading = printable(`${count}${first.table === null ? "" : ` in ${first.table}`}: ${what}`);
  const unshown = group.length - examples;
  return [
    paint("bold", heading),
    ...indent([
      ...group.slice(0, examples).flatMap(conflictLines),
      ...(unshown > 0 ? [`… and ${unshown.toLocaleString("en")} more like these`] : []),
    ]),
  ];
}

export function conflictsLines({ conflicts, conflictCount }: UndoPlan): string[] {
  if (conflictCount === 0) return [];
  const unlisted = conflictCount - conflicts.length;
  const groups = [...grouped(conflicts, groupKey).values()];
  const examples = conflictCount <= FEW ? FEW : EXAMPLES;
  const isCut = groups.some((group) => group.length > examples);
  return [
    `${counted(conflictCount, "conflict")}:`,
    ...indent([
      ...groups.flatMap((group) => groupLines(group, unlisted > 0, examples)),
      ...(unlisted > 0 ? [`… and ${counted(unlisted, "more conflict")}, which are listed once these are settled`] : []),
      ...(isCut
        ? [`--json lists ${unlisted > 0 ? `the first ${conflicts.length.toLocaleString("en")}` : "them all"}.`]
        : []),
    ]),
  ];
}
