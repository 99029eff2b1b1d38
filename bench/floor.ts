// What any gateway in Node would cost before it did anything that Belay does.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { sqlFiles } from "../base/sql-file.ts";
import type { Rig } from "./rig.ts";

const RELAY = fileURLToPath(new URL("bare-relay.js", import.meta.url));
const sql = sqlFiles(new URL("sql/", import.meta.url));

export async function startBareRelay(rig: Rig, backendUrl: string) {
  const url = new URL(backendUrl);
  const child = spawn(process.execPath, [RELAY, url.hostname, url.port], { stdio: ["ignore", "pipe", "inherit"] });
  rig.cleanup.defer(() => child.kill("SIGKILL"));
  const exited = once(child, "exit");
  url.port = String(await once(child.stdout, "data"));
  return {
    url: url.href,
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

/** The relay, in front of tables that save their rows' images and do nothing else. */
export async function startBareCapture(rig: Rig, backendUrl: string): ReturnType<typeof startBareRelay> {
  await rig.psql(backendUrl, sql("bare-images"));
  return startBareRelay(rig, backendUrl);
}
