import { realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { loadCatalog } from "../../../authority/capabilities/catalog.ts";
import { newId } from "../../../base/ids.ts";
import { Broker } from "../../../gateway/capabilities/broker.ts";
import { ToolGate } from "../../../gateway/mcp-proxy/gate.ts";
import { HookGate } from "../../../gateway/shell/gate.ts";
import { FENCED } from "../../../ledger/recovery/fence.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";
import { removal, startManifests } from "../manifests/scene.ts";
import { startObjects } from "../object/scene.ts";
import { DELETE, SHOP } from "./held.ts";

const RULES = [{ id: "ask", match: { op: "delete" }, verdict: "require_approval" }];
const PUSH = "git.push.protected";
/** Longer than a gateway trusts what it knows of a freeze. */
const untilHeard = () => sleep(300);

/** For each entry, a way to send one action that needs a person. Commands and tool calls are only asked about. */
async function startEntries() {
  const BELAY_POLICY_FILE = scratchFile("policy.json", JSON.stringify({ rules: RULES }));
  const env = { BELAY_GATE: "guarantee", BELAY_POLICY_FILE };
  const shop = await startGateway(SHOP, env);
  onTestFinished(() => shop[Symbol.asyncDispose]());
  const [objects, project] = [await startObjects({ sql: shop, env }), await startManifests({ shop })];
  const { run, ledger, signer } = project;
  const parts = { ...project.parts, catalog: loadCatalog(), variables: {} };
  const [tools, hooks, broker] = [new ToolGate(parts, {}), new HookGate(parts), new Broker(parts)];
  onTestFinished(() => tools.close().then(() => hooks.close()));
  await objects.seed("k", "old");
  const manifest = await project.prepare(removal("reports"));

  const root = realpathSync(scratchFolder());
  const origin = { command: ["mail-server"], cwd: root, cwdIdentity: "", variables: {} };
  const pauses = [{ kind: "remote", reason: "it changes another system" }];
  const call = { event: "before", host: "codex", conversation: "c", call: "1", text: "deploy", cwd: root, root };
  const reading = { readOnly: false, effects: [], pauses, opaque: [], lasting: [], touches: [] };
  const command = { ...call, reading, waived: { pauses: [], opaque: [] }, shellGate: "ask", patienceMs: 20_000 };
  const passes = ({ verdict, message }) => verdict === "pass" || Promise.reject(new Error(message));
  const entries = {
    sql: () => shop.agent.query(DELETE),
    s3: () => objects.agent.deleteObject({ Bucket: objects.Bucket, Key: "k" }),
    async mcp() {
      const answer = await tools.admit({ origin, tool: "send", arguments: "{}" }, { run: async () => run });
      await passes(answer);
      await tools.end(answer.action, { how: "answered", failed: false, content: "sent" }, run);
    },
    shell: () => hooks.answer(command, { run, loggedIn: false }).then(passes),
    manifest: () => project.manifests.commit(manifest.id),
    async capability() {
      const { token } = await broker.issue(run, PUSH, ["origin:main"]);
      await broker.redeem(run, PUSH, ["git", "push", "origin", "main"], token);
    },
  };

  /** What each entry answers. */
  async function sendAll() {
    const answers: Record<string, string> = {};
    for (const [name, send] of Object.entries(entries))
      answers[name] = await send().then(
        () => "ran",
        ({ message }) => message,
      );
    return answers;
  }

  /** A capability's approval is a grant with one use. */
  async function signAll(answers: Record<string, string>) {
    for (const [id] of Object.values(answers).flatMap((answer) => [...answer.matchAll(/(?<=approval )apr_\w+/g)]))
      await project.approve({ approval: { id } });
    const expiresAt = new Date(Date.now() + 3600e3).toISOString();
    const grant = { version: 1, id: newId("grant"), name: PUSH, run, role: null, scope: null, uses: 1, expiresAt };
    await ledger.saveGrant(grant, await signer.sign("grant", grant), signer.keyId);
  }

  const everywhere = (text, except = {}) =>
    Object.fromEntries(Object.keys(entries).map((name) => [name, expect.stringMatching(except[name] ?? text)]));
  return { ledger, sendAll, signAll, everywhere };
}

test("at every entry a signature lifts a hold once, and lifts neither a freeze nor a fence", async () => {
  const { ledger, sendAll, signAll, everywhere } = await startEntries();
  const held = await sendAll();
  expect(held).toEqual(everywhere("held for approval apr_", { capability: "holds no grant" }));
  await signAll(held);

  const freeze = await ledger.freeze("an incident");
  await untilHeard();
  expect(await sendAll()).toEqual(everywhere(/blocked: .*: a person has frozen all writes \(an incident\)/));
  await ledger.endFreeze(freeze.id);
  await untilHeard();
  expect(await sendAll()).toEqual(everywhere(/^ran$/));

  const heldAgain = await sendAll();
  const spent = { manifest: "its approval is spent", capability: "has used up its grant" };
  expect(heldAgain).toEqual(everywhere("held for approval apr_", spent));
  await signAll(heldAgain);
  await ledger.fence.raise({ causes: ["a store was put back"], forgetful: false });
  await untilHeard();
  expect(await sendAll()).toEqual(everywhere(`blocked: .*: ${FENCED}`));
});
