import { Failure, messageOf } from "../base/errors.ts";
import { MOST_CONFLICTS } from "../capture/undo-plan.ts";
import type { ActionFilter, Resource } from "../capture/resource.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "../capture/undo-plan.ts";
import type { Ledger } from "../ledger/ledger.ts";

const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

export function joinPlans(plans: UndoPlan[]): UndoPlan {
  const threats = [...new Set(plans.flatMap((plan) => plan.threats ?? []))];
  const damaged = plans.flatMap((plan) => plan.damaged ?? []);
  return {
    actions: sum(plans.map(({ actions }) => actions)),
    tables: plans.flatMap(({ tables }) => tables),
    places: plans.flatMap(({ places = [] }) => places),
    sample: plans.flatMap(({ sample }) => sample),
    schema: plans.flatMap(({ schema }) => schema),
    notes: plans.flatMap(({ notes }) => notes),
    ...(threats.length > 0 && { threats }),
    ...(damaged.length > 0 && { damaged }),
    conflicts: plans.flatMap(({ conflicts }) => conflicts).slice(0, MOST_CONFLICTS),
    conflictCount: sum(plans.map(({ conflictCount }) => conflictCount)),
    blocked: plans.some(({ blocked }) => blocked),
  };
}

/** Several resources as one. Each records what it has undone, so an undo that is killed resumes when it is repeated. */
export class Resources implements Resource {
  /** The first has to be atomic, or the only one: its own check under locks stands in for a plan. */
  constructor(private readonly members: Resource[]) {}

  #each<T>(work: (member: Resource) => Promise<T>): Promise<T[]> {
    return Promise.all(this.members.map(work));
  }

  async sync(ledger: Ledger): Promise<void> {
    await this.#each((member) => member.sync(ledger));
  }

  async planUndo(request: UndoRequest): Promise<UndoPlan> {
    return joinPlans(await this.#each((member) => member.planUndo(request)));
  }

  /** Nothing is changed anywhere unless every member's plan is clear. */
  async applyUndo(request: UndoRequest): Promise<UndoResult> {
    const plans = await Promise.all(this.members.slice(1).map((member) => member.planUndo(request)));
    if (plans.some(({ blocked }) => blocked))
      return { ...(await this.planUndo(request)), blocked: true, applied: false };

    const results: UndoResult[] = [];
    const begun = () => results.some(({ applied, partial }) => applied || partial);
    for (const member of this.members) {
      const result = await member.applyUndo(request).catch((error: unknown) => {
        if (!begun()) throw error;
        throw new Failure(
          `The ${request.direction} stopped part of the way: ${messageOf(error)}. Repeat it to finish.`,
        );
      });
      results.push(result);
      if (result.blocked) return { ...joinPlans(results), applied: false, ...(begun() && { partial: true }) };
    }
    return { ...joinPlans(results), applied: begun() };
  }

  async disconnect(runs: string[]): Promise<number> {
    return sum(await this.#each((member) => member.disconnect(runs)));
  }

  async rowsOf(action: string, limit: number): Promise<RowChange[]> {
    return (await this.#each((member) => member.rowsOf(action, limit))).flat().slice(0, limit);
  }

  async findActions(filter: ActionFilter): Promise<string[]> {
    return (await this.#each((member) => member.findActions(filter))).flat();
  }

  async expire(now: Date, straysBefore?: Date): Promise<number> {
    return sum(await this.#each((member) => member.expire(now, straysBefore)));
  }

  async forget(runs: string[]): Promise<number> {
    return sum(await this.#each((member) => member.forget(runs)));
  }

  /** Whoever opened a member closes it. */
  async close(): Promise<void> {}
}
