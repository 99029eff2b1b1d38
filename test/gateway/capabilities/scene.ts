import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { enrol } from "../../../authority/approvers.ts";
import { loadCatalog } from "../../../authority/capabilities/catalog.ts";
import { createKey } from "../../../authority/signer.ts";
import { newId } from "../../../base/ids.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { converse } from "../../../client/gateway.ts";
import { capabilityRoutes } from "../../../control/capabilities.ts";
import { createMetrics } from "../../../control/metrics.ts";
import { startControlServer } from "../../../control/server.ts";
import { Broker } from "../../../gateway/capabilities/broker.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { PolicySource } from "../../../policy/source.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";

export const SECRET = "s3cret/for+the-gateway-only";

/** A person with an enrolled key. */
export async function approver(ledger) {
  const keyFile = join(scratchFolder(), "key");
  const signer = createKey(keyFile);
  await enrol(ledger, signer, signer.publicKey, "ada");
  async function grant(name, terms) {
    const expiresAt = new Date(Date.now() + 3600e3).toISOString();
    const open = { version: 1, id: newId("grant"), run: null, role: null, scope: null, uses: null };
    const granted = { ...open, name, expiresAt, ...terms };
    await ledger.saveGrant(granted, await signer.sign("grant", granted), signer.keyId);
    return granted;
  }
  return { keyFile, signer, grant };
}

/** The gateway's capability endpoints in this process, with one run. */
export async function startBroker(capabilities = {}, env = {}) {
  const [home, cwd] = [scratchFolder(), scratchFolder()];
  const file = scratchFile("capabilities.json", JSON.stringify({ capabilities }));
  const variables = { PATH: process.env.PATH, BELAY_HOME: home, BELAY_HTTP_PORT: "0", BELAY_EXEC_DELAY: "0", ...env };
  const settings = loadSettings({ env: variables });
  const log = createLogger("silent");
  const [ledger, policy, metrics] = [
    await openLedger(home),
    new PolicySource(settings, log),
    createMetrics(() => ({})),
  ];
  const broker = new Broker({ settings, ledger, policy, log, variables, catalog: loadCatalog(file), onAction() {} });
  const routes = capabilityRoutes(ledger, broker);
  const server = await startControlServer({ settings, metrics, routes, isReady: () => true });
  onTestFinished(async () => {
    for (const part of [server, broker, policy, ledger]) await part.close();
  });

  const { run, password } = await ledger.startRun({ role: "releaser" });
  const url = `http://${run.id}:${password}@127.0.0.1:${server.port}`;
  const person = await approver(ledger);

  async function exec(name, command, { onWaiting = async (_action) => {}, gateway = url, ...more } = {}) {
    const result = { stdout: "", stderr: "", exitStatus: undefined };
    for await (const message of converse("exec", { name, command, cwd, ...more }, gateway)) {
      if (message.waiting) await onWaiting(message.waiting.action);
      else if (message.stream) result[message.stream] += Buffer.from(message.data, "base64").toString();
      else result.exitStatus = message.exitStatus;
    }
    return result;
  }

  return {
    home,
    cwd,
    ledger,
    url,
    exec,
    run: run.id,
    signer: person.signer,
    grant: (name, terms = {}) => person.grant(name, { run: run.id, ...terms }),
    onDisk: () => readdirSync(home).reduce((all, name) => all + readFileSync(join(home, name), "latin1"), ""),
  };
}

export function git(cwd, ...words) {
  const identity = ["-c", "user.name=Agent", "-c", "user.email=agent@example.com"];
  const env = { PATH: process.env.PATH };
  return execFileSync("git", [...identity, ...words], { cwd, env, encoding: "utf8", stdio: "pipe" }).trim();
}

/** Makes `folder` a repository with one commit on main. Gives the bare repository that is its origin. */
export function repositoryIn(folder) {
  const bare = scratchFolder();
  git(bare, "init", "--bare", "-b", "main");
  git(folder, "init", "-b", "main");
  git(folder, "commit", "--allow-empty", "-m", "first");
  git(folder, "remote", "add", "origin", bare);
  return bare;
}

/** A Node script that can be run by its path. */
export function program(folder, name, source) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `#!${process.execPath}\n${source}\n`, { mode: 0o755 });
  return join(folder, name);
}
