import { randomUUID } from "node:crypto";
import {
  ACTION_KINDS,
  differences,
  kindOfChange,
  sealOf,
  verdictEvidence,
  type ActionRow,
  type Seal,
} from "./action-entries.ts";
import { appendEntries, atomically, type NewEntry } from "../chain/chain.ts";
import type { Action } from "./records.ts";
import { redactRecord } from "./redact.ts";
import { chunks, type Store } from "../storage/tables.ts";

function toRow(
  { id, run, resource, at, status, score, images, statements, expiresAt, ...detail }: Action,
  salt: string,
): ActionRow {
  detail.effects = detail.effects.map((effect) =>
    resource !== undefined && effect.resource === resource ? { ...effect, resource: undefined } : effect,
  );
  const hasText = statements.length > 0;
  return {
    id,
    run,
    resource: resource ?? null,
    status,
    score,
    images,
    at: new Date(at).toISOString(),
    expiresAt: expiresAt ?? null,
    rowCount: detail.effects.reduce((sum, { rows = 0 }) => sum + rows, 0),
    statements: hasText ? JSON.stringify(statements) : null,
    salt: hasText ? salt : null,
    detail: JSON.stringify(detail),
  };
}

/** What the chain last said of each action. The row is not asked, since it may have been tampered with. */
async function lastRecorded(store: Store, actions: readonly { id: string }[]) {
  const ids = actions.map(({ id }) => id);
  const entries = await store
    .selectFrom("entry")
    .leftJoin("action", "action.id", "entry.subject")
    .select(["subject", "evidence", "salt", "resource"])
    .where("subject", "in", ids)
    .where("kind", "in", ACTION_KINDS)
    .orderBy("seq")
    .execute();
  return new Map<string, { seal: Seal; salt: string | null }>(
    entries.map(({ subject, evidence, salt, resource }) => [
      subject,
      { seal: { resource, ...JSON.parse(evidence) }, salt },
    ]),
  );
}

async function upsert(store: Store, rows: ActionRow[]): Promise<void> {
  await store
    .insertInto("action")
    .values(rows)
    .onConflict((conflict) =>
      conflict.column("id").doUpdateSet((update) => ({
        resource: update.ref("excluded.resource"),
        at: update.ref("excluded.at"),
        status: update.ref("excluded.status"),
        score: update.ref("excluded.score"),
        rowCount: update.ref("excluded.rowCount"),
        images: update.ref("excluded.images"),
        statements: update.ref("excluded.statements"),
        salt: update.ref("excluded.salt"),
        expiresAt: update.fn.coalesce("excluded.expiresAt", "action.expiresAt"),
        detail: update.ref("excluded.detail"),
      })),
    )
    .execute();
}

async function saveBatch(transaction: Store, actions: readonly Action[]): Promise<void> {
  const recorded = await lastRecorded(transaction, actions);
  // Postgres lets one statement change a row only once.
  const rows = new Map<string, ActionRow>();
  const entries: NewEntry[] = [];
  for (const action of actions.map((given) => redactRecord(given.entry, given))) {
    const last = recorded.get(action.id);
    const resource = last?.seal.resource ?? action.resource;
    const row = toRow(Object.assign(action, { resource }), last?.salt ?? randomUUID());
    const seal = sealOf(row);
    if (last && differences(seal, last.seal).length === 0) continue;
    const kind = last ? kindOfChange(last.seal, seal) : "verdict";
    const evidence = last?.seal.recordDigest === seal.recordDigest ? seal : { ...seal, ...verdictEvidence(action) };
    entries.push({ kind, run: action.run, subject: action.id, evidence });
    rows.set(row.id, row);
    recorded.set(action.id, { seal, salt: row.salt });
  }
  if (rows.size === 0) return;
  await upsert(transaction, [...rows.values()]);
  await appendEntries(transaction, entries);
}

/** An action is recorded again whenever undo, redo or expiry changes it. Each change is one entry; a repeat is none. */
export function saveActions(store: Store, actions: readonly Action[]): Promise<void> {
  return atomically(store, async (transaction) => {
    for (const batch of chunks(actions)) await saveBatch(transaction, batch);
  });
}

type Amendment = Partial<Pick<Action, "status" | "images">> & { statements?: null };

/** The new entries build on the chain's last word, so an amendment does not make a doctored row look right. */
export async function amendActions(
  transaction: Store,
  actions: readonly { id: string }[],
  { statements, ...change }: Amendment,
): Promise<void> {
  const erases = statements === null;
  for (const batch of chunks(actions)) {
    const entries = [...(await lastRecorded(transaction, batch))].map(([subject, { seal }]) => {
      const { run, resource, at, status, score, rowCount, images, recordDigest } = seal;
      const statementsDigest = erases ? null : seal.statementsDigest;
      const columns = { run, resource, at, status, score, rowCount, images };
      const evidence: Seal = { ...columns, statementsDigest, recordDigest, ...change };
      return { kind: erases ? "erasure" : kindOfChange(seal, evidence), run, subject, evidence };
    });
    const ids = batch.map(({ id }) => id);
    const columns = { ...change, ...(erases && { statements, salt: null }) };
    await transaction.updateTable("action").set(columns).where("id", "in", ids).execute();
    await appendEntries(transaction, entries);
  }
}
