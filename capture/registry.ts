import type { ActionScope } from "../ledger/actions/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Entry } from "../oracle/effect.ts";
import { dump } from "./dump/resource.ts";
import { files } from "./files/resource.ts";
import { applyInTurn, joinPlans, sum } from "./join-plans.ts";
import { postgres } from "./postgres/resource.ts";
import { Resolver } from "./resolutions.ts";
import type { ActionFilter, Resource, ResourceType, Site } from "./resource.ts";
import { s3 } from "./s3/resource.ts";
import { tool } from "./tool/resource.ts";
import type { Conflict, RowChange, UndoPlan, UndoRequest, UndoResult } from "./undo-plan.ts";

/** In the order in which an undo applies them. */
export const RESOURCE_TYPES: readonly ResourceType[] = [postgres, tool, s3, files, dump];

export const typeOf = (id: string | undefined): ResourceType | undefined =>
  RESOURCE_TYPES.find((type) => type.id === id);

/** The id of the resource that an entry's actions belong to, unless they name another. */
export const resourceOfEntry = (entry: Entry): string | undefined =>
  RESOURCE_TYPES.find((type) => type.entry === entry)?.id;

/** The ids of those that are not tied to one home. */
export const SHARED_RESOURCES = RESOURCE_TYPES.flatMap(({ id, isShared }) => (isShared ? [id] : []));

export const openResources = (site: Site): Resources =>
  new Resources(
    site.ledger,
    RESOURCE_TYPES.flatMap((type) => type.open(site) ?? []),
    site.database,
  );

/** Stands in for a resource that could not be opened, so that the fence can still report on it. */
export function unreachable(type: ResourceType, error: unknown): Resource {
  const fail = () => Promise.reject(error);
  const undoing = { mayHaveChanged: fail, planUndo: fail, applyUndo: fail, disconnect: fail, outcomeOf: fail };
  const images = { rowsOf: fail, findActions: fail, expire: fail, forget: fail, inventory: fail };
  const marks = { place: null, read: fail, write: fail };
  return { id: type.id, type, isConfigured: true, sync: fail, ...undoing, ...images, marks, async close() {} };
}

function outOfReach(id: string): Conflict {
  const setting = typeOf(id)?.store?.setting;
  const reason = `it also changed the resource ${id}, ${setting ? `and ${setting} is not set` : "which this Belay does not know"}`;
  return { kind: "no-inverse", reason, table: null, key: null, before: null, agent: null, current: null };
}

/** The open resources by id. Each records what it has undone, so an undo that is killed resumes when it is repeated. */
export class Resources {
  constructor(
    private readonly ledger: Ledger,
    readonly all: readonly Resource[],
    /** One of them that someone else opened, and closes. */
    private readonly borrowed?: Resource,
  ) {}

  get(id: string | undefined): Resource | undefined {
    return this.all.find((resource) => resource.id === id);
  }

  /** Those with images outside the ledger, which the fence and backups look after. */
  get stores(): Resource[] {
    return this.all.filter(({ type, isConfigured }) => type.store && isConfigured);
  }

  async sync(ledger: Ledger): Promise<void> {
    await this.#each((resource) => resource.sync(ledger));
  }

  async planUndo(request: UndoRequest): Promise<UndoPlan> {
    const plans = await this.#each((resource) => resource.planUndo(request));
    return joinPlans([...plans, await this.#planUnreached(request)]);
  }

  /** Nothing is changed anywhere unless every plan is clear. The first resource's own check stands in for its plan. */
  async applyUndo(request: UndoRequest): Promise<UndoResult> {
    const isChanged = await this.#each((resource) => resource.mayHaveChanged(request));
    const changed = this.all.filter((_, at) => isChanged[at]);
    const unreached = await this.#planUnreached(request);
    const later = await Promise.all(changed.slice(1).map((resource) => resource.planUndo(request)));
    if ([unreached, ...later].some(({ blocked }) => blocked))
      return { ...(await this.planUndo(request)), blocked: true, applied: false };
    const parts = changed.map((resource) => () => resource.applyUndo(request));
    const result = await applyInTurn(request.direction, parts, (results) => joinPlans([...results, unreached]));
    // The turn of the later ones may not have come.
    return result.blocked ? { ...result, resolved: [...new Set(joinPlans([result, ...later]).resolved)] } : result;
  }

  async disconnect(runs: string[]): Promise<number> {
    return sum(await this.#each((resource) => resource.disconnect(runs)));
  }

  async rowsOf(action: string, limit: number): Promise<RowChange[]> {
    return (await this.get((await this.ledger.action(action))?.resource)?.rowsOf(action, limit)) ?? [];
  }

  /** With a scope, it asks only the resources that those actions may have changed. */
  async findActions(filter: ActionFilter, scope?: ActionScope): Promise<string[]> {
    const found = await this.#each(async (resource) =>
      !scope || (await resource.mayHaveChanged(scope)) ? resource.findActions(filter) : [],
    );
    return found.flat();
  }

  async expire(now: Date, straysBefore?: Date): Promise<number> {
    return sum(await this.#each((resource) => resource.expire(now, straysBefore)));
  }

  async forget(runs: string[]): Promise<number> {
    return sum(await this.#each((resource) => resource.forget(runs)));
  }

  async close(): Promise<void> {
    await this.#each(async (resource) => resource === this.borrowed || resource.close());
  }

  #each<T>(work: (resource: Resource) => Promise<T>): Promise<T[]> {
    return Promise.all(this.all.map(work));
  }

  /** An undo that passed over a resource which is not open here would look complete. */
  async #planUnreached(request: UndoRequest): Promise<UndoPlan> {
    const named = await this.ledger.resourcesToReverse(request, request.direction);
    const resolver = new Resolver(request);
    const conflicts = resolver.unkept(named.filter((id) => !this.get(id)).map(outOfReach));
    const blocked = conflicts.length > 0 && request.onConflict !== "skip";
    return { ...joinPlans([]), conflicts, conflictCount: conflicts.length, blocked, resolved: resolver.resolved };
  }
}
