import type { UndoPlan } from "../../undo-plan.ts";
import { call } from "../query.ts";
import type { ViewReference } from "../schema/recipe.ts";
import { refreshShown } from "../schema/script.ts";
import type { Place } from "./gather.ts";
import { planOf } from "./plan.ts";
import { type SchemaStep, settleSchemaStep } from "./schema-step.ts";
import type { Choice } from "./workspace.ts";

/** Where `belay.record_refreshes` keeps the views that a transaction refreshed. */
const REFRESHES_STEP = -2;

/** The materialized views that an undo has to refresh, once all rows are back. */
export class StaleViews {
  readonly #views: ViewReference[] = [];

  constructor(private readonly choice: Choice) {}

  /** Takes the steps that only refreshed, and gives back the rest. */
  async takeFrom<Cut extends Place>(cuts: (Cut | SchemaStep)[]): Promise<(Cut | SchemaStep)[]> {
    const onlyRefreshes = (cut: Cut | SchemaStep): cut is SchemaStep => cut.step === REFRESHES_STEP && "inverse" in cut;
    const taken = cuts.filter(onlyRefreshes);
    for (const step of taken) await settleSchemaStep(this.choice.client, step);
    await this.add(taken.flatMap(({ inverse }) => inverse.refreshes ?? []));
    return cuts.filter((cut) => !onlyRefreshes(cut));
  }

  /** They are looked up at once, since the rest of the undo may rename them. */
  async add(views: ViewReference[] = []): Promise<void> {
    if (views.length === 0) return;
    this.#views.push(...(await call<ViewReference[]>(this.choice.client, "find_views", JSON.stringify(views))));
  }

  /** For a dry run. */
  get plan(): UndoPlan {
    return this.#planOf([...new Set(this.#views.map(({ name }) => name))].map((name) => ({ name, failure: null })));
  }

  async refresh(): Promise<UndoPlan> {
    const { client, step } = this.choice;
    step?.staleViews.push(...this.#views);
    // The rows that came back after an earlier step have left its views stale again.
    const views = step?.isLast ? step.staleViews : this.#views;
    return this.#planOf(views.length > 0 ? await call(client, "refresh_views", JSON.stringify(views)) : []);
  }

  #planOf(outcomes: { name: string; failure: string | null }[]): UndoPlan {
    return {
      ...planOf({ ...this.choice, obstacles: [] }),
      schema: outcomes.flatMap(({ name, failure }) => (failure ? [] : refreshShown(name))),
      notes: outcomes.flatMap(({ name, failure }) => (failure ? `${name} could not be refreshed: ${failure}` : [])),
    };
  }
}
