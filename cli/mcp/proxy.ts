import { once } from "node:events";
import { validateHeaderName, validateHeaderValue } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Failure, messageOf, UsageError } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { refuseUnknownSettings } from "../../base/setting-names.ts";
import { type Environment, Variables } from "../../base/variables.ts";
import { HttpUpstream } from "../../capture/tool/http.ts";
import { expand, linesOf, type Listener, startProgram } from "../../capture/tool/upstream.ts";
import { Relay } from "../../gateway/mcp-proxy/relay.ts";
import { folderIdentity, realPath } from "../../gateway/shell/paths.ts";
import { Cleanup } from "../cleanup.ts";
import type { GlobalOptions } from "../global-options.ts";
import { gateClientFor } from "./consult.ts";

/** For the calls that are under way when the host closes its side. */
const PATIENCE_MS = 10_000;
const NEWLINE = Buffer.from("\n");

function headerOf(given: string, env: Environment): [string, string] {
  const [, name = "", text = ""] = /^([^:]*):(.*)$/s.exec(given) ?? [];
  try {
    const value = expand(text.trim(), env);
    validateHeaderName(name);
    validateHeaderValue(name, value);
    return [name.toLowerCase(), value];
  } catch (error) {
    throw new UsageError(`--header must be "Name: value": ${messageOf(error)}.`);
  }
}

export async function proxy(options: GlobalOptions & { url?: string; header?: string[] }, command: string[]) {
  const { url, header = [] } = options;
  if (!url === (command.length === 0))
    throw new UsageError("Name one server: belay mcp -- COMMAND, or belay mcp --url URL");
  if (url && !(/^https?:\/\//i.test(url) && URL.canParse(url)))
    throw new UsageError("--url must start with http:// or https://.");
  if (!url && header.length > 0) throw new UsageError("--header needs --url.");
  const variables = Variables.besideAgent(options.config);
  const inHeaders = header.flatMap((given) => given.match(/\w+/g) ?? []);
  refuseUnknownSettings(variables, inHeaders);
  const headers = Object.fromEntries(header.map((given) => headerOf(given, variables.all())));
  // Belay's settings hold the backend's password and the run's.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(BELAY|GMONK)_/.test(name)));
  const cwd = realPath(process.cwd());

  await using cleanup = new Cleanup();
  const relay = new Relay({
    origin: { ...(url ? { url } : { command }), cwd, cwdIdentity: folderIdentity(cwd) ?? "" },
    env,
    gateClient: gateClientFor(cleanup, variables),
    open: (listener: Listener) =>
      url
        ? new HttpUpstream(new URL(url), headers, listener)
        : startProgram({ command, env, stderr: "inherit" }, listener),
    toHost: (line) =>
      void process.stdout.write(typeof line === "string" ? `${line}\n` : Buffer.concat([line, NEWLINE])),
    warn: (text) => console.error(printable(text.startsWith("belay:") ? text : `belay: ${text}`)),
  });
  const stopped = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal))).then(() => {});
  async function listen(): Promise<void> {
    for await (const line of linesOf(process.stdin)) relay.fromHost(line);
  }
  try {
    const gone = await Promise.race([Promise.all([relay.ready, listen()]).then(() => {}), stopped, relay.closed]);
    if (gone) throw new Failure(`${gone}.`);
  } finally {
    process.stdin.destroy();
    // A ledger that is still being opened would miss the cleanup, and keep the process alive.
    await relay.ready.catch(() => {});
    await relay.close(Promise.race([stopped, sleep(PATIENCE_MS, undefined, { ref: false })]));
  }
}
