import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { openResources } from "../../../capture/registry.ts";
import type { Resource } from "../../../capture/resource.ts";
import { HttpUpstream } from "../../../capture/tool/http.ts";
import { startProgram } from "../../../capture/tool/upstream.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { remoteGateClient } from "../../../cli/mcp/remote.ts";
import { createMetrics } from "../../../control/metrics.ts";
import { startControlServer } from "../../../control/server.ts";
import { toolRoutes } from "../../../control/tools.ts";
import { ToolGate } from "../../../gateway/mcp-proxy/gate.ts";
import { Relay } from "../../../gateway/mcp-proxy/relay.ts";
import { folderIdentity } from "../../../gateway/shell/paths.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { PolicySource } from "../../../policy/source.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";

const script = (path) => [process.execPath, fileURLToPath(new URL(path, import.meta.url))];
export const reference = (name) => script(`../../../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
export const SHOP = script("shop-server.mjs");

export function places() {
  const folder = realpathSync(scratchFolder());
  const [root, home] = [join(folder, "project"), join(folder, "home")];
  for (const made of [root, home]) mkdirSync(made);
  return { folder, root, home };
}

/** A gateway's tool routes in this process, with one run. */
export async function startTools(
  { root, home } = places(),
  {
    servers = {},
    rules = [] as object[],
    mode = "advise",
    database = undefined as Resource | undefined,
    parent = undefined as string | undefined,
  } = {},
) {
  writeFileSync(join(home, "tools.json"), JSON.stringify({ version: 1, servers }));
  const BELAY_POLICY_FILE = scratchFile("policy.json", JSON.stringify({ rules }));
  const settings = loadSettings({
    env: { BELAY_HOME: home, BELAY_POLICY_FILE, BELAY_GATE: mode, BELAY_HTTP_PORT: "0" },
  });
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup[Symbol.asyncDispose]());
  const [log, metrics, ledger] = [
    createLogger("silent"),
    createMetrics(() => ({})),
    cleanup.closing(await openLedger(home)),
  ];
  const policy = cleanup.closing(new PolicySource(settings, log));
  const gate = cleanup.closing(new ToolGate({ settings, ledger, policy, log, onAction: metrics.onAction }, {}));
  const routes = toolRoutes(ledger, gate);
  const { port } = cleanup.closing(await startControlServer({ settings, metrics, routes, isReady: () => true }));
  const { run, password } = await ledger.startRun({ parent });
  const gateClient = cleanup.closing(remoteGateClient(`http://${run.id}:${password}@127.0.0.1:${port}`));
  const resources = cleanup.closing(openResources({ ledger, settings, databases: database && [database] }));

  /** A host, with a proxy before its server. */
  async function connect({ command = undefined as string[] | undefined, url = "", env = {}, greets = true }) {
    const lines: string[] = [];
    const waiting = new Map();
    const relay = new Relay({
      origin: { ...(url ? { url } : { command }), cwd: root, cwdIdentity: folderIdentity(root) ?? "" },
      env,
      gateClient,
      open: (to) =>
        command
          ? startProgram({ command, cwd: root, env, stderr: "ignore" }, to)
          : new HttpUpstream(new URL(url), {}, to),
      toHost(line) {
        lines.push(String(line));
        const message = JSON.parse(String(line));
        if (!message.method) waiting.get(message.id)?.(message);
      },
      warn() {},
    });
    cleanup.defer(() => relay.close(Promise.resolve()));
    const write = (text) => relay.fromHost(Buffer.from(text));
    const send = (message) => write(JSON.stringify({ jsonrpc: "2.0", ...message }));
    function ask(method, params = {}, id: unknown = waiting.size) {
      const answer = new Promise<ReturnType<typeof JSON.parse>>((resolve) => waiting.set(id, resolve));
      send({ id, method, params });
      return answer;
    }
    async function call(name, given = {}, more = {}) {
      const { result, error } = await ask("tools/call", { name, arguments: given, ...more });
      return { ...result, text: error?.message ?? result.content?.[0]?.text };
    }
    if (greets) {
      await ask("initialize", {
        protocolVersion: "2025-11-25",
        capabilities: {},
        clientInfo: { name: "t", version: "1" },
      });
      send({ method: "notifications/initialized" });
    }
    return { lines, write, send, ask, call, close: () => relay.close(Promise.resolve()) };
  }

  return {
    run: run.id,
    ledger,
    resources,
    connect,
    actions: () => ledger.actions(run.id),
    sync: () => resources.sync(ledger),
    undo: (choices = {}) =>
      applyUndo(ledger, resources, { id: run.id, direction: "undo", onConflict: "abort", ...choices }),
  };
}
