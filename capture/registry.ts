import { resourceOfDatabase } from "../base/database-settings.ts";
import { Failure, messageOf } from "../base/errors.ts";
import type { ActionScope } from "../ledger/actions/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { databaseOf, type Entry } from "../oracle/effect.ts";
import { dump } from "./dump/resource.ts";
import { files } from "./files/resource.ts";
import { applyInTurn, joinPlans, sum } from "./join-plans.ts";
import { ownDatabase } from "./own-database/resource.ts";
import { postgres, postgresNamed } from "./postgres/resource.ts";
import { Resolver } from "./resolutions.ts";
import type { ActionFilter, Resource, ResourceType, Site } from "./resource.ts";
import { s3 } from "./s3/resource.ts";
import { tool } from "./tool/resource.ts";
import type { Conflict, RowChange, UndoPlan, UndoRequest, UndoResult } from "./undo-plan.ts";

/** In the order in which an undo applies them. */
export const RESOURCE_TYPES: readonly ResourceType[] = [postgres, tool, s3, files, ownDatabase, dump];

export function typeOf(id: string | undefined): ResourceType | undefined {
  const [, name] = /^postgres:(.+)$/.exec(id ?? "") ?? [];
  return name ? postgresNamed(name) : RESOURCE_TYPES.find((type) => type.id === id);
}

/** The id of the resource that an entry's actions belong to, unless they name another. */
export const resourceOfEntry = (entry: Entry): string | undefined =>
  RESOURCE_TYPES.find((type) => type.entry === entry)?.id;

/** The ids of those that are not tied to one home. */
export const SHARED_RESOURCES = RESOURCE_TYPES.flatMap(({ id, isShared }) => (isShared ? [id] : []));

