import { readdirSync, readFileSync } from "node:fs";

export interface Migrations {
  /** The version that the first file makes from nothing. An older store cannot be upgraded. */
  baseline: number;
  latest: number;
  /** The SQL that a store of this version still needs. A new store has version 0. */
  after(version: number): string[];
}

/** The `NNNN-name.sql` files of a folder. A store's version is the number of the last one that it has had. */
export function readMigrations(folder: URL): Migrations {
  const names = readdirSync(folder)
    .filter((name) => /^\d+-.+\.sql$/.test(name))
    .toSorted();
  const numbers = names.map((name) => parseInt(name));
  return {
    baseline: Math.min(...numbers),
    latest: Math.max(...numbers),
    after: (version) =>
      names.filter((name) => parseInt(name) > version).map((name) => readFileSync(new URL(name, folder), "utf8")),
  };
}
