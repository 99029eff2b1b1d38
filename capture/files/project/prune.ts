import { join } from "node:path";
import { digestsIn } from "../content.ts";
import { namesIn, statOf } from "../paths.ts";
import type { ImageStore } from "../store.ts";
import { removeTree } from "../write.ts";

/** So long, a blob that nothing holds may belong to a snapshot that is still being taken. */
const GRACE_MS = 600_000;
const SCRATCH_LIFE_MS = 86_400_000;

const column = (store: ImageStore, query: string, ...values: unknown[]): string[] =>
  store
    .sql<string>(query)
    .pluck()
    .all(...values);

function reachable(store: ImageStore, roots: string[]): Set<string> {
  const found = new Set(roots);
  for (const digest of found)
    if (digest.startsWith("d")) for (const inner of digestsIn(store.find(digest)?.toString() ?? "")) found.add(inner);
  return found;
}

function eraseUnheld(store: ImageStore, candidates: Iterable<string>): void {
  const held = reachable(store, [
    ...column(store, "select distinct digest from hold"),
    ...column(store, "select snapshot from checkpoint where snapshot is not null"),
    ...column(store, "select snapshot from stat_cache"),
  ]);
  store.erase([...candidates].filter((digest) => !held.has(digest)));
}

/** `withCaches` erases the rest of what was saved of their projects too, so the next snapshot reads every file. */
export function eraseImages(store: ImageStore, actions: readonly string[], withCaches: boolean): void {
  store.commit(() => {
    const released = actions.flatMap((action) => {
      const caches = "delete from stat_cache where root = (select root from checkpoint where action = ?)";
      return [
        ...(withCaches ? column(store, `${caches} returning snapshot`, action) : []),
        ...column(store, "delete from hold where action = ? returning digest", action),
        ...column(store, "delete from checkpoint where action = ? returning snapshot", action).filter(Boolean),
      ];
    });
    // Earlier snapshots that were never closed into changes hold the same contents.
    eraseUnheld(store, withCaches ? column(store, "select digest from blob") : reachable(store, released));
  });
}

/** Erases what no action accounts for: superseded snapshots, unused caches, and the leavings of a crash. */
export async function sweep(store: ImageStore, before: Date, isKept: (action: string) => Promise<boolean>) {
  const now = Date.now();
  const graceMs = Math.min(GRACE_MS, now - before.getTime());
  if (!store.sql("select 1 from collection where swept_at < ?").get(now - graceMs)) return;
  const strays: string[] = [];
  for (const action of column(store, "select action from checkpoint where taken_at < ?", before.getTime()))
    if (!(await isKept(action))) strays.push(action);
  if (strays.length > 0) eraseImages(store, strays, false);
  store.commit(() => {
    store.sql("update collection set swept_at = ?").run(now);
    store.sql("delete from stat_cache where used_at < ?").run(before.getTime());
    eraseUnheld(store, column(store, "select digest from blob where stored_at < ?", now - graceMs));
  });
  for (const name of namesIn(store.folder).filter((one) => one.startsWith("scratch-")))
    if ((statOf(join(store.folder, name))?.ctimeMs ?? now) < now - SCRATCH_LIFE_MS)
      removeTree(join(store.folder, name));
}
