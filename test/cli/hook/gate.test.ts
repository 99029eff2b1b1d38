import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { signApproval } from "../../../authority/approvals.ts";
import { ask } from "../../../client/gateway.ts";
import { assertOwnCommand, confine } from "../../../gateway/shell/confinement.ts";
import { folderIdentity } from "../../../gateway/shell/paths.ts";
import { approver } from "../../gateway/capabilities/scene.ts";
import { startHooks } from "./scene.ts";

const OUTSIDE = "rm -r src /srv/reports";
const SILENT = { verdict: undefined, message: undefined };

test("a deletion in the project passes in silence and is undone; a read leaves no record", async () => {
  const s = await startHooks();
  expect(await s.before("cat notes.md")).toEqual(SILENT);
  expect(await s.before("rm -r src")).toEqual(SILENT);
  rmSync(join(s.root, "src"), { recursive: true });
  await s.send("claude", s.event("PostToolUseFailure", "rm -r src"));
  expect(await s.actions()).toMatchObject([{ status: "committed", band: "automatic", statements: ["rm -r src"] }]);
  expect(await s.metrics.registry.metrics()).toMatch(/belay_actions_total\{entry="shell",verdict="allow".*\} 2/);

  await s.undo();
  expect(readFileSync(join(s.root, "src/a.txt"), "utf8")).toBe("one");
});

test("a command that the person lets through is saved and rated honestly, and one they decline stays held", async () => {
  const s = await startHooks();
  expect(await s.before("shred notes.md")).toMatchObject({ verdict: "ask" });
  writeFileSync(join(s.root, "notes.md"), "the person's own edit");
  await s.send("claude", s.event("UserPromptSubmit"));

  expect(await s.before(OUTSIDE)).toEqual({ verdict: "ask", message: expect.stringContaining("/srv/reports") });
  rmSync(join(s.root, "src"), { recursive: true });
  await s.after(OUTSIDE);
  expect(await s.actions()).toMatchObject([{ status: "held" }, { status: "committed", band: "impossible" }]);
  expect((await s.ledger.verify()).problems).toEqual([]);

  expect((await s.undo()).irreversible).toMatchObject([{ reasons: [expect.stringContaining("/srv/reports")] }]);
  expect(existsSync(join(s.root, "src/a.txt"))).toBe(true);
  expect(readFileSync(join(s.root, "notes.md"), "utf8")).toBe("the person's own edit");
});

test("Codex is denied until a person signs, and then the same command passes once", async () => {
  const s = await startHooks();
  const publish = () => s.before("npm publish", { host: "codex" });
  const held = await publish();
  const [approval] = await s.ledger.pendingApprovals();
  expect(held).toEqual({ verdict: "deny", message: expect.stringContaining(`"belay approve ${approval?.id}"`) });

  await signApproval(s.ledger, (await approver(s.ledger)).signer, approval!);
  expect((await publish()).verdict).toBeUndefined();
  expect((await publish()).verdict).toBe("deny");
});

test("the allow list and the gate's `off` let a command run, but neither hides what it did", async () => {
  const s = await startHooks();
  expect((await s.before("npm publish", { env: { BELAY_SHELL_GATE: " Deny " } })).verdict).toBe("deny");
  for (const env of [{ BELAY_SHELL_ALLOW: "^x{1,2}$, ^npm publish" }, { BELAY_SHELL_GATE: "off" }]) {
    expect((await s.before("npm publish", { env })).verdict).toBeUndefined();
    await s.after("npm publish");
  }
  const ran = { status: "committed", band: "impossible" };
  expect(await s.actions()).toMatchObject([{ status: "blocked" }, ran, ran]);
});

test("rules hold for reads, file tools and commands, and a freeze stops every write", async () => {
  const rules = [
    { id: "secret", match: { path: "*/notes.md" }, verdict: "block" },
    { id: "source", match: { op: "delete", path: "*/src/*" }, verdict: "require_approval", approvers: 2 },
  ];
  const s = await startHooks({ rules });
  const edit = { tool_name: "Edit", tool_input: { file_path: join(s.root, "notes.md") } };
  for (const refused of [await s.before("cat notes.md"), await s.before("edit", edit)])
    expect(refused).toEqual({ verdict: "deny", message: expect.stringContaining("rule secret") });
  expect(await s.before("rm src/a.txt")).toEqual({ verdict: "deny", message: expect.stringContaining("2 people") });

  await s.ledger.freeze("incident");
  const frozen = () => s.before("touch new", { env: { BELAY_SHELL_GATE: "off" } });
  await expect.poll(frozen).toEqual({ verdict: "deny", message: expect.stringContaining("frozen") });
});

test("a push that a grant covers is directed to belay exec", async () => {
  const s = await startHooks();
  await (await approver(s.ledger)).grant("git.push.protected", { run: s.run, scope: ["origin:main"] });
  const form = "belay exec git.push.protected -- git push origin main";
  expect(await s.before("git push origin main")).toEqual({ verdict: "deny", message: expect.stringContaining(form) });
  expect((await s.before(form)).verdict).toBeUndefined();
  expect((await s.before("git push backup main")).verdict).toBe("ask");
});

test("in guarantee mode a script asks, unless the gateway itself has sandboxed the run", async () => {
  const s = await startHooks({ env: { BELAY_GATE: "guarantee" } });
  writeFileSync(join(s.root, "tidy"), "\x7fELF", { mode: 0o755 });
  const claim = { env: { BELAY_SANDBOX_ROOT: s.root } };
  expect((await s.before("./tidy", claim)).verdict).toBe("ask");
  confine(s.home, s.run, s.root);
  expect(await s.before("./tidy", claim)).toEqual(SILENT);
  confine(s.home, s.run, s.root, true);
  expect(await s.before("./tidy up", claim)).toEqual(SILENT);
  expect((await s.actions()).map(({ band }) => band)).toEqual(["assisted", "automatic", "assisted"]);
});

test("a sandboxed run can name no root or path outside its working directory", async () => {
  const s = await startHooks();
  confine(s.home, s.run, s.root);
  symlinkSync(s.user, join(s.root, "out"));
  const none = { pauses: [], opaque: [] };
  const send = (root, touches, url = s.url) => {
    const call = { event: "before", host: "claude", conversation: "s", call: "c", text: "touch x", digest: "d" };
    const place = { cwd: root, root, rootIdentity: folderIdentity(root), narrow: true, background: false };
    const reading = { ...none, readOnly: false, effects: [], touches };
    return ask(
      "/v1/hooks",
      { ...call, ...place, reading, waived: none, shellGate: "ask", prompts: true, patienceMs: 9e3 },
      url,
    );
  };
  await expect(send(s.user, [])).rejects.toThrow("outside the run's working directory");
  for (const path of [`${s.user}/x`, `${s.root}/../user/x`, `${s.root}/out/x`, `${s.root}-2/x`, "x"])
    await expect(send(s.root, [path])).rejects.toThrow("outside the run's working directory");
  await expect(send(s.root, [], s.url.replace("@", "x@"))).rejects.toThrow("not the credentials");
  expect(await send(s.root, [`${s.root}/out`])).toEqual({ verdict: "pass" });

  for (const command of ["git -C out push origin main", "npm publish ../user/a.tgz"])
    expect(() => assertOwnCommand(s.root, s.root, command.split(" "))).toThrow("outside");
  expect(() => assertOwnCommand(s.root, s.user, ["git", "push", "origin", "main"])).toThrow("outside");
  assertOwnCommand(s.root, s.root, ["git", "-C", "src", "push", "origin", "main"]);
});
