import { messageOf } from "../../base/errors.ts";
import { type Loop, repeat } from "../../base/repeat.ts";
import type { Resource } from "../../capture/resource.ts";
import { FENCED } from "../../ledger/recovery/fence.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { advance, alarmFor, compare, storeName } from "./marks.ts";
import { notify, type NotifyParts } from "../notifications.ts";

const PAUSE_MS = { resting: 1000, other: 5000 };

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
  function watch(resource: Resource): Loop {
    const what = `compare the ledger with the ${storeName(resource)}`;
    if (!resource.resting) return repeat(what, PAUSE_MS.other, log, () => look([resource]));
    const chore = ledger.activity.chore(() => look([resource]));
    const withdraw = ledger.activity.beforeWrites(chore, resource.id);
    // While the resource rests, the ledger is still compared with its anchor.
    const loop = repeat(what, PAUSE_MS.resting, log, () => (chore.isResting ? look([]) : chore.run()));
    return { stop: () => loop.stop().finally(withdraw) };
  }
  const loops = marked.map(watch);
  return {
    async close(): Promise<void> {
      await Promise.all(loops.map((loop) => loop.stop()));
      for (const resource of marked)
        await compareWithStores(ledger, [resource], "mark").catch((error: unknown) =>
          log.warn(`Could not leave a last mark in the ${storeName(resource)}: ${messageOf(error)}`),
        );
    },
  };
}
