// Asks a person on a terminal what to do about each conflict.
import { counted } from "../../../base/text.ts";
import { grouped } from "../../../capture/journal/plan.ts";
import { choicesFor } from "../../../capture/resolutions.ts";
import {
  type Conflict,
  conflictId,
  type Resolution,
  type UndoPlan,
  type UndoRequest,
} from "../../../capture/undo-plan.ts";
import { RESOLUTIONS } from "../../../recovery/undo-words.ts";
import { columns, indent, print } from "../../output.ts";
import { choose } from "../../prompt.ts";
import { groupKey, groupLines } from "../../views/conflicts.ts";

type Answer = Resolution | "each" | "stop";

const MEANINGS: Record<Answer, string> = {
  ...RESOLUTIONS,
  each: "decide them one by one",
  stop: "change nothing",
};

export class Decisions {
  readonly resolutions: Map<string, Resolution>;
  /** A plan lists only its first conflicts, so a group's choice also stands for those that the next plans list. */
  readonly #byGroup = new Map<string, Resolution>();
  readonly #failed = new Map<string, Resolution[]>();
  readonly #explained = new Set<Answer>();

  constructor(
    private readonly direction: UndoRequest["direction"],
    given?: ReadonlyMap<string, Resolution>,
  ) {
    this.resolutions = new Map(given);
  }

  /** Gets a choice for every conflict that the plan lists. False if one has none to offer, or the person stops. */
  async settle({ conflicts, conflictCount }: UndoPlan): Promise<boolean> {
    for (const id of new Set(conflicts.map(conflictId))) {
      const tried = this.resolutions.get(id);
      if (tried) this.#failed.set(id, [...(this.#failed.get(id) ?? []), tried]);
    }
    if (conflicts.length === 0 || conflicts.some((conflict) => this.#offers(conflict).length === 0)) return false;

    const hasMore = conflictCount > conflicts.length;
    const groups = grouped(conflicts, (conflict) => groupKey(conflict) + this.#offers(conflict).join());
    if ([...groups.keys()].some((key) => !this.#byGroup.has(key)))
      print(
        [`${counted(conflictCount, "conflict")} to decide. Nothing is changed until you confirm the plan.`],
        process.stderr,
      );
    for (const [key, group] of groups) {
      const answer = this.#byGroup.get(key) ?? (await this.#ask(group, hasMore));
      if (answer !== "each" && answer !== "stop") this.#byGroup.set(key, answer);
      for (const conflict of group) {
        const choice = answer === "each" ? await this.#ask([conflict], false) : answer;
        if (choice === "stop" || choice === "each") return false;
        this.resolutions.set(conflictId(conflict), choice);
      }
    }
    // Whatever turns up after the last of them is new, and is asked about.
    if (!hasMore) this.#byGroup.clear();
    return true;
  }

  /** Without the choices that were tried, and left the conflict standing. */
  #offers(conflict: Conflict): Resolution[] {
    const failed = this.#failed.get(conflictId(conflict)) ?? [];
    return choicesFor(conflict, this.direction).filter((choice) => !failed.includes(choice));
  }

  async #ask(group: Conflict[], hasMore: boolean): Promise<Answer> {
    const isMany = group.length > 1 || hasMore;
    const offers = group.slice(0, 1).flatMap((conflict) => this.#offers(conflict));
    const answers: Answer[] = [...offers, ...(isMany ? ["each" as const] : []), "stop"];
    const legend = answers.filter((answer) => !this.#explained.has(answer)).map((answer) => [answer, MEANINGS[answer]]);
    for (const answer of answers) this.#explained.add(answer);
    print(
      ["", ...groupLines(group, hasMore), ...(legend.length > 0 ? ["", ...indent(columns(legend))] : [])],
      process.stderr,
    );
    return (await choose(isMany ? "For all of this kind?" : "For this one?", answers)) ?? "stop";
  }
}
