import type { Effect, Obstacle } from "../../../oracle/effect.ts";
import { mayLoseData, objectsToLoss } from "../../../policy/builtins.ts";
import type { Policy } from "../../../policy/policy.ts";
import type { Statement } from "../classify/parse.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { Outcome } from "../wire/replies.ts";

/** What `belay.weigh_losses` says of one effect. */
interface Weighed {
  oid: number | null;
  /** As SQL. */
  name: string | null;
  /** `rows` is the plain case: data that was there before the run. */
  loss: NonNullable<Effect["spared"]> | Obstacle | "rows";
  /** The transaction holds a lock that keeps others from changing the answer. */
  firm: boolean;
}

/** An effect that was spared without a lock, so that a row may yet arrive before the statement takes its own. */
export interface Provisional extends Weighed {
  effect: Effect;
}

const sparable = (effect: Effect): boolean =>
  mayLoseData(effect) && !effect.assumed && typeof effect.table?.schema === "string";

/**
 * Spares a drop, a TRUNCATE or a write without WHERE from the built-in rules if it loses nothing but the run's own
 * work. A first look takes no lock, so that a refusal costs the application nothing. What passes is looked at again
 * under the statement's lock, and if it no longer holds, the commit is refused.
 */
export class Exemptions {
  constructor(
    private readonly internal: InternalQueries,
    private readonly policy: () => Policy | undefined,
  ) {}

  /** Whether a built-in rule would have anything to say about what the statement loses. */
  concerns({ facts }: Statement, { effects, standalone }: StatementPlan): boolean {
    // What commits by itself cannot be looked at again, and the effects of unparsed text are guesses.
    if (standalone || !effects.some(mayLoseData) || facts.some((fact) => fact.is === "effect")) return false;
    const policy = this.policy();
    return policy !== undefined && objectsToLoss(policy.rules, effects);
  }

  async foresee(plan: StatementPlan): Promise<{ plan: StatementPlan; provisional: Provisional[] }> {
    const effects = plan.effects.map((effect) => ({ ...effect }));
    const candidates = effects.filter(sparable).map((effect) => ({ effect }));
    const provisional = await this.#weigh(candidates, false);
    // The answer holds for this once, so the verdict is not to be cached.
    return { plan: { ...plan, effects, uncacheable: true }, provisional };
  }

  /** Runs the statement, and takes `spared` from each effect for which it did not hold. */
  async confirm(
    { capturesSchema }: StatementPlan,
    provisional: readonly Provisional[],
    send: () => Promise<Outcome>,
  ): Promise<Outcome> {
    if (provisional.length === 0) return send();
    // Capture has locked the tables that are about to lose values. Without it, a drop would leave nothing to look at.
    const unlocked = capturesSchema ? [] : provisional.filter(({ effect }) => effect.op === "drop");
    if (unlocked.length > 0) await this.internal.command(`lock table ${unlocked.map(({ name }) => name).join(", ")}`);
    const open = capturesSchema || unlocked.length > 0 ? await this.#weigh(provisional, false) : provisional;
    const outcome = await send();
    if (outcome === "done") await this.#weigh(open, true);
    return outcome;
  }

  /** Marks each effect, and returns those that are spared only provisionally. */
  async #weigh(asked: readonly { effect: Effect; oid?: number | null }[], latest: boolean): Promise<Provisional[]> {
    if (asked.length === 0) return [];
    const losses = asked.map(({ effect: { op, table, columns }, oid }) => ({ op, columns, oid, ...table }));
    const answers = await this.internal.call<Weighed[]>("weigh-losses", { losses, latest });
    return asked.flatMap(({ effect }, index) => {
      const answer = answers[index] ?? { oid: null, name: null, loss: "rows", firm: true };
      if (answer.loss === "empty" || answer.loss === "own") {
        effect.spared = answer.loss;
        return answer.firm ? [] : [{ effect, ...answer }];
      }
      delete effect.spared;
      if (answer.loss !== "rows") effect.obstacle = answer.loss;
      return [];
    });
  }
}
