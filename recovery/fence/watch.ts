import { messageOf } from "../../base/errors.ts";
import { type Loop, repeat } from "../../base/repeat.ts";
import type { Resource } from "../../capture/resource.ts";
import { FENCED } from "../../ledger/recovery/fence.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { advance, alarmFor, compare, storeName } from "./marks.ts";
import { notify, type NotifyParts } from "../notifications.ts";

const TICK_MS = 1000;
/** Between two looks at a store that does not rest. Its writes have paused when there was none for as long. */
const PAUSE_MS = 5000;

export const LOST_IDENTITY = { causes: ["the ledger has lost its identity"], forgetful: true };

/** Raises the fence if the ledger and a store disagree. Under a fence no mark moves, since each is evidence. */
export async function compareWithStores(ledger: Ledger, resources: Resource[], then: "mark" | "leave"): Promise<void> {
  const { fence, marks } = ledger;
  await fence.heedAnchor();
  const mayBegin = then === "mark" && !(await fence.current());
  const identity = await (mayBegin ? marks.ensureIdentity() : marks.identity());
  if (!identity) {
    if ((await marks.confirmed()).length > 0) await fence.raise(LOST_IDENTITY);
    return;
  }
  const compared = [];
  for (const resource of resources) {
    const found = await compare(ledger, resource, identity);
    const alarm = alarmFor(resource, found.markState);
    if (alarm) await fence.raise(alarm, identity.epoch);
    else compared.push({ resource, found });
  }
  if (then === "leave" || (await fence.current())) return;
  for (const { resource, found } of compared) await advance(ledger, resource, identity, found);
}

/** Callers that meet share a look, and each look counts as the regular one. */
function pacedLooks(look: () => Promise<void>) {
  let [last, waking] = [Promise.resolve(), Promise.resolve()];
  let [lookedAt, wroteAt] = [-Infinity, -Infinity];
  function unlessWithin(recentMs: number): Promise<void> {
    if (performance.now() - lookedAt < recentMs) return last;
    lookedAt = Infinity;
    return (last = look().finally(() => (lookedAt = performance.now())));
  }
  return {
    whenDue: () => unlessWithin(PAUSE_MS - TICK_MS / 2),
    /** A look that fails here is reported by the loop. */
    beforeWrite: (): Promise<void> => {
      if (performance.now() - wroteAt >= PAUSE_MS) waking = unlessWithin(0).catch(() => {});
      wroteAt = performance.now();
      return waking;
    },
  };
}

export type Watch = Awaited<ReturnType<typeof startWatch>>;

/** Looks once before the gateway serves, then keeps looking, and leaves the last marks when it stops. */
export async function startWatch(parts: NotifyParts, resources: Resource[], down: Resource[] = []) {
  const { ledger, log } = parts;
  let announced: string | null | undefined;
  async function look(at: Resource[]): Promise<void> {
    await compareWithStores(ledger, at, "mark");
    const fence = await ledger.fence.current();
    if (fence?.id === announced) return;
    announced = fence?.id;
    if (!fence) return log.info("The fence is cleared, and agents can write again.");
    const text = `${FENCED}: ${fence.causes.join("; ")}. See "belay fence status".`;
    log.warn(text);
    void notify(parts, { event: "fence", text }, { page: "coverage" });
  }

  const marked = resources.filter(({ marks }) => marks);
  await look(marked.filter((resource) => !down.includes(resource)));
  const beforeWrites = new Map<string, () => Promise<void>>();
  function watch(resource: Resource): Loop {
    const what = `compare the ledger with the ${storeName(resource)}`;
    if (!resource.resting) {
      const looks = pacedLooks(() => look([resource]));
      beforeWrites.set(resource.id, looks.beforeWrite);
      return repeat(what, TICK_MS, log, looks.whenDue);
    }
    const chore = ledger.activity.chore(() => look([resource]));
    const withdraw = ledger.activity.beforeWrites(chore, resource.id);
    // While the resource rests, the ledger is still compared with its anchor.
    const loop = repeat(what, TICK_MS, log, () => (chore.isResting ? look([]) : chore.run()));
    return { stop: () => loop.stop().finally(withdraw) };
  }
  const loops = marked.map(watch);
  return {
    /** The first write after a pause waits for a look, as it does in a database that has rested. */
    beforeWrite: async (resource: string): Promise<void> => beforeWrites.get(resource)?.(),
    async close(): Promise<void> {
      await Promise.all(loops.map((loop) => loop.stop()));
      for (const resource of marked)
        await compareWithStores(ledger, [resource], "mark").catch((error: unknown) =>
          log.warn(`Could not leave a last mark in the ${storeName(resource)}: ${messageOf(error)}`),
        );
    },
  };
}
