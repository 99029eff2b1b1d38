import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test, vi } from "vitest";
import { approver } from "../capabilities/scene.ts";
import { MAIN, startHooks } from "../../cli/hook/scene.ts";
import { connect, connectOver } from "./scene.ts";

async function scene() {
  const s = await startHooks({ gateway: false });
  const env = { HOME: s.user, BELAY_HOME: s.home };
  const belay = (words, input = "", more = {}) =>
    execFileSync(process.execPath, [MAIN, ...words], { env: { ...env, ...more }, input, encoding: "utf8" });
  vi.stubEnv("BELAY_HOME", s.home);
  onTestFinished(() => void vi.unstubAllEnvs());
  return { ...s, env, belay };
}

test("with no gateway and no run, an agent undoes what the hook saved in its own conversation", async () => {
  const s = await scene();
  await s.before("rm -r src");
  rmSync(join(s.root, "src"), { recursive: true });
  await s.after("rm -r src");
  const transport = new StdioClientTransport({ command: process.execPath, args: [MAIN, "mcp", "serve"], env: s.env });
  const { client, call } = await connectOver(transport);
  const { tools } = await client.listTools();
  expect(tools.filter(({ annotations }) => annotations?.destructiveHint).map(({ name }) => name)).toEqual([
    "commit",
    "undo",
  ]);

  expect(await call("undo")).toMatchObject({ applied: false, notice: expect.stringContaining("No hook") });
  s.belay(
    ["plugin", "introduce", "claude"],
    JSON.stringify(s.event("PreToolUse", undefined, { tool_use_id: "toolu_1" })),
  );
  expect(await call("undo", {}, { "claudecode/toolUseId": "toolu_1" })).toMatchObject({ applied: true });
  expect(existsSync(join(s.root, "src/a.txt"))).toBe(true);
});

test("the operator sees a request for a capability, and its command grants exactly that", async () => {
  const s = await scene();
  const { keyFile } = await approver(s.ledger);
  const { call } = await connect({ ...s.env, BELAY_RUN: "release" });
  const request = { name: "git.push.protected", scope: ["origin:main"], reason: "to ship the fix" };
  expect((await call("request_capability", { ...request, name: "root" })).refusal).toContain("The names are");
  expect((await call("request_capability", { ...request, reason: "a\nb" })).refusal).toContain("one line");
  expect((await call("request_capability", { ...request, scope: ["--role x'; y"] })).command).toContain(
    ` '--scope=--role x'\\''; y' `,
  );

  const { status, command } = await call("request_capability", request);
  expect(status).toBe("requested");
  const words = command.split(" ").slice(1);
  expect(s.belay(["approvals"])).toContain(words.join(" "));
  s.belay(words, "", { BELAY_AUTHORITY_KEY: keyFile });
  expect(await s.ledger.grantRequests()).toEqual([]);
  const grants = [{ scope: ["origin:main"], usesLeft: 1 }];
  expect(await call("request_capability", request)).toMatchObject({ status: "granted", grants });
});

test("when the gateway is down the home answers, but not in the sandbox, and not for a run that it lacks", async () => {
  const s = await scene();
  const gateway = createServer((socket) => socket.destroy());
  await new Promise<void>((listening) => gateway.listen(0, "127.0.0.1", listening));
  onTestFinished(() => void gateway.close());
  const { port } = gateway.address() as { port: number };
  const listAs = async (run, more = {}) =>
    (await connect({ ...s.env, BELAY_GATEWAY_URL: `http://${run}:x@127.0.0.1:${port}`, ...more })).call("list_run");

  const { run } = await s.ledger.startRun();
  expect((await listAs(run.id)).run.id).toBe(run.id);
  expect((await listAs(run.id, { BELAY_SANDBOX_ROOT: s.root })).refusal).toContain("No answer from the gateway");
  expect((await listAs("run_elsewhere")).refusal).toContain("No answer from the gateway");
});
