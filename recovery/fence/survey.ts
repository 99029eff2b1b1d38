import { messageOf } from "../../base/errors.ts";
import { postgresNamed } from "../../capture/postgres/resource.ts";
import { RESOURCE_TYPES } from "../../capture/registry.ts";
import type { Depth, Inventory, Mark, Resource } from "../../capture/resource.ts";
import type { Identity } from "../../ledger/recovery/marks.ts";
import type { Fence } from "../../ledger/recovery/fence.ts";
import { wasApplied } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { UnknownOutcome } from "../../ledger/recovery/reconciliation.ts";
import { alarmFor, compare, storeName, type MarkState } from "./marks.ts";
import { LOST_IDENTITY } from "./watch.ts";

export interface StoreReport {
  name: string;
  state: "ok" | "ahead" | "behind" | "missing" | "damaged" | "unreachable";
  /** Actions that can no longer be undone from it. */
  lost: string[];
  damaged: string[];
  /** How many actions it knows of and the ledger does not. */
  unknownToLedger: number;
  error?: string;
}

export interface Examined extends StoreReport {
  markState?: MarkState;
  mark?: Mark;
  inventory?: Inventory;
}

export interface Survey {
  fence: Fence | undefined;
  identity: Identity | undefined;
  stores: Examined[];
  /** Those of which no store has a record. */
  possiblySent: UnknownOutcome[];
  /** Those whose outcome is on record, although their recovery was still open. */
  proven: UnknownOutcome[];
  deferred: string[];
}

function stateOf({ lost, damaged, unknownToLedger, markState, inventory }: Omit<Examined, "state">): Examined["state"] {
  if (damaged.length > 0 || markState === "damaged") return "damaged";
  if (markState === "missing" || (lost.length > 0 && !inventory?.exists)) return "missing";
  if (markState === "behind" || lost.length > 0) return "behind";
  return markState === "ahead" || unknownToLedger > 0 ? "ahead" : "ok";
}

/** What an earlier reconciliation wrote off is not missed again. */
export async function withInventory(
  ledger: Ledger,
  resource: Resource,
  store: Examined,
  depth: Depth,
  folder?: string,
) {
  const writtenOff = new Set(await ledger.reconciliation.exceptions("lost"));
  const missed = (actions: string[]) => actions.filter((action) => !writtenOff.has(action)).toSorted();
  const inventory = await resource.inventory(ledger, depth, folder);
  const unknown = await ledger.reconciliation.unrecorded([...inventory.recorded, ...inventory.imaged]);
  const faults = { lost: missed(inventory.lost), damaged: missed(inventory.damaged) };
  const found = { ...store, ...faults, inventory, unknownToLedger: unknown.length };
  return { ...found, state: stateOf(found) };
}

function failed(store: Examined, { marks }: Resource, error: unknown): Examined {
  return { ...store, state: marks ? "unreachable" : "damaged", error: messageOf(error) };
}

/** A new home has no settings. Without these stores it would miss their records, and the keys that were removed. */
async function unnamedStores(ledger: Ledger, resources: Resource[]): Promise<Examined[]> {
  const marked = (await ledger.marks.confirmed()).filter(({ place }) => place !== null);
  const quarantined = await ledger.reconciliation.exceptions("quarantined");
  const further = marked.flatMap(({ storeId }) => /^database-(\S+)/.exec(storeId)?.[1] ?? []);
  return [...RESOURCE_TYPES, ...[...new Set(further)].map(postgresNamed)]
    .filter((type) => !resources.some((resource) => resource.id === type.id))
    .flatMap(({ store }) => (store?.setting ? [store] : []))
    .filter(({ name }) => quarantined.includes(name) || marked.some(({ storeId }) => storeId.startsWith(`${name} `)))
    .map(({ name, setting }) => {
      const error = `the ledger has used one, and ${setting} is not set`;
      return { name, state: "unreachable", lost: [], damaged: [], unknownToLedger: 0, error };
    });
}

/** Changes nothing, so a disagreement that no gateway has met yet counts as a fence without raising one. */
export async function survey(ledger: Ledger, resources: Resource[], depth: Depth): Promise<Survey> {
  let fence = await ledger.fence.current();
  const identity = await ledger.marks.identity();
  const alarms = !identity && (await ledger.marks.confirmed()).length > 0 ? [LOST_IDENTITY] : [];
  const stores: Examined[] = [];
  for (const resource of resources) {
    const blank: Examined = { name: storeName(resource), state: "ok", lost: [], damaged: [], unknownToLedger: 0 };
    try {
      const { markState, mark } = identity
        ? await compare(ledger, resource, identity)
        : { markState: "agrees" as const };
      const alarm = alarmFor(resource, markState);
      if (alarm) alarms.push(alarm);
      stores.push({ ...blank, markState, mark });
    } catch (error) {
      stores.push(failed(blank, resource, error));
    }
  }
  if (!fence && alarms.length > 0) {
    const [causes, forgetful] = [alarms.flatMap((alarm) => alarm.causes), alarms.some((alarm) => alarm.forgetful)];
    fence = { id: null, at: null, causes, forgetful, snapshot: null };
  }

  const deferred = await ledger.reconciliation.exceptions("deferred");
  for (const [index, resource] of resources.entries()) {
    const store = stores[index];
    if (fence && store && !store.error)
      stores[index] = await withInventory(ledger, resource, store, depth).catch((error) =>
        failed(store, resource, error),
      );
  }
  if (fence) stores.push(...(await unnamedStores(ledger, resources)));
  const recorded = new Set(stores.flatMap(({ inventory }) => inventory?.recorded ?? []));
  const unknownOutcomes = (await ledger.reconciliation.unknownOutcomes()).filter(
    ({ id }) => fence || deferred.includes(id),
  );
  const isProven = ({ id, status }: UnknownOutcome) => recorded.has(id) || wasApplied(status) || status === "failed";
  const proven = unknownOutcomes
    .filter(isProven)
    .map((open) => (recorded.has(open.id) ? { ...open, status: "committed" as const } : open));
  return { fence, identity, stores, possiblySent: unknownOutcomes.filter((open) => !isProven(open)), proven, deferred };
}

export type FenceStatus = Awaited<ReturnType<typeof statusOf>>;

/** Ids, counts and times, and nothing that an agent or a user wrote. */
export async function statusOf(ledger: Ledger, { fence, identity, stores, possiblySent, deferred }: Survey) {
  return {
    fenced: fence !== undefined,
    id: fence?.id ?? null,
    since: fence?.at ?? null,
    causes: fence?.causes ?? [],
    snapshot: fence?.snapshot ?? null,
    installation: identity?.id ?? null,
    epoch: identity?.epoch ?? null,
    stores: stores.map(({ name, state, lost, damaged, unknownToLedger, error }): StoreReport => {
      return { name, state, lost, damaged, unknownToLedger, error };
    }),
    possiblySent,
    voidedApprovals: fence ? await ledger.reconciliation.voidedApprovals() : [],
    deferred,
    quarantined: await ledger.reconciliation.exceptions("quarantined"),
  };
}
