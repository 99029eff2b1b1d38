import { setTimeout as sleep } from "node:timers/promises";
import { stillStands } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { type Operation, RETRY_WINDOW_MS } from "../../ledger/recovery/machines.ts";
import { OUT_OF_TOUCH, OUT_OF_TOUCH_HINT, writeBlockersOf } from "./write-blockers.ts";

/** Most unknown outcomes are found out at once, so a retry that comes this soon waits for the answer. */
const FRESH_MS = 2000;
const POLL_MS = 50;

/** Why a retry must not go ahead, and what to do instead. */
export interface Objection {
  ground: string;
  hint: string;
}

/** Undefined unless the request repeats an action whose answer was lost. Its digest is worked out only if the run has one. */
export async function retryOf(
  ledger: Ledger,
  run: string | undefined,
  digestOf: () => string,
): Promise<{ digest?: string; objection?: Objection } | undefined> {
  for (let digest: string | undefined; ; await sleep(POLL_MS)) {
    const asked = writeBlockersOf(ledger);
    const blockers = asked instanceof Promise ? await asked : asked;
    // Without the ledger, any request may be a retry.
    if (!blockers) return { objection: { ground: OUT_OF_TOUCH, hint: OUT_OF_TOUCH_HINT } };
    const earlier = blockers.unknownOutcomes.findLast(
      (one) => one.run === (run ?? one.run) && one.request === (digest ??= digestOf()),
    );
    if (!earlier) return undefined;
    const isBeingSettled = earlier.retry === "held" && earlier.dueAt !== null;
    if (!isBeingSettled || Date.now() - Date.parse(earlier.openedAt) > FRESH_MS)
      return { digest, objection: await objectionTo(ledger, earlier) };
  }
}

/** Whether the outcome of any run's action with this id is unknown, or lately was. */
export async function hasUnknownOutcome(ledger: Ledger, action: string): Promise<boolean> {
  return (await writeBlockersOf(ledger))?.unknownOutcomes.some(({ id }) => id === action) ?? false;
}

async function objectionTo(ledger: Ledger, { id, retry, closedAt, memory }: Operation): Promise<Objection | undefined> {
  if (retry === "held") {
    return {
      ground: `it repeats action ${id}, whose outcome is not known yet`,
      hint: `Do not work around it. Send exactly the same again later, and Belay will say how it ended ("belay machine status ${id}").`,
    };
  }
  const status = (await ledger.action(id))?.status;
  // A late answer can overturn a finding, or a person's word.
  const stands = retry === "applied" ? status !== "undone" : stillStands(status) && !memory.compensated;
  if (!stands) return undefined;
  const until = closedAt ? new Date(Date.parse(closedAt) + RETRY_WINDOW_MS).toISOString() : "its recovery has ended";
  return {
    ground: `it repeats action ${id}, which was applied although its answer was lost`,
    hint: `Carry on as if the first had succeeded. To do the same a second time on purpose, wait until ${until}.`,
  };
}
