import { Failure } from "../base/errors.ts";
import type { Resource } from "../capture/port.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { unknownRun } from "../ledger/runs.ts";
import { refuseIfFenced } from "./fence/guard.ts";

/** Returns how many actions lost their images. */
export async function pruneExpired(
  ledger: Ledger,
  resource: Pick<Resource, "sync" | "expire">,
  retentionMs: number,
): Promise<number> {
  if (await ledger.fence.current()) return 0;
  const before = new Date(Date.now() - retentionMs);
  const expired = await resource.expire(before);
  await resource.sync(ledger);
  await ledger.eraseStatements({ before });
  await ledger.eraseExpiredContexts();
  return expired;
}

/** Erases the images and statements of a run and its descendants. Returns how many actions lost theirs. */
export async function forgetRun(ledger: Ledger, resource: Resource, id: string): Promise<number> {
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
  return forgotten;
}
