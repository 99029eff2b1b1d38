import { setTimeout as sleep } from "node:timers/promises";
import type { Ledger } from "../../ledger/ledger.ts";
import { type Operation, RETRY_WINDOW_MS } from "../../ledger/recovery/machines.ts";
import { writeBlockersOf } from "./write-blockers.ts";

/** Most doubts are settled at once, so a retry that comes this soon waits for the answer. */
const FRESH_MS = 2000;
const POLL_MS = 50;

/** Without the ledger, any request may be a retry. */
const UNKNOWABLE = { retry: "unknowable" } as const;
export type Earlier = Operation | typeof UNKNOWABLE;

/** The latest action in doubt that this request repeats. Its digest is worked out only if the run has any. */
export async function earlierAttempt(
  ledger: Ledger,
  run: string | undefined,
  request: () => string,
): Promise<Earlier | undefined> {
  for (let digest: string | undefined; ; await sleep(POLL_MS)) {
    const asked = writeBlockersOf(ledger);
    const blockers = asked instanceof Promise ? await asked : asked;
    if (!blockers) return UNKNOWABLE;
    const earlier = blockers.operations.findLast(
      (one) => one.run === (run ?? one.run) && one.request === (digest ??= request()),
    );
    const isBeingSettled = earlier?.retry === "held" && earlier.dueAt !== null;
    if (!isBeingSettled || Date.now() - Date.parse(earlier.openedAt) > FRESH_MS) return earlier;
  }
}

/** Whether any run's action with this id is in doubt, or lately was. */
export async function isInDoubt(ledger: Ledger, action: string): Promise<boolean> {
  return (await writeBlockersOf(ledger))?.operations.some(({ id }) => id === action) ?? false;
}

/** Why the retry must not go ahead, and what to do instead. */
export async function objectionToRetry(ledger: Ledger, { id, retry, closedAt, memory }: Operation) {
  if (retry === "held") {
    return {
      ground: `it repeats action ${id}, whose outcome is not known yet`,
      hint: `Do not work around it. Send exactly the same again later, and Belay will say how it ended ("belay machine status ${id}").`,
    };
  }
  const status = (await ledger.action(id))?.status;
  // A late answer can overturn a finding, or a person's word.
  const stands = retry === "applied" ? status !== "undone" : status === "committed" && !memory.compensated;
  if (!stands) return undefined;
  const until = closedAt ? new Date(Date.parse(closedAt) + RETRY_WINDOW_MS).toISOString() : "its recovery has ended";
  return {
    ground: `it repeats action ${id}, which was applied although its answer was lost`,
    hint: `Carry on as if the first had succeeded. To do the same a second time on purpose, wait until ${until}.`,
  };
}
