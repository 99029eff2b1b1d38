// Undoes a run with the built code, and kills itself once one resource has been written and that is not yet on record.
import pg from "pg";
import { Workspace } from "../../dist/cli/workspace.js";
import { applyUndo } from "../../dist/recovery/undo.js";

const [id, resource] = process.argv.slice(2);
const die = () => process.kill(process.pid, "SIGKILL");
const workspace = new Workspace({});
const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];

// In the journal, that is just before its targets are marked as reverted.
const { saveProgress } = ledger.journal;
ledger.journal.saveProgress = (changes, aliases) =>
  changes.some(({ kind, progress }) => kind === resource && progress === "reverted")
    ? die()
    : saveProgress(changes, aliases);

// In Postgres, it is just before the COMMIT of a transaction that has written to the table.
const HAS_WRITTEN = `
  select from pg_locks
  where pid = pg_backend_pid() and relation = 'public.note'::regclass and mode = 'RowExclusiveLock'`;
/** @type {(...given: unknown[]) => Promise<pg.QueryResult>} */
const query = Reflect.get(pg.Client.prototype, "query");
if (resource === "postgres") {
  pg.Client.prototype.query = async function (sql, ...rest) {
    if (sql === "commit" && (await query.call(this, HAS_WRITTEN)).rowCount > 0) die();
    return query.call(this, sql, ...rest);
  };
}

await applyUndo(ledger, resources, { id, direction: "undo", onConflict: "abort" });
await workspace[Symbol.asyncDispose]();
