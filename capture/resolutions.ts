// A person's choices for conflicts, outside the rows of a database.
import { type Conflict, conflictId, type Resolution, type UndoRequest } from "./undo-plan.ts";

/** A redo cannot keep, since its actions count as committed afterwards. */
export const choicesFor = ({ kind, choices }: Conflict, direction: UndoRequest["direction"]): Resolution[] =>
  (choices ?? (kind === "rejected" ? [] : ["keep" as const])).filter((one) => direction === "undo" || one !== "keep");

/** Looks up the choice for each conflict, and remembers those that it found. */
export class Resolver {
  readonly #met = new Set<string>();

  constructor(private readonly request: Pick<UndoRequest, "direction" | "resolutions">) {}

  get resolved(): string[] {
    return [...this.#met];
  }

  /** `unoffered` settles nothing: the conflict stays, whatever `onConflict` says. */
  choiceFor(conflict: Conflict): Resolution | "unoffered" | undefined {
    const { direction, resolutions } = this.request;
    if (!resolutions?.size) return undefined;
    const id = conflictId(conflict);
    const choice = resolutions.get(id);
    if (!choice) return undefined;
    this.#met.add(id);
    return choicesFor(conflict, direction).includes(choice) ? choice : "unoffered";
  }

  /** Those that no one chose to keep. */
  unkept(conflicts: Conflict[]): Conflict[] {
    return conflicts.filter((conflict) => this.choiceFor(conflict) !== "keep");
  }
}
