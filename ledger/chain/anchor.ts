import { readFileSync, renameSync, writeFileSync } from "node:fs";
import type Database from "better-sqlite3";
import { threadId } from "node:worker_threads";
import { sqlFiles } from "../../base/sql-file.ts";
import { GENESIS, type Head } from "./chain.ts";

const VERSION = 1;
const query = sqlFiles(new URL("../storage/queries/", import.meta.url));

export const anchorFile = (ledgerFile: string): string => `${ledgerFile}.head`;

/** Undefined if the file is missing or damaged. */
export function readAnchor(file: string): Head | undefined {
  try {
    const { version, seq, hash } = JSON.parse(readFileSync(file, "utf8"));
    return version === VERSION && Number.isInteger(seq) && typeof hash === "string" ? { seq, hash } : undefined;
  } catch {
    return undefined;
  }
}

export function writeAnchor(file: string, { seq, hash }: Head): void {
  const draft = `${file}.${process.pid}-${threadId}`;
  writeFileSync(draft, `${JSON.stringify({ version: VERSION, seq, hash })}\n`, { mode: 0o600 });
  renameSync(draft, file);
}

/**
 * A chain without its last entries is still a chain, so its head is also kept outside the database.
 * Returns the function that brings that copy up to date after a commit.
 */
export function keepAnchor(database: Database.Database, file: string): () => void {
  const newest = database.prepare<[], Head>(query("head"));
  const entryAt = database.prepare<[number], Head>(query("hash-at"));
  const isBehind = () => (newest.get()?.seq ?? 0) > (readAnchor(file)?.seq ?? Infinity);

  const begin = database.transaction(() => {
    if (!newest.get() && !readAnchor(file)) writeAnchor(file, GENESIS);
  });
  const advance = database.transaction(() => {
    const [anchor, head] = [readAnchor(file), newest.get()];
    // An anchor that the table contradicts is evidence, which later entries must not wipe out.
    if (anchor && head && (entryAt.get(anchor.seq) ?? GENESIS).hash === anchor.hash) writeAnchor(file, head);
  });

  if (!readAnchor(file)) begin.immediate();
  return () => {
    try {
      if (isBehind()) advance.immediate();
    } catch (error) {
      // The commit stands, so its caller must not be told that it failed. The next one tries again.
      process.emitWarning(`Could not move the ledger's anchor ${file}: ${String(error)}`);
    }
  };
}
