import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { Failure } from "../base/errors.ts";
import type { Mode } from "../base/gate-settings.ts";
import type { Rig } from "./rig.ts";

const MAIN = fileURLToPath(new URL("../cli/main.js", import.meta.url));
const REPORT_MEMORY = new URL("report-memory.js", import.meta.url).href;

/** The built gateway in a home of its own, with one run. */
export async function startBelay(
  rig: Rig,
  backendUrl: string,
  mode: Mode,
  settings: Record<string, string> = {},
  main = MAIN,
) {
  const home = mkdtempSync(join(rig.folder, "home-"));
  const ports = { BELAY_SQL_PORT: "0", BELAY_S3_PORT: "0", BELAY_HTTP_PORT: "0" };
  const env = { BELAY_HOME: home, BELAY_BACKEND_URL: backendUrl, BELAY_GATE: mode, ...ports, ...settings };

  function launch(words: string[]) {
    const child = spawn(process.execPath, ["--import", REPORT_MEMORY, main, ...words, "--json"], { env });
    rig.cleanup.defer(() => child.kill("SIGKILL"));
    const peakBytes = Promise.all([once(child, "exit"), text(child.stderr)]).then(([[status], errors]) => {
      if (status !== 0) throw new Failure(`belay ${words[0]} ended with status ${status}: ${errors}`);
      return Number(readFileSync(join(home, `peak-${child.pid}`), "utf8"));
    });
    return { child, peakBytes };
  }

  async function command(...words: string[]) {
    const started = performance.now();
    const launched = launch(words);
    const [output, peakBytes] = await Promise.all([text(launched.child.stdout), launched.peakBytes]);
    return { output, peakBytes, seconds: (performance.now() - started) / 1000 };
  }

  const gateway = launch(["protect"]);
  await Promise.race([once(gateway.child.stdout, "data"), gateway.peakBytes]);
  const run: { id: string; env: Record<string, string> } = JSON.parse((await command("run", "start")).output);

  /** Returns the gateway's peak memory. */
  function stop(): Promise<number> {
    gateway.child.kill();
    return gateway.peakBytes;
  }
  return {
    run: run.id,
    env: run.env,
    url: run.env.DATABASE_URL ?? "",
    command,
    stop,
    async [Symbol.asyncDispose]() {
      await stop();
    },
  };
}
