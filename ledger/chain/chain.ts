import { hash } from "node:crypto";
import { chunks, now, type Store, type Tables } from "../storage/tables.ts";

export interface NewEntry {
  kind: string;
  run?: string | null;
  /** The id of what the entry is about. */
  subject: string;
  /** Kept for ever, so it holds digests in place of tokens, secrets and statements. */
  evidence: object;
}

export type StoredEntry = Tables["entry"];
export type Head = Pick<StoredEntry, "seq" | "hash">;

const VERSION = 1;
const PAGE = 2000;

export const GENESIS: Head = { seq: 0, hash: "0".repeat(64) };

export const digestOf = (text: string): string => hash("sha256", text);

export const hashOf = ({ version, seq, at, kind, run, subject, evidence, previous }: Omit<StoredEntry, "hash">) =>
  digestOf(JSON.stringify([version, seq, at, kind, run, subject, evidence, previous]));

/** Joins the caller's transaction if there is one. */
export const atomically = <T>(store: Store, work: (transaction: Store) => Promise<T>): Promise<T> =>
  store.isTransaction ? work(store) : store.transaction().execute(work);

export const headOf = async (store: Store): Promise<Head> =>
  (await store.selectFrom("entry").select(["seq", "hash"]).orderBy("seq", "desc").limit(1).executeTakeFirst()) ??
  GENESIS;

/** A transaction holds the write lock from its start, so no other process can extend the same head. */
export function appendEntries(store: Store, entries: readonly NewEntry[]): Promise<void> {
  return atomically(store, async (transaction) => {
    let head = await headOf(transaction);
    const at = now();
    const rows = entries.map(({ kind, run = null, subject, evidence }) => {
      const place = { version: VERSION, seq: head.seq + 1, previous: head.hash };
      const entry = { at, kind, run, subject, evidence: JSON.stringify(evidence), ...place };
      head = { seq: entry.seq, hash: hashOf(entry) };
      return { hash: head.hash, ...entry };
    });
    for (const batch of chunks(rows)) await transaction.insertInto("entry").values(batch).execute();
  });
}

export const appendEntry = (store: Store, entry: NewEntry): Promise<void> => appendEntries(store, [entry]);

/** Oldest first, a page at a time, so that neither memory nor a lock grows with the ledger. */
export async function* eachEntry(store: Store): AsyncGenerator<StoredEntry> {
  const first = store.selectFrom("entry").selectAll().orderBy("seq").limit(PAGE);
  let page = await first.execute();
  for (let last = page.at(-1); last; last = page.at(-1)) {
    yield* page;
    page = await first.where("seq", ">", last.seq).execute();
  }
}
