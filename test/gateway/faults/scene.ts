import pg from "pg";
import { onTestFinished } from "vitest";
import { readGatewayRecord } from "../../../base/home.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { runEnvironment } from "../../../cli/run-environment.ts";
import { commandLine } from "../../cli/belay.ts";
import { createDatabase } from "../../support/database.ts";

export const ITEMS = "create table item (id int primary key, n int); insert into item values (1, 0), (2, 0)";

export async function itemDatabase() {
  const database = await createDatabase(ITEMS);
  onTestFinished(() => database[Symbol.asyncDispose]());
  return {
    ...database,
    ids: async () => (await database.query("select id from item order by id")).map(({ id }) => id),
  };
}

export async function connect(url: string) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

/** The built gateway as a process of its own, in guarantee mode, with one run. */
export async function startProcess(backendUrl: string, env = {}) {
  const belay = commandLine({ BELAY_BACKEND_URL: backendUrl, BELAY_GATE: "guarantee", ...env });
  const { stop } = await belay.protect();
  const ledger = await openLedger(belay.home);
  onTestFinished(() => ledger.close());
  const { run, password } = await ledger.startRun();
  const listening = readGatewayRecord(belay.home)!.listening!;
  const database = new URL(backendUrl).pathname.slice(1);
  const variables = runEnvironment(run, password, { ...listening, tls: false, database });
  return { belay, stop, ledger, run: run.id, variables, url: variables.DATABASE_URL!, ...listening };
}