export function openResources(site: Site): Resources {
  const { ledger, databases = [], warn } = site;
  const others = RESOURCE_TYPES.flatMap((type) => type.open?.(site) ?? []);
  return new Resources(ledger, [...databases, ...others], databases, warn);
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
    /** Those of them that someone else opened, and closes. */
    readonly databases: readonly Resource[] = [],
    private readonly warn: (message: string) => void = () => {},
  ) {}

  get(id: string | undefined): Resource | undefined {
    return this.all.find((resource) => resource.id === id);
  }

  /** Those with images outside the ledger, which the fence and backups look after. */
  get stores(): Resource[] {
    return this.all.filter(({ type, isConfigured }) => type.store && isConfigured);
  }

  async sync(ledger: Ledger): Promise<void> {
    await this.#each((resource) => this.#unlessDown(resource, resource.sync(ledger), undefined));
  }

  /** Syncs, and gives these resources without those of several databases that are down, and why each is, by id. */
  async answering(): Promise<{ resources: Resources; down: Map<string, string> }> {
    const down = new Map<string, string>();
    await this.#each((resource) =>
      resource.sync(this.ledger).catch((error: unknown) => {
        if (!this.#isOneOfSeveral(resource)) throw error;
        down.set(resource.id, `database ${databaseOf({ resource: resource.id })} is down: ${messageOf(error)}`);
      }),
    );
    const isUp = ({ id }: Resource) => !down.has(id);
    return { resources: new Resources(this.ledger, this.all.filter(isUp), this.databases, this.warn), down };
  }

  /** All but the databases in which these actions are known to have done nothing, so that those may be down. */
  async concernedBy(scope: ActionScope & Pick<UndoRequest, "selection">): Promise<Resource[]> {
    if (this.databases.length < 2) return [...this.all];
    const visited = await this.ledger.visitedBy(scope.runs);
    const recorded = Object.keys(await this.ledger.countCaptured(scope));
    // Visits are noted only while there are several databases. Before that, there was only the main one.
    const ids = new Set([...recorded, ...(scope.action ? [] : visited.length > 0 ? visited : [postgres.id])]);
    const isConcerned = ({ id }: Resource) => ids.has(id) && !this.#leavesOut(scope.selection?.tables, id);
    return this.all.filter((resource) => isConcerned(resource) || !this.databases.includes(resource));
  }

  async planUndo(request: UndoRequest): Promise<UndoPlan> {
    const plans = await this.#each((resource) => resource.planUndo(request), await this.concernedBy(request));
    return joinPlans([...plans, await this.#planUnreached(request)]);
  }

  /** Nothing is changed anywhere unless every plan is clear. The first resource's own check stands in for its plan. */
  async applyUndo(request: UndoRequest): Promise<UndoResult> {
    const concerned = await this.concernedBy(request);
    const isChanged = await this.#each((resource) => resource.mayHaveChanged(request), concerned);
    const changed = concerned.filter((_, at) => isChanged[at]);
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
    const disconnect = (resource: Resource) => this.#unlessDown(resource, resource.disconnect(runs), 0);
    return sum(await this.#each(disconnect, await this.concernedBy({ runs })));
  }

  async rowsOf(action: string, limit: number): Promise<RowChange[]> {
    return (await this.get((await this.ledger.action(action))?.resource)?.rowsOf(action, limit)) ?? [];
  }

  /** With a scope, it asks only the resources that those actions may have changed. */
  async findActions(filter: ActionFilter, scope?: ActionScope): Promise<string[]> {
    const found = await this.#each(
      async (resource) => {
        if (!scope) return this.#unlessDown(resource, resource.findActions(filter), []);
        return (await resource.mayHaveChanged(scope)) ? resource.findActions(filter) : [];
      },
      scope && (await this.concernedBy({ ...scope, selection: filter.table ? { tables: [filter.table] } : undefined })),
    );
    return found.flat();
  }

  async expire(now: Date, straysBefore?: Date): Promise<number> {
    return sum(await this.#each((resource) => this.#unlessDown(resource, resource.expire(now, straysBefore), 0)));
  }

  async forget(runs: string[]): Promise<number> {
    const forget = (resource: Resource) =>
      resource.forget(runs).catch((error: unknown) => {
        if (!this.#isOneOfSeveral(resource)) throw error;
        throw new Failure(
          `Images elsewhere may be erased already, but not those in the ${resource.type.store?.name}: ${messageOf(error)}. Forget the run again.`,
        );
      });
    return sum(await this.#each(forget, await this.concernedBy({ runs })));
  }

  async close(): Promise<void> {
    await this.#each(async (resource) => this.databases.includes(resource) || resource.close());
  }

  #each<T>(work: (resource: Resource) => Promise<T>, among = this.all): Promise<T[]> {
    return Promise.all(among.map(work));
  }

  #isOneOfSeveral(resource: Resource): boolean {
    return this.databases.length > 1 && this.databases.includes(resource);
  }

  /** Whether a selection of tables leaves this database out, as "main:orders" does all but one. */
  #leavesOut(tables: string[] = [], id: string): boolean {
    if (typeOf(id)?.entry !== postgres.entry || tables.length === 0) return false;
    const isConfigured = (name: string) => this.databases.some((one) => one.id === resourceOfDatabase(name));
    const named = tables.map((table) => /^(\w+):/.exec(table)?.[1]?.toLowerCase());
    return named.every((name) => name && resourceOfDatabase(name) !== id && isConfigured(name));
  }

  /** Work that needs this very database goes on to ask it, and fails then. */
  #unlessDown<T>(resource: Resource, work: Promise<T>, otherwise: T): Promise<T> {
    if (!this.#isOneOfSeveral(resource)) return work;
    return work.catch((error: unknown) => {
      this.warn(`Going on without the ${resource.type.store?.name}: ${messageOf(error)}`);
      return otherwise;
    });
  }

  /** An undo that passed over a resource which is not open here would look complete. */
  async #planUnreached(request: UndoRequest): Promise<UndoPlan> {
    const named = await this.ledger.resourcesToReverse(request, request.direction);
    const resolver = new Resolver(request);
    const isUnreached = (id: string) => !this.get(id) && !this.#leavesOut(request.selection?.tables, id);
    const conflicts = resolver.unkept(named.filter(isUnreached).map(outOfReach));
    // A database's last records may never have been copied to the ledger. More likely, the run only read there.
    const visited = request.action ? [] : await this.ledger.visitedBy(request.runs);
    const notes = [...new Set(visited)]
      .filter((id) => isUnreached(id) && !named.includes(id))
      .map(
        (id) =>
          `the run also connected to ${id}, which is not looked at, since ${typeOf(id)?.store?.setting} is not set`,
      );
    const blocked = conflicts.length > 0 && request.onConflict !== "skip";
    return {
      ...joinPlans([]),
      conflicts,
      conflictCount: conflicts.length,
      notes,
      blocked,
      resolved: resolver.resolved,
    };
  }
}
