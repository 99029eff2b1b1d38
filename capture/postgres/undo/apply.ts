import type pg from "pg";
import type { Backend } from "../../../base/backend.ts";
import { applyInTurn, sum } from "../../join-plans.ts";
import type { UndoRequest, UndoResult } from "../../undo-plan.ts";
import { inTransaction, rowOf, run } from "../query.ts";
import type { ViewReference } from "../schema/recipe.ts";
import { Blockers, forgetWrites } from "./blockers.ts";
import { chooseActions } from "./gather.ts";
import { joinPlans } from "./plan.ts";
import { previewUndo } from "./preview.ts";
import { loadSchemaSteps } from "./schema-step.ts";
import { OutOfRoom } from "./sequence.ts";
import { Steps, withSteps } from "./steps.ts";
import { undoPatiently } from "./transaction.ts";
import type { TriggerPolicy } from "./trigger-policy.ts";
import type { Choice } from "./workspace.ts";

/** One transaction where its locks allow, which killed at any point has changed nothing. Otherwise several. */
class Undoing {
  #steps?: Steps;
  /** How many steps have had their turn. */
  #taken = 0;
  readonly #staleViews: ViewReference[] = [];

  constructor(
    private readonly client: pg.Client,
    private readonly request: UndoRequest,
    private readonly policy: TriggerPolicy,
    private readonly blockers: Blockers,
  ) {}

  async run(): Promise<UndoResult> {
    const whole = await this.#transaction(async (choice) => {
      const changes = await loadSchemaSteps(this.client);
      this.#steps = await Steps.of(choice, changes);
      if (this.#steps && this.#steps.count > 1) return undefined;
      return undoPatiently({ ...choice, room: this.#steps?.roomToKeep }, changes, this.blockers);
    });
    return whole ?? this.#inSteps(this.#steps!);
  }

  /** Undefined, with nothing changed, if it has to be done in smaller steps. */
  async #transaction(work: (choice: Choice) => Promise<UndoResult | undefined>): Promise<UndoResult | undefined> {
    const { client, request, policy } = this;
    try {
      return await this.blockers.restarting(() =>
        inTransaction(client, async () => {
          await run(client, "take-turn");
          return work(await chooseActions(client, request, policy));
        }),
      );
    } catch (error) {
      if (!(error instanceof OutOfRoom)) throw error;
      this.#steps?.shrink();
      return undefined;
    }
  }

  async #inSteps(steps: Steps): Promise<UndoResult> {
    // A conflict that can be foreseen must not leave half of the run undone.
    const plan = await previewUndo(this.client, this.request, this.policy);
    if (plan.blocked) return { ...plan, applied: false };

    const next = () => this.#nextStep(steps);
    function* turns() {
      while (steps.next) yield next;
    }
    const result = await applyInTurn(this.request.direction, turns(), (results) => ({
      ...results.reduce((all, one) => ({ ...one, ...joinPlans(all, one) })),
      actions: plan.actions,
      actionsLeft: sum(results.map(({ actionsLeft = 0 }) => actionsLeft)),
    }));
    return withSteps(result, this.#taken + steps.count);
  }

  async #nextStep(steps: Steps): Promise<UndoResult> {
    const { client } = this;
    const step = { ...steps.next!, staleViews: this.#staleViews };
    await forgetWrites(client);
    const result = await this.#transaction(async (choice) => {
      const { actions } = await rowOf<{ actions: number }>(client, "undo/keep-actions", step.actions);
      // Those are about the whole undo, and are told once.
      const obstacles = this.#taken === 0 ? choice.obstacles : [];
      const part = { ...choice, actions, obstacles, step, room: steps.roomToKeep };
      return undoPatiently(part, await loadSchemaSteps(client), this.blockers);
    });
    if (!result) return this.#nextStep(steps);
    this.#taken++;
    steps.advance();
    this.blockers.nextStep();
    // The rest of a part's action is not left, but next.
    return step.after === undefined ? result : { ...result, actionsLeft: 0 };
  }
}

export async function applyUndo(
  client: pg.Client,
  request: UndoRequest,
  backend: Backend,
  policy: TriggerPolicy,
): Promise<UndoResult> {
  using blockers = await Blockers.of(client, request, backend);
  return await new Undoing(client, request, policy, blockers).run();
}
