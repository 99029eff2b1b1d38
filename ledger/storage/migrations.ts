import { type Migrations, readMigrations } from "../../base/migrations.ts";

/** A migration is two files under one number: `sql/NNNN-name.sql` for SQLite and `postgres/sql/NNNN-name.sql`. */
export function migrationsIn(folder: URL): Migrations {
  const migrations = readMigrations(folder);
  const { baseline, latest } = migrations;
  return {
    ...migrations,
    after(version) {
      if (version > latest) throw new Error("a newer Belay wrote it. Upgrade this one");
      if (version > 0 && version < baseline)
        throw new Error(
          `a build from before the first release wrote it, at version ${version}, and this Belay upgrades from ` +
            `${baseline}. Open it once with the first release, or move it aside to start a new ledger`,
        );
      return migrations.after(version);
    },
  };
}
