import { hash } from "node:crypto";
import { EventEmitter, once } from "node:events";
import type { Signals } from "../../../ledger/storage/storage.ts";
import type { AgentConnection } from "./login.ts";
import { cancelOnBackend } from "./cancel-on-backend.ts";

const ANSWER_MS = 1000;
/** A cancel request needs no login, so only so many at a time may trouble the ledger. */
const MOST_PASSED_ON = 32;

const nameOf = (key: Buffer) => hash("sha256", key);

/** A cancel request comes on a connection of its own, which a balancer may give to any gateway. */
export function cancelRequests(connections: () => AgentConnection[], signals?: Signals) {
  const heard = new EventEmitter().setMaxListeners(MOST_PASSED_ON + 1);
  let passedOn = 0;

  async function cancelOwn(isMeant: (key: Buffer) => boolean): Promise<boolean> {
    const target = connections().find(({ cancelKey }) => isMeant(cancelKey));
    if (target && !target.clientSession.cancel()) await cancelOnBackend(target.backend, target.cancelKey);
    return target !== undefined;
  }

  async function answer(signal: string): Promise<void> {
    const [what, name = ""] = signal.split(" ");
    if (what === "cancelled") heard.emit(`cancelled ${name}`);
    if (what === "cancel" && (await cancelOwn((key) => nameOf(key) === name))) await signals?.send(`cancelled ${name}`);
  }

  // The protocol has no reply to a cancel, so there is nobody to tell of a failure.
  const unlisten = signals?.listen((signal) => void answer(signal).catch(() => {}));
  return {
    close: () => unlisten?.(),

    /** Resolves once it has been acted on, since the client then sends its next statement. */
    async cancel(key: Buffer): Promise<void> {
      if ((await cancelOwn((own) => own.equals(key))) || !signals || passedOn >= MOST_PASSED_ON) return;
      passedOn++;
      const done = once(heard, `cancelled ${nameOf(key)}`, { signal: AbortSignal.timeout(ANSWER_MS) }).catch(() => {});
      void Promise.allSettled([done, signals.send(`cancel ${nameOf(key)}`)]).then(() => passedOn--);
      await done;
    },
  };
}
