import { execFile, type ExecFileException } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { createLogger } from "../../base/log.ts";
import { loadSettings } from "../../base/settings.ts";
import type { Cleanup } from "../cleanup.ts";
import { connectLocally } from "../local-client.ts";
import { startStack } from "../protect/stack.ts";
import { runEnvironment } from "../run-environment.ts";

const MAIN = join(import.meta.dirname, "../main.js");
const REFUSED = 3;

export type DemoSample = Awaited<ReturnType<typeof startDemoSample>>;

/** A gateway and a shop in a temporary home. None of the user's settings apply, so it cannot reach their data. */
export async function startDemoSample(cleanup: Cleanup) {
  const home = mkdtempSync(join(tmpdir(), "belay-demo-"));
  cleanup.defer(() => rmSync(home, { recursive: true, force: true, maxRetries: 3 }));
  const variables = { BELAY_HOME: home, BELAY_GATE: "guarantee", BELAY_SQL_PORT: "0", BELAY_HTTP_PORT: "0" };
  const [settings, log] = [loadSettings({ env: variables }), createLogger("warn")];
  const stack = await startStack(cleanup, { settings, sample: true, variables, log, guest: false });
  const { run, password } = await stack.ledger.startRun({ name: "careless-agent" });

  return {
    run: run.id,
    agent: await connectLocally(cleanup, runEnvironment(run, password, stack.endpoints).DATABASE_URL),
    /** The shop's own application, which does not pass through the gateway. */
    application: await connectLocally(cleanup, stack.settings.backendUrl),

    actions: async () => {
      await stack.resources.sync(stack.ledger);
      return stack.ledger.actions(run.id);
    },

    /** Runs the real command, and gives its lines, also those of a refusal. */
    belay: async (words: string[]): Promise<string[]> => {
      const { PATH, PG_BIN, HOME } = process.env;
      const env = { PATH, PG_BIN, HOME, BELAY_HOME: home };
      const { stdout } = await promisify(execFile)(process.execPath, [MAIN, ...words], { env }).catch(
        (error: ExecFileException & { stdout: string }) => (error.code === REFUSED ? error : Promise.reject(error)),
      );
      return stdout.trimEnd().split("\n");
    },
  };
}
