import type { StoredChange } from "../../ledger/actions/journal-changes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Journal, Ongoing } from "./driver.ts";

export type OngoingAction = Awaited<ReturnType<Ledger["journal"]["unattended"]>>[number] & { driver: Ongoing };

/** The detached actions that have not been closed, oldest first. Any of them may still be running. */
export async function ongoingActions({ ledger, kind, driver }: Journal): Promise<OngoingAction[]> {
  const unattended = await ledger.journal.unattended(kind);
  if (unattended.length === 0) return [];
  // Whoever needs a driver that cannot be opened says so.
  const { ongoing } = (await driver().catch(() => undefined)) ?? {};
  return ongoing ? unattended.map((action) => ({ ...action, driver: ongoing })) : [];
}

/** Their changes so far, as if those were on record. */
export async function peekAt(actions: OngoingAction[]): Promise<{ changes: StoredChange[]; lost: Set<string> }> {
  const found = { changes: [] as StoredChange[], lost: new Set<string>() };
  for (const { action, kind, position, driver } of actions) {
    const changes = await driver.peek(action);
    if (!changes) found.lost.add(action);
    for (const change of changes ?? [])
      found.changes.push({ ...change, id: 0, action, kind, position, progress: "applied" });
  }
  return found;
}
