import { messageOf } from "../../base/errors.ts";
import type { Inventory, Keeper, Mark, StoreName } from "../../capture/keeper.ts";
import type { Identity } from "../../ledger/recovery/checkpoints.ts";
import type { Fence } from "../../ledger/recovery/fence.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Doubt } from "../../ledger/recovery/reconciliation.ts";
import { alarmFor, compare, type MarkComparison } from "./marks.ts";
import { LOST_IDENTITY } from "./watch.ts";

export interface StoreReport {
  name: StoreName;
  state: "ok" | "ahead" | "behind" | "missing" | "damaged" | "unreachable";
  /** Actions that can no longer be undone from it. */
  lost: string[];
  damaged: string[];
  /** How many actions it knows of and the ledger does not. */
  unknownToLedger: number;
  error?: string;
}

export interface Examined extends StoreReport {
  standing?: MarkComparison;
  mark?: Mark;
  inventory?: Inventory;
}

export interface Survey {
  fence: Fence | undefined;
  identity: Identity | undefined;
  stores: Examined[];
  /** Those of which no store has a record. */
  possiblySent: Doubt[];
  /** Those whose outcome is on record, although their recovery was still open. */
  proven: Doubt[];
  deferred: string[];
}

function stateOf({ lost, damaged, unknownToLedger, standing, inventory }: Omit<Examined, "state">): Examined["state"] {
  if (damaged.length > 0 || standing === "damaged") return "damaged";
  if (standing === "missing" || (lost.length > 0 && !inventory?.exists)) return "missing";
  if (standing === "behind" || lost.length > 0) return "behind";
  return standing === "ahead" || unknownToLedger > 0 ? "ahead" : "ok";
}

/** What an earlier reconciliation wrote off is not missed again. */
export async function takeStock(ledger: Ledger, keeper: Keeper, store: Examined, look: "glance" | "read") {
  const writtenOff = new Set(await ledger.reconciliation.exceptions("lost"));
  const missed = (actions: string[]) => actions.filter((action) => !writtenOff.has(action)).toSorted();
  const inventory = await keeper.inventory(ledger, look);
  const unknown = await ledger.reconciliation.strangers([...inventory.recorded, ...inventory.imaged]);
  const faults = { lost: missed(inventory.lost), damaged: missed(inventory.damaged) };
  const found = { ...store, ...faults, inventory, unknownToLedger: unknown.length };
  return { ...found, state: stateOf(found) };
}

function failed(store: Examined, { marks }: Keeper, error: unknown): Examined {
  return { ...store, state: marks ? "unreachable" : "damaged", error: messageOf(error) };
}

const NAMED_BY = { database: "BELAY_BACKEND_URL", vault: "BELAY_S3_ENDPOINT" } as const;

/** A new home has no settings. Without these stores it would miss their records, and the keys that were removed. */
async function unnamedStores(ledger: Ledger, keepers: Keeper[]): Promise<Examined[]> {
  const marked = (await ledger.checkpoints.confirmed()).filter(({ place }) => place !== null);
  const quarantined = await ledger.reconciliation.exceptions("quarantined");
  return (["database", "vault"] as const)
    .filter((name) => quarantined.includes(name) || marked.some(({ storeId }) => storeId.startsWith(`${name} `)))
    .filter((name) => !keepers.some((keeper) => keeper.name === name))
    .map((name) => {
      const error = `the ledger has used one, and ${NAMED_BY[name]} is not set`;
      return { name, state: "unreachable", lost: [], damaged: [], unknownToLedger: 0, error };
    });
}

/** Changes nothing, so a disagreement that no gateway has met yet counts as a fence without raising one. */
export async function survey(ledger: Ledger, keepers: Keeper[], look: "glance" | "read"): Promise<Survey> {
  let fence = await ledger.fence.current();
  const identity = await ledger.checkpoints.identity();
  const alarms = !identity && (await ledger.checkpoints.confirmed()).length > 0 ? [LOST_IDENTITY] : [];
  const stores: Examined[] = [];
  for (const keeper of keepers) {
    const blank: Examined = { name: keeper.name, state: "ok", lost: [], damaged: [], unknownToLedger: 0 };
    try {
      const { standing, mark } = identity ? await compare(ledger, keeper, identity) : { standing: "agrees" as const };
      const alarm = alarmFor(keeper, standing);
      if (alarm) alarms.push(alarm);
      stores.push({ ...blank, standing, mark });
    } catch (error) {
      stores.push(failed(blank, keeper, error));
    }
  }
  if (!fence && alarms.length > 0) {
    const [causes, forgetful] = [alarms.flatMap((alarm) => alarm.causes), alarms.some((alarm) => alarm.forgetful)];
    fence = { id: null, at: null, causes, forgetful, snapshot: null };
  }

  const deferred = await ledger.reconciliation.exceptions("deferred");
  for (const [index, keeper] of keepers.entries()) {
    const store = stores[index];
    if (fence && store && !store.error)
      stores[index] = await takeStock(ledger, keeper, store, look).catch((error) => failed(store, keeper, error));
  }
  if (fence) stores.push(...(await unnamedStores(ledger, keepers)));
  const recorded = new Set(stores.flatMap(({ inventory }) => inventory?.recorded ?? []));
  const doubts = (await ledger.reconciliation.doubts()).filter(({ id }) => fence || deferred.includes(id));
  const isProven = ({ id, status }: Doubt) => recorded.has(id) || ["committed", "undone", "failed"].includes(status);
  const proven = doubts
    .filter(isProven)
    .map((doubt) => (recorded.has(doubt.id) ? { ...doubt, status: "committed" as const } : doubt));
  return { fence, identity, stores, possiblySent: doubts.filter((doubt) => !isProven(doubt)), proven, deferred };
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
