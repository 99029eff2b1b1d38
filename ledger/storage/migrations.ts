import { readdirSync, readFileSync } from "node:fs";

/**
 * A migration is two files under one number: `sql/NNNN-name.sql` for SQLite and `postgres/sql/NNNN-name.sql`.
 * A ledger's version is the number of the last one that it has had.
 */
export function migrationsIn(folder: URL) {
  const names = readdirSync(folder).toSorted();
  const latest = Math.max(...names.map((name) => parseInt(name)));
  return {
    latest,
    after(version: number): string[] {
      if (version > latest) throw new Error("a newer Belay wrote it. Upgrade this one");
      return names
        .filter((name) => parseInt(name) > version)
        .map((name) => readFileSync(new URL(name, folder), "utf8"));
    },
  };
}
