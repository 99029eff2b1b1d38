import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../cli/local/cluster.ts";
import { startHooks } from "./scene.ts";

test("a hook that fails warns and lets the call run, except under guarantee or deny", async () => {
  const s = await startHooks({ gateway: false });
  expect(await s.send("claude", "{broken")).toEqual({ systemMessage: expect.stringContaining("the hook failed") });
  expect(await s.send("cursor", "")).toMatchObject({ permission: "allow" });
  for (const env of [{ BELAY_GATE: "guarantee" }, { GMONK_SHELL_GATE: "deny" }])
    expect(await s.send("gemini", "[]", env)).toMatchObject({ decision: "deny" });

  const misspelt = await s.before("ls", { env: { BELAY_SHELL_GATE: "denny" } });
  expect(misspelt).toEqual({ verdict: "deny", message: expect.stringContaining("one of: ask, deny, off") });
  expect(await s.send("claude", `\uFEFF${JSON.stringify(s.event("PreToolUse", "ls"))}\r\n`)).toBeUndefined();
});

test("a pause outlives a ledger that cannot be opened", async () => {
  const s = await startHooks({ gateway: false });
  const env = { BELAY_HOME: join(s.root, "notes.md", "home") };
  expect(await s.before("npm publish", { env })).toEqual({
    verdict: "ask",
    message: expect.stringContaining("as the home"),
  });
});

test("a silent gateway is given up on before the host's deadline", async () => {
  const s = await startHooks({ gateway: false });
  const silent = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  await once(silent, "listening");
  onTestFinished(() => void silent.close());
  const url = `http://run_1:secret@127.0.0.1:${(silent.address() as AddressInfo).port}`;
  const answer = await s.before("rm notes.md", { env: { BELAY_GATEWAY_URL: url, BELAY_HOOK_TIMEOUT: "300ms" } });
  expect(answer).toEqual({ verdict: undefined, message: expect.stringContaining("no answer after 0.3 s") });
});

test("when the gateway is down the hook opens the ledger, but never in the sandbox, nor for a revoked run", async () => {
  const s = await startHooks();
  const env = { BELAY_GATEWAY_URL: s.url.replace(/\d+$/, String(await freePort())) };
  const sandboxed = await s.before("rm notes.md", { env: { ...env, BELAY_SANDBOX_ROOT: s.root } });
  expect(sandboxed.message).toContain("No answer from the gateway");
  expect(await s.before("rm notes.md", { env })).toEqual({ verdict: undefined, message: undefined });
  expect(await s.actions()).toHaveLength(1);

  await s.ledger.revokeRun(s.run);
  expect((await s.before("touch x")).verdict).toBe("deny");
});

test("a command that ran unsaved lowers its run, whether the hook gave up or was killed", async () => {
  const s = await startHooks();
  const unsaved = async () =>
    (await s.actions()).filter(({ band }) => band === "impossible").map(({ statements }) => statements[0]);
  await s.before("touch x");
  await s.after("touch x");
  await s.after("touch x");
  await s.after("ls");
  expect(await unsaved()).toEqual([]);

  await s.after("rm src/a.txt");
  expect(await unsaved()).toEqual(["rm src/a.txt"]);
  await s.before("rm notes.md", { env: { BELAY_HOOK_TIMEOUT: "1ms" } });
  expect(await unsaved()).toContain("rm notes.md");
});

test("a record's obligations agree with its hazards", async () => {
  const s = await startHooks({ env: { BELAY_SHELL_GATE: "off" } });
  await s.before("git push --force");
  await s.after("git push --force");
  const obligations = { capture: false, invertible: false, compensation: false };
  expect(await s.actions()).toMatchObject([{ band: "impossible", proof: { obligations } }]);
});
