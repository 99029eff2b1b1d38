import { z } from "zod";
import { Failure, UsageError } from "../../base/errors.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Mark, Resource } from "../../capture/resource.ts";
import type { ConfirmedMark, Identity } from "../../ledger/recovery/marks.ts";
import type { Alarm } from "../../ledger/recovery/fence.ts";
import type { Ledger } from "../../ledger/ledger.ts";

const keyChangeShape = z.object({
  position: z.int(),
  change: z.enum(["add", "remove"]),
  publicKey: z.string(),
  name: z.string(),
  at: z.string(),
  token: z.string(),
});

const markShape: z.ZodType<Mark> = z.object({
  version: z.literal(1),
  storeId: z.string(),
  epoch: z.int(),
  seq: z.int(),
  hash: z.string(),
  keys: z.array(keyChangeShape),
  frozen: z.boolean(),
});

export type MarkState = "agrees" | "ahead" | "behind" | "missing" | "damaged" | "returned";

export interface Comparison {
  markState: MarkState;
  mark?: Mark;
  confirmed?: ConfirmedMark;
}

/** What people call the place where its images lie. */
export const storeName = ({ id, type }: Resource): string => type.store?.name ?? id;

const CAUSES: Record<Exclude<MarkState, "agrees">, (store: string) => string> = {
  ahead: (store) => `the ledger is older than the ${store}'s mark`,
  behind: (store) => `the ${store} is older than the ledger's mark`,
  missing: (store) => `the ${store} has lost its mark`,
  damaged: (store) => `the ${store}'s mark is damaged`,
  returned: (store) => `the ${store} has come back from quarantine`,
};

/** Reads only. The order of the reads is what keeps another process's marking from looking like a restore. */
export async function compare(ledger: Ledger, resource: Resource, identity: Identity): Promise<Comparison> {
  const [name, { marks }] = [storeName(resource), resource];
  if (!marks) return { markState: "agrees" };
  const all = await ledger.marks.confirmed();
  const here = all.find(({ place }) => place !== null && place === marks.place);
  const stored = await marks.read(identity.id);
  if (stored === undefined) return { markState: here ? "missing" : "agrees" };
  const mark = markShape.safeParse(stored).data;
  if (z.object({ version: z.int().min(2) }).safeParse(stored).success)
    throw new Failure(`A newer Belay has left its mark in the ${name}. Upgrade this one.`);
  if (!mark) return { markState: "damaged" };

  // Under a second name, its actions would reach the ledger a second time.
  const [earlier = name] = mark.storeId.split(" ");
  if (earlier !== name)
    throw new UsageError(`This ledger knows the ${name} as the ${earlier}. Give it that setting again, and no other.`);

  const confirmed = all.find(({ storeId }) => storeId === mark.storeId);
  const found = (markState: MarkState) => ({ markState, mark, confirmed });
  if (mark.epoch < identity.epoch) {
    if ((await ledger.reconciliation.exceptions("quarantined")).includes(name)) return found("returned");
    // Until a store is marked in a new epoch, it bears the mark that the reconciliation accepted.
    return found(confirmed || here ? "behind" : "agrees");
  }
  if (mark.epoch > identity.epoch || !(await ledger.marks.chainHas(mark))) return found("ahead");
  return found(mark.seq < ((confirmed ?? here)?.seq ?? 0) ? "behind" : "agrees");
}

/** A damaged mark may have been a later one, so the ledger is not trusted either. */
export const alarmFor = (resource: Resource, markState: MarkState): Alarm | undefined =>
  markState === "agrees"
    ? undefined
    : { causes: [CAUSES[markState](storeName(resource))], forgetful: markState === "ahead" || markState === "damaged" };

/** Moves a store's mark to the ledger's head. Where nothing has happened, nothing is written. */
export async function advance(ledger: Ledger, resource: Resource, identity: Identity, found: Comparison) {
  const [name, { marks }] = [storeName(resource), resource];
  if (!marks) return;
  const [{ mark, confirmed }, { id, epoch }, { place }] = [found, identity, marks];
  const head = await ledger.marks.head();
  if (mark?.epoch === epoch && confirmed?.seq === head.seq && confirmed.place === place) return;
  // Gateways that start together have to arrive at one id. A sample has one gateway, and a new id whenever it is made.
  const storeId = mark?.storeId ?? `${name} ${digestOf(place ?? crypto.randomUUID()).slice(0, 16)} ${epoch}`;
  const carried = { keys: await ledger.keyChanges(), frozen: (await ledger.currentFreeze()) !== undefined };
  await marks.write(id, { version: 1, storeId, epoch, ...head, ...carried }, ledger);
  await ledger.marks.confirm({ storeId, place, seq: head.seq }, epoch);
}
