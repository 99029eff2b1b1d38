import type { Settings } from "../../base/settings.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { RunIdentity } from "../../ledger/records.ts";
import { Halt } from "./halt.ts";
import type { Interjector } from "./interjector.ts";

interface AttachParts {
  database: ProtectedDatabase;
  ledger: Ledger;
  settings: Settings;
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

/** Ties a backend to its run, on the server, and turns capture on. Returns its pid, which a proxy's cancel key hides. */
export async function attachRun(parts: AttachParts, interjector: Interjector, run: string): Promise<number> {
  const { database, ledger, settings } = parts;
  const request = { run, runs: await lineageOf(ledger, run), guarantee: settings.gate.mode === "guarantee" };
  const attach = () => interjector.callAtLogin<{ pid: number; routines: Record<string, number> }>("attach", request);
  const { pid, routines } = await attach().catch(async (error: unknown) => {
    if (!(error instanceof Halt)) throw error;
    // The database was restored or made again while the gateway ran.
    await interjector.abandonTransaction();
    await database.install();
    await database.registerGateway();
    return attach();
  });
  interjector.routines = routines;
  return pid;
}
