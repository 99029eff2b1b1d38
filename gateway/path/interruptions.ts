import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import type { Loop } from "../../base/repeat.ts";
import type { Ledger } from "../../ledger/ledger.ts";

const POLL_MS = 250;
/** A write waits for a new look at the revocations once the last good one is this old. */
const TRUST_MS = 1000;

const watches = new WeakMap<Ledger, Set<() => Promise<void> | undefined>>();

/** Runs `look`, which ends the work of stopped runs, at a steady pace and whenever a shared ledger announces one. */
export function watchInterruptions(ledger: Ledger, log: Logger, look: () => Promise<void>): Loop {
  let lookedAt = performance.now();
  let looking: Promise<void> | undefined;
  let lastFault: string | undefined;

  async function lookOnce(): Promise<void> {
    const at = performance.now();
    await look();
    [lookedAt, lastFault] = [at, undefined];
  }
  const refresh = () => (looking ??= lookOnce().finally(() => (looking = undefined)));
  const poll = () =>
    void refresh().catch((error: unknown) => {
      if (messageOf(error) !== lastFault) log.warn(`Could not look for stopped runs: ${messageOf(error)}`);
      lastFault = messageOf(error);
    });
  const isStale = () => lastFault !== undefined || performance.now() - lookedAt > TRUST_MS;
  const catchUp = () => (isStale() ? refresh() : undefined);

  const timer = setInterval(poll, POLL_MS);
  const unlisten = ledger.signals?.listen((signal) => signal === "interruption" && poll());
  watches.set(ledger, (watches.get(ledger) ?? new Set()).add(catchUp));
  return {
    async stop() {
      clearInterval(timer);
      unlisten?.();
      watches.get(ledger)?.delete(catchUp);
      await Promise.race([looking?.catch(() => {}), sleep(TRUST_MS, undefined, { ref: false })]);
    },
  };
}

/** On a shared ledger, a write waits for these: a run may have been revoked elsewhere. Usually there are none. */
export const overdueLooks = (ledger: Ledger): Promise<void>[] =>
  ledger.isShared ? [...(watches.get(ledger) ?? [])].flatMap((catchUp) => catchUp() ?? []) : [];
