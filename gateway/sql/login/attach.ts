import type { Settings } from "../../../base/settings.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import type { ServerIdentity } from "../../../ledger/recovery/machines.ts";
import type { RunIdentity } from "../../../ledger/actions/records.ts";
import { Halt } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";

interface AttachParts {
  database: ProtectedDatabase;
  ledger: Ledger;
  settings: Settings;
}

export interface Attached {
  /** From Postgres, since a proxy's cancel key hides it. */
  backendPid: number;
  server?: ServerIdentity;
}

interface Answer {
  backendPid: number;
  server: ServerIdentity | null;
  routines: Record<string, number>;
}

/** The run and its ancestors, which the database keeps a copy of. */
async function lineageOf(ledger: Ledger, id: string | null): Promise<RunIdentity[]> {
  const run = id === null ? undefined : await ledger.run(id);
  return run
    ? [
        { id: run.id, name: run.name, parent: run.parent, createdAt: run.createdAt },
        ...(await lineageOf(ledger, run.parent)),
      ]
    : [];
}

/** Ties a backend to its run, on the server, and turns capture on. */
export async function attachRun(parts: AttachParts, internal: InternalQueries, run: string): Promise<Attached> {
  const { database, ledger, settings } = parts;
  const { gate, retentionMs } = settings;
  const request = { run, runs: await lineageOf(ledger, run), guarantee: gate.mode === "guarantee", retentionMs };
  const attach = () => internal.callAtLogin<Answer>("attach", request);
  const { backendPid, server, routines } = await attach().catch(async (error: unknown) => {
    if (!(error instanceof Halt)) throw error;
    // The database was restored or made again while the gateway ran.
    await internal.abandonTransaction();
    await database.install();
    await database.registerGateway();
    return attach();
  });
  internal.routines = routines;
  return { backendPid, server: server ?? undefined };
}
