import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { loadCatalog } from "../../../authority/capabilities/catalog.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { openResources } from "../../../capture/registry.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { hookRoutes } from "../../../control/hooks.ts";
import { createMetrics } from "../../../control/metrics.ts";
import { startControlServer } from "../../../control/server.ts";
import { HookGate } from "../../../gateway/shell/gate.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { PolicySource } from "../../../policy/source.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";

export const MAIN = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));

/** A project, a home, and unless `gateway` is false the gateway's hook route in this process. No command is ever run. */
export async function startHooks({ gateway = true, rules = undefined as object[] | undefined, env = {} } = {}) {
  const folder = realpathSync(scratchFolder());
  const [root, user, home] = [join(folder, "project"), join(folder, "user"), join(folder, "state")];
  for (const made of [join(root, "src"), user]) mkdirSync(made, { recursive: true });
  writeFileSync(join(root, "src/a.txt"), "one");
  writeFileSync(join(root, "notes.md"), "draft");

  const policyFile = rules && scratchFile("policy.json", `// reviewed\n${JSON.stringify({ rules })}`);
  const variables = { PATH: process.env.PATH, HOME: user, BELAY_HOME: home, BELAY_POLICY_FILE: policyFile, ...env };
  const settings = loadSettings({ env: { ...variables, BELAY_HTTP_PORT: "0" } });
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup[Symbol.asyncDispose]());
  const ledger = cleanup.closing(await openLedger(home));
  const metrics = createMetrics(() => ({}));
  const login = { run: "", url: "" };
  if (gateway) {
    const log = createLogger("silent");
    const policy = cleanup.closing(new PolicySource(settings, log));
    const gate = new HookGate({ settings, ledger, policy, log, catalog: loadCatalog(), onAction: metrics.onAction });
    const routes = hookRoutes(ledger, cleanup.closing(gate));
    const { port } = cleanup.closing(await startControlServer({ settings, metrics, routes, isReady: () => true }));
    const { run, password } = await ledger.startRun();
    Object.assign(login, { run: run.id, url: `http://${run.id}:${password}@127.0.0.1:${port}` });
  }

  async function send(host, payload, more = {}) {
    const child = spawn(process.execPath, [MAIN, "hook", host], {
      cwd: user,
      env: { ...variables, BELAY_RUN: login.run, BELAY_GATEWAY_URL: login.url, ...more },
    });
    child.stdin.end(typeof payload === "string" ? payload : JSON.stringify(payload));
    const [output, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    expect(status, errors).toBe(0);
    return output ? JSON.parse(output) : undefined;
  }

  /** An event in the shape that Claude Code and Codex share. */
  const event = (name, command?, fields = {}) => ({
    session_id: "s1",
    cwd: root,
    hook_event_name: name,
    ...(command && { tool_name: "Bash", tool_use_id: command, tool_input: { command } }),
    ...fields,
  });

  async function before(command, { host = "claude", env: more = {}, ...fields }: Record<string, unknown> = {}) {
    const reply = await send(host, event("PreToolUse", command, fields), more as object);
    const { permissionDecision: verdict, permissionDecisionReason: reason } = reply?.hookSpecificOutput ?? {};
    return { verdict, message: reason ?? reply?.systemMessage };
  }

  const resources = cleanup.closing(openResources({ ledger, settings }));
  return {
    ...login,
    root,
    user,
    home,
    ledger,
    metrics,
    send,
    event,
    before,
    after: (command, fields = {}) => send("claude", event("PostToolUse", command, fields)),
    actions: (run = login.run) => ledger.actions(run),
    undo: (id = login.run) => applyUndo(ledger, resources, { id, direction: "undo", onConflict: "abort" }),
  };
}
