import type { Logger } from "../../base/log.ts";
import { notify } from "../../base/notify.ts";
import { type Loop, repeat } from "../../base/repeat.ts";
import type { Keeper } from "../../capture/keeper.ts";
import { FENCED } from "../../ledger/recovery/fence.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { advance, alarmFor, compare } from "./marks.ts";

const PAUSE_MS = { database: 1000, other: 5000 };

export const LOST_IDENTITY = { causes: ["the ledger has lost its identity"], forgetful: true };

/** Raises the fence if the ledger and a store disagree. Under a fence no mark moves, since each is evidence. */
export async function heed(ledger: Ledger, keepers: Keeper[], then: "mark" | "leave"): Promise<void> {
  const { fence, checkpoints } = ledger;
  await fence.heedAnchor();
  const mayBegin = then === "mark" && !(await fence.current());
  const identity = await (mayBegin ? checkpoints.ensureIdentity() : checkpoints.identity());
  if (!identity) {
    if ((await checkpoints.confirmed()).length > 0) await fence.raise(LOST_IDENTITY);
    return;
  }
  const compared = [];
  for (const keeper of keepers) {
    const found = await compare(ledger, keeper, identity);
    const alarm = alarmFor(keeper, found.standing);
    if (alarm) await fence.raise(alarm, identity.epoch);
    else compared.push({ keeper, found });
  }
  if (then === "leave" || (await fence.current())) return;
  for (const { keeper, found } of compared) await advance(ledger, keeper, identity, found);
}

/** Looks once before the gateway serves, then keeps looking, and leaves the last marks when it stops. */
export async function startWatch(ledger: Ledger, keepers: Keeper[], log: Logger, notifyUrl?: string) {
  let announced: string | null | undefined;
  async function look(at: Keeper[]): Promise<void> {
    await heed(ledger, at, "mark");
    const fence = await ledger.fence.current();
    if (fence?.id === announced) return;
    announced = fence?.id;
    if (!fence) return log.info("The fence is cleared, and agents can write again.");
    const text = `${FENCED}: ${fence.causes.join("; ")}. See "belay fence status".`;
    log.warn(text);
    void notify(notifyUrl, { event: "fence", text }, log);
  }

  const marked = keepers.filter(({ marks }) => marks);
  await look(marked);
  function watch(keeper: Keeper): Loop {
    const what = `compare the ledger with the ${keeper.name}`;
    if (keeper.name !== "database") return repeat(what, PAUSE_MS.other, log, () => look([keeper]));
    const chore = ledger.activity.chore(() => look([keeper]));
    const withdraw = ledger.activity.beforeWrites(chore);
    // While the database rests, the ledger is still compared with its anchor.
    const loop = repeat(what, PAUSE_MS.database, log, () => (chore.isResting ? look([]) : chore.run()));
    return { stop: () => loop.stop().finally(withdraw) };
  }
  const loops = marked.map(watch);
  return {
    async close(): Promise<void> {
      await Promise.all(loops.map((loop) => loop.stop()));
      await heed(ledger, marked, "mark");
    },
  };
}
