import { Failure, messageOf } from "../../base/errors.ts";
import type { Resources } from "../../capture/registry.ts";
import type { Resource } from "../../capture/resource.ts";
import type { Part } from "../../ledger/actions/manifests.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { applyUndo } from "../../recovery/undo.ts";
import { Gatekeeper, type GateParts } from "../path/gatekeeper.ts";
import { writeBlocker } from "../path/write-blockers.ts";
import type { Executor, Outcome, PendingEffect, Prepared, Spec } from "./kind.ts";
import { type Plan, recordOf } from "./plan.ts";
import { definitionOf, resourceIdOf } from "./specs.ts";

export interface CommitParts extends GateParts {
  executorOf: (spec: Spec) => Promise<Executor>;
  /** All that a run can have changed. */
  resources: () => Promise<Resources>;
}

interface Position {
  at: number;
  part: Part;
  effect: Prepared;
}

const NAMED_CONFLICTS = 10;
const MISSES: Record<Exclude<Outcome, "applied">, string> = {
  "not-applied": "it changed nothing",
  diverged: "its result is not the one that was rehearsed",
};

export const mayStand = ({ state }: Part): boolean => state === "sent" || state === "applied" || state === "diverged";

/** Takes an approved manifest to its end. Progress is on disk before each move, and the caller holds its lease. */
export class Commit {
  readonly #positions: Position[];

  constructor(
    private readonly parts: CommitParts,
    private readonly plan: Plan,
  ) {
    this.#positions = plan.detail.steps.flatMap((effect, at) => {
      const part = plan.parts[at];
      return part ? [{ at, part, effect }] : [];
    });
  }

  async run(record: ActionRecord): Promise<void> {
    this.plan.status = "committing";
    await this.#save();
    for (const position of this.#positions) {
      const fault = await this.#send(position, record).catch(messageOf);
      if (fault === undefined) continue;
      this.plan.detail.reason = `effect ${position.at + 1} failed: ${fault.replace(/\.$/, "")}`;
      break;
    }
    await this.settle();
  }

  /** Finds out what became of an effect that was sent, and takes all back unless all is done. It sends nothing. */
  async settle(): Promise<void> {
    const { plan } = this;
    const obstacles: Record<number, string[]> = {};
    for (const position of this.#positions.filter(({ part }) => part.state === "sent"))
      await this.#observe(position).catch((error: unknown) => {
        obstacles[position.at] = [`whether it took effect is not known: ${messageOf(error)}`];
      });
    if (plan.status === "committing" && plan.parts.every(({ state }) => state === "applied")) {
      [plan.status, plan.detail.reason] = ["committed", undefined];
      return this.#save();
    }
    plan.detail.reason ??= "the commit was interrupted";
    await this.#save();
    for (const position of this.#positions.toReversed()) {
      const { at, part, effect } = position;
      if (part.state === "applied" || part.state === "diverged") {
        const found = await this.#compensate(position).catch((error: unknown) => [messageOf(error)]);
        if (found.length > 0) obstacles[at] = found;
        await this.#save();
      } else if (part.state === "waiting" || part.state === "not-applied") await discard(this.parts, [effect]);
    }
    const didChange = plan.parts.some(({ state }) => state === "compensated");
    plan.status = plan.parts.some(mayStand) ? "outstanding" : didChange ? "compensated" : "failed";
    plan.detail.obstacles = obstacles;
    await this.#save();
  }

  /** Gives what went wrong. */
  async #send(position: Position, record: ActionRecord): Promise<string | undefined> {
    const [{ part, effect }, { ledger }] = [position, this.parts];
    const kind = await this.parts.executorOf(effect.spec);
    const blocker = await writeBlocker(ledger, [effect.run], "fresh");
    if (blocker) return blocker;
    if ((await ledger.run(effect.run))?.revokedAt) return `run ${effect.run} has been revoked`;
    if ((await kind.liveState(effect)) !== effect.before) return "what it acts on changed during the commit";
    part.state = "sent";
    await this.#save();
    const execution = {
      gatekeeper: new Gatekeeper(this.parts, definitionOf(effect.spec).entry, effect.run),
      record: recordOf(this.plan, effect, record),
      recordAs: (action: string) => {
        part.action = effect.action = action;
        return this.#save();
      },
      amend: (saved: unknown) => {
        effect.saved = saved;
        return this.#save();
      },
    };
    const fault = await kind.execute(effect, execution).then(() => undefined, messageOf);
    const outcome = await this.#observe(position);
    return outcome === "applied" ? undefined : (fault ?? MISSES[outcome]);
  }

  async #observe({ part, effect }: Position): Promise<Outcome> {
    const kind = await this.parts.executorOf(effect.spec);
    const resources = await this.parts.resources();
    let outcome = await (kind.outcome?.(effect) ??
      resourceOf(resources, effect.spec).outcomeOf(effect.action, this.parts.ledger));
    await resources.sync(this.parts.ledger);
    // An action is on record before it changes anything, so without one the change is someone else's.
    if (outcome === "diverged" && !(await this.parts.ledger.action(effect.action))) outcome = "not-applied";
    part.state = outcome;
    await this.#save();
    return outcome;
  }

  /** Gives what stands in the way. It never overwrites someone else's later work. */
  async #compensate({ part, effect }: Position): Promise<string[]> {
    const { ledger, resources, executorOf } = this.parts;
    const undo = { id: effect.action, direction: "undo", onConflict: "abort" } as const;
    const { blocked, conflicts, conflictCount, irreversible } = await applyUndo(ledger, await resources(), undo);
    if (blocked) {
      const named = conflicts
        .slice(0, NAMED_CONFLICTS)
        .map(
          ({ table, key, reason }) => `${[table, ...Object.values(key ?? {})].filter(Boolean).join(" ")}: ${reason}`,
        );
      return conflictCount > named.length
        ? [...named, `and ${conflictCount - named.length} more`]
        : named.length > 0
          ? named
          : ["its undo was stopped"];
    }
    const isUndone = (await ledger.action(effect.action))?.status === "undone" && irreversible.length === 0;
    if (!isUndone && (await (await executorOf(effect.spec)).liveState(effect)) !== effect.before)
      return [
        "it is not as it was before, and no image accounts for that",
        ...irreversible.flatMap((one) => one.reasons),
      ];
    part.state = "compensated";
    return [];
  }

  #save(): Promise<void> {
    return this.parts.ledger.manifests.save(this.plan);
  }
}

function resourceOf(resources: Resources, spec: Spec): Resource {
  const id = resourceIdOf(spec);
  const resource = resources.get(id);
  if (resource) return resource;
  throw new Failure(`The resource ${id} cannot be reached from here. Use the home and the settings of its gateway.`);
}

/** An image that cannot be erased now goes with retention. */
export async function discard({ resources, log }: CommitParts, steps: readonly PendingEffect[]) {
  for (const { spec, action } of steps)
    await resources()
      .then((all) => resourceOf(all, spec).discard?.(action))
      .catch((error: unknown) => log.warn({ action }, `An unused image was kept: ${messageOf(error)}`));
}
