import { Failure } from "../base/errors.ts";
import { type Resources, typeOf } from "../capture/registry.ts";
import type { Resource } from "../capture/resource.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { unknownRun } from "../ledger/runs/runs.ts";
import { refuseIfFenced } from "./fence/guard.ts";

const A_YEAR_MS = 365 * 86_400e3;

/**
 * Gives an expiry to images that were stored without one. `lastMs` is the retention of the home's last gateway, which
 * they were saved under. Where that is not known they get a year, since too long costs space and too short costs data.
 */
export async function scheduleExpiry(
  stores: Pick<Resource, "scheduleExpiry">[],
  retentionMs: number,
  lastMs = A_YEAR_MS,
): Promise<void> {
  for (const store of stores) await store.scheduleExpiry?.(Math.max(retentionMs, lastMs));
}

/** Returns how many actions lost their images. `retentionMs` applies only to what is no image and has no expiry. */
export async function pruneExpired(
  ledger: Ledger,
  resource: Pick<Resource, "sync" | "expire">,
  retentionMs: number,
): Promise<number> {
  if (await ledger.fence.current()) return 0;
  const now = new Date();
  const undatedBefore = new Date(Math.max(0, now.getTime() - retentionMs));
  const expired = await resource.expire(now, undatedBefore);
  await resource.sync(ledger);
  await ledger.eraseStatements({ now, undatedBefore });
  await ledger.eraseExpiredContexts();
  return expired;
}

/** Erases the images and statements of a run and its descendants. Returns how many actions lost theirs. */
export async function forgetRun(
  ledger: Ledger,
  resource: Pick<Resource, "sync" | "forget"> & Partial<Pick<Resources, "get">>,
  id: string,
): Promise<number> {
  await refuseIfFenced(ledger, "Nothing was erased");
  await resource.sync(ledger);
  const runs = await ledger.family(id);
  if (runs.length === 0) throw unknownRun(id);
  const forgotten = await ledger.whileWorking(() => resource.forget(runs));
  await resource.sync(ledger);
  await ledger.machines.erase(runs);
  await ledger.eraseStatements({ runs });
  const kept = (await ledger.journal.actionsElsewhere({ runs })).find(({ images }) => images === "kept");
  if (kept) throw new Failure(`The home ${kept.place} still has images of run ${id}. Forget it there too.`);
  for (const database of [...(await ledger.resourcesToReverse({ runs }, "undo")), ...(await ledger.visitedBy(runs))]) {
    const setting = database.includes(":") && !resource.get?.(database) && typeOf(database)?.store?.setting;
    if (setting)
      throw new Failure(`A database may still have images of run ${id}. Set ${setting}, and forget it again.`);
  }
  return forgotten;
}
