import { randomUUID } from "node:crypto";
import { messageOf } from "../../base/errors.ts";
import { Recent } from "../../base/recent.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Operation } from "../../ledger/recovery/machines.ts";
import { LedgerUnreachable } from "../../ledger/storage/storage.ts";
import type { Decision } from "../../policy/verdict.ts";
import { overdueLooks } from "./interruptions.ts";

const TRUST_MS = { facts: 250, probe: 1000 };
const PATIENCE_MS = 5000;

export const OUT_OF_TOUCH = "the gateway cannot reach its ledger, so it takes no writes until that is back";
export const OUT_OF_TOUCH_HINT = "Reads go on. Send it again later.";

/** What every write needs to know from the ledger. */
export interface WriteBlockers {
  /** As the ground for a refusal. */
  fenceOrFreeze: string | undefined;
  /** The actions whose answer was lost. */
  unknownOutcomes: Operation[];
  /** By run, the action for which it or an ancestor is contained. */
  contained: Map<string, string>;
  writeFault: string | undefined;
}

async function readFacts(ledger: Ledger) {
  const [fenceOrFreeze, unknownOutcomes] = [await ledger.fenceOrFreeze(), await ledger.machines.current()];
  const contained = new Map<string, string>();
  for (const { id, run } of unknownOutcomes.filter((operation) => operation.contained))
    for (const member of await ledger.family(run)) contained.set(member, id);
  return { fenceOrFreeze, unknownOutcomes, contained };
}

/** Only a write shows a quota or a read-only mount as well as a full disk. */
const probe = (ledger: Ledger) => ledger.withLease(`probe ${randomUUID()}`, async () => undefined).catch(messageOf);

const newCache = (ledger: Ledger) => ({
  revision: ledger.machines.revision(),
  facts: new Recent(TRUST_MS.facts, () => readFacts(ledger)),
  fault: new Recent(TRUST_MS.probe, () => probe(ledger)),
});

const caches = new WeakMap<Ledger, ReturnType<typeof newCache>>();

function recall(ledger: Ledger) {
  let cache = caches.get(ledger);
  if (!cache) caches.set(ledger, (cache = newCache(ledger)));
  if (cache.revision !== ledger.machines.revision()) cache.facts.forget();
  cache.revision = ledger.machines.revision();
  return [cache.facts.get(), cache.fault.get()] as const;
}

/** What `ask` learns from the ledger, or undefined if a shared one is gone or stays silent. */
export async function whileInTouch<T>(ledger: Ledger, ask: () => Promise<T>): Promise<T | undefined> {
  if (!ledger.isShared) return ask();
  let timer: NodeJS.Timeout | undefined;
  const silence = new Promise<undefined>((resolve) => (timer = setTimeout(resolve, PATIENCE_MS, undefined)));
  try {
    return await Promise.race([Promise.all(overdueLooks(ledger)).then(ask), silence]);
  } catch (error) {
    if (error instanceof LedgerUnreachable) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** Shared by all connections, and usually there without waiting. Undefined if the gateway is out of touch. */
export function writeBlockersOf(ledger: Ledger): WriteBlockers | Promise<WriteBlockers | undefined> {
  const [facts, writeFault] = recall(ledger);
  const isKnown = !(facts instanceof Promise || writeFault instanceof Promise);
  if (isKnown && overdueLooks(ledger).length === 0) return { writeFault, ...facts };
  return whileInTouch(ledger, async () => {
    const [freshFacts, freshFault] = recall(ledger);
    return { ...(await freshFacts), writeFault: await freshFault };
  });
}

/** Whether it is known without waiting that nothing stops the run's writes, and that none of them can be a retry. */
export function mayWrite(ledger: Ledger, run: string): boolean {
  const [facts, writeFault] = recall(ledger);
  if (facts instanceof Promise || writeFault !== undefined || overdueLooks(ledger).length > 0) return false;
  return !facts.fenceOrFreeze && !facts.contained.has(run) && !facts.unknownOutcomes.some((one) => one.run === run);
}

export const blockedFor = <Judged extends Decision>(ground: string, decision: Judged): Judged => ({
  ...decision,
  verdict: "block",
  grounds: [ground],
});

const faultGround = (fault: string) => `the ledger cannot be written, and its disk may be full (${fault})`;

function groundIn(blockers: WriteBlockers | undefined, runs: readonly string[]): string | undefined {
  if (!blockers) return OUT_OF_TOUCH;
  const { fenceOrFreeze, contained } = blockers;
  const action = contained.size > 0 ? runs.map((run) => contained.get(run)).find(Boolean) : undefined;
  const containment =
    action && `the run is contained until a person decides on action ${action} ("belay machine status ${action}")`;
  return fenceOrFreeze ?? containment;
}

const freshBlockersOf = (ledger: Ledger): Promise<WriteBlockers | undefined> =>
  whileInTouch(ledger, async () => ({ ...(await readFacts(ledger)), writeFault: await recall(ledger)[1] }));

/** What stops the writes of any of these runs, for a last look before an action that has been admitted takes hold. */
export async function writeBlocker(ledger: Ledger, runs: string[], age?: "fresh"): Promise<string | undefined> {
  const blockers = await (age ? freshBlockersOf(ledger) : writeBlockersOf(ledger));
  return groundIn(blockers, runs) ?? (blockers?.writeFault && faultGround(blockers.writeFault));
}

function under(blockers: WriteBlockers | undefined, run: string, decision: Decision): Decision {
  const fault = decision.verdict === "block" ? undefined : blockers?.writeFault;
  const ground = groundIn(blockers, [run]) ?? (fault === undefined ? undefined : faultGround(fault));
  return ground === undefined ? decision : blockedFor(ground, decision);
}

/** What stops a run's writes stops them in every mode, and no approval or grant gets past it. */
export function underBlockers(
  ledger: Ledger,
  run: string,
  decision: Decision,
  fresh = false,
): Decision | Promise<Decision> {
  const blockers = fresh ? freshBlockersOf(ledger) : writeBlockersOf(ledger);
  return blockers instanceof Promise
    ? blockers.then((known) => under(known, run, decision))
    : under(blockers, run, decision);
}
