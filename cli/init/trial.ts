import { randomBytes } from "node:crypto";
import pg from "pg";
import { roleOf } from "../../base/connect.ts";
import { Failure } from "../../base/errors.ts";
import { createLogger } from "../../base/log.ts";
import { sqlFiles } from "../../base/sql-file.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { applyUndo } from "../../recovery/undo.ts";
import { Cleanup } from "../cleanup.ts";
import { connectLocally } from "../local-client.ts";
import { protectSettings } from "../protect/settings.ts";
import { startStack } from "../protect/stack.ts";
import { runEnvironment } from "../run-environment.ts";

const sql = sqlFiles(new URL("sql/", import.meta.url));

/** Writes through a gateway that runs on the settings file, and undoes that. The table is gone afterwards. */
export async function runTrial(file: string, database: ProtectedDatabase) {
  const schema = `trial_${randomBytes(4).toString("hex")}`;
  const table = `${schema}.note`;
  const statement = (name: string) =>
    sql(name)
      .replaceAll(":schema", schema)
      .replaceAll(":agent", () => pg.escapeIdentifier(roleOf(database.backend)));
  const direct = (name: string) => database.admin.use((client) => client.query<{ body: string }>(statement(name)));
  const body = async () => (await direct("trial-read")).rows[0]?.body;

  await using cleanup = new Cleanup();
  await direct("trial-create");
  cleanup.defer(() => direct("trial-drop"));
  const before = await body();

  const { settings, variables } = protectSettings({ config: file }, true);
  // The client below is this process, and the ports may belong to a gateway that is running.
  const own = { ...settings, host: "127.0.0.1", sqlPort: 0, s3Port: 0, httpPort: 0, tls: undefined };
  // The installation has given its warnings already.
  const log = createLogger("silent");
  const stack = await startStack(cleanup, { settings: own, sample: false, variables, log, guest: true });
  const { run, password } = await stack.ledger.startRun({ name: "init" });
  cleanup.defer(() => stack.ledger.revokeRun(run.id));
  const agent = await connectLocally(cleanup, runEnvironment(run, password, stack.endpoints).DATABASE_URL);
  await agent.query(statement("trial-write"));
  const written = await body();

  await applyUndo(stack.ledger, stack.resources, { id: run.id, direction: "undo", onConflict: "abort" });
  const restored = await body();
  if (written === before || restored !== before)
    throw new Failure(
      `The trial failed: the row held "${before}", then "${written}", and after the undo "${restored}".`,
    );
  return { run: run.id, table, before, written, restored };
}
