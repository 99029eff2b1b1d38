import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAIN, startHooks } from "./scene.ts";
import { execFileSync } from "node:child_process";
import { gemini } from "../../../cli/hook/hosts/gemini.ts";
import { scratchFile } from "../../support/folder.ts";

test("Gemini: a command is judged where it runs, and a call without an id finds its second event", async () => {
  const s = await startHooks();
  const send = (name, tool_name, tool_input) => s.send("gemini", s.event(name, undefined, { tool_name, tool_input }));
  const elsewhere = { command: "rm a.txt", dir_path: "/srv" };
  expect(await send("BeforeTool", "run_shell_command", elsewhere)).toMatchObject({
    decision: "deny",
    reason: expect.stringContaining("belay approve"),
  });

  const write = { file_path: "notes.md", content: "new" };
  expect(await send("BeforeTool", "write_file", write)).toEqual({});
  writeFileSync(join(s.root, "notes.md"), "new");
  expect(await send("AfterTool", "write_file", write)).toEqual({});
  expect(await s.actions()).toMatchObject([{ status: "held" }, { status: "committed" }]);
  await s.undo();
  expect(readFileSync(join(s.root, "notes.md"), "utf8")).toBe("draft");
});

test("Codex: every file of a patch is saved, and one outside the project is held", async () => {
  const s = await startHooks();
  const patch = (...lines) => ["*** Begin Patch", ...lines, "*** End Patch"].join("\r\n");
  const tool = { host: "codex", tool_name: "apply_patch" };
  expect((await s.before(patch("  *** Add File: /srv/x", "+x"), tool)).verdict).toBe("deny");

  const move = patch(
    "*** Update File: notes.md",
    "*** Move to: b c.md",
    "@@",
    "-a",
    "+b",
    "*** Delete File: src/a.txt",
  );
  expect((await s.before(move, tool)).verdict).toBeUndefined();
  renameSync(join(s.root, "notes.md"), join(s.root, "b c.md"));
  rmSync(join(s.root, "src/a.txt"));
  await s.send("codex", s.event("PostToolUse", move, tool));
  await s.undo();
  expect(["notes.md", "src/a.txt", "b c.md"].map((file) => existsSync(join(s.root, file)))).toEqual([
    true,
    true,
    false,
  ]);
});

test("Cursor always gets a verdict and never an ask, even through Claude Code's hook", async () => {
  const s = await startHooks();
  const common = { conversation_id: "c", cursor_version: "3", workspace_roots: [s.root], cwd: s.root };
  const shell = (command) => s.send("cursor", { ...common, hook_event_name: "beforeShellExecution", command });
  expect(await shell("ls")).toEqual({ permission: "allow" });
  expect(await shell("npm publish")).toMatchObject({
    permission: "deny",
    agent_message: expect.stringContaining("belay approve"),
  });

  const borrowed = {
    ...common,
    hook_event_name: "preToolUse",
    tool_name: "Shell",
    tool_input: { command: "npm publish" },
  };
  expect(await s.send("claude", borrowed)).toMatchObject({ permission: "deny" });
  mkdirSync(join(s.user, ".cursor"));
  writeFileSync(
    join(s.user, ".cursor/hooks.json"),
    '{"hooks":{"beforeShellExecution":[{"command":"belay hook cursor"}]}}',
  );
  expect(await s.send("claude", borrowed)).toBeUndefined();
});

test("with no gateway and no database, a conversation is a run, with its sub-agents under it and a fixed root", async () => {
  const s = await startHooks({ gateway: false });
  await s.before("cd src");
  const fromBelow = { cwd: join(s.root, "src"), agent_id: "a1", agent_type: "Explore" };
  expect(await s.before("rm ../notes.md", fromBelow)).toEqual({ verdict: undefined, message: undefined });
  rmSync(join(s.root, "notes.md"));
  // Its second event never comes.
  await s.send("claude", s.event("SessionEnd"));

  const [action] = await s.ledger.actionsSince(new Date(0));
  const child = await s.ledger.run(action!.run);
  expect([action?.status, child?.name]).toEqual(["committed", "Explore"]);
  expect(await s.ledger.run(child!.parent!)).toMatchObject({ name: "claude s1", parent: null });
  await s.undo(child!.parent!);
  expect(existsSync(join(s.root, "notes.md"))).toBe(true);
});

test("without a gateway, a read loads no heavy library unless a rule may apply to it", async () => {
  const s = await startHooks({
    gateway: false,
    rules: [{ id: "secret", match: { path: " */notes.md" }, verdict: "block" }],
  });
  // Node's own record of every script that ran.
  const coverage = join(s.user, "coverage");
  expect((await s.before("cat src/a.txt", { env: { NODE_V8_COVERAGE: coverage } })).verdict).toBeUndefined();
  const loaded = readdirSync(coverage)
    .flatMap((file) => JSON.parse(readFileSync(join(coverage, file), "utf8")).result)
    .map(({ url }) => url)
    .join("\n");
  expect(loaded).toContain("cli/bundle.js");
  const bundled = readFileSync(join(MAIN, "../hook/bundle.cjs.map"), "utf8");
  expect([loaded, ...JSON.parse(bundled).sources].join("\n")).not.toMatch(
    /node_modules\/(zod|pino|fastify|better-sqlite3|commander)/,
  );

  expect(await s.before("cat notes.md")).toEqual({ verdict: "deny", message: expect.stringContaining("rule secret") });
});

test("Gemini: Belay's settings reach a hook whose environment is stripped", async () => {
  const s = await startHooks({ gateway: false });
  const own = { BELAY_HOME: s.home, BELAY_SHELL_GATE: "deny", GITHUB_SHA: "abc" };
  const [{ env }] = gemini.settings.entries("belay hook gemini", false).BeforeTool!.hooks as [{ env: object }];
  const filled = Object.entries(env).map(([name, text]) => [
    name,
    text.replace(/\$\{(\w+):-\}/, (_, key) => own[key] ?? ""),
  ]);
  const call = s.event("BeforeTool", undefined, {
    tool_name: "run_shell_command",
    tool_input: { command: "npm publish" },
  });
  const reply = await s.send("gemini", call, { BELAY_HOME: undefined, ...Object.fromEntries(filled) });
  expect(reply).toMatchObject({ decision: "deny", reason: expect.stringContaining("blocked") });
  expect(await s.actions((await s.ledger.runs())[0]!.id)).toMatchObject([{ status: "blocked" }]);
});

test("Codex: from 0.177 on, cwd is the command's folder, and the project is still the session's", async () => {
  const s = await startHooks();
  const under = (cli_version, command) => {
    const meta = JSON.stringify({ type: "session_meta", payload: { cwd: s.root, cli_version } });
    return s.before(command, {
      host: "codex",
      cwd: join(s.root, "src"),
      transcript_path: scratchFile("rollout.jsonl", `${meta}\n{}\n`),
    });
  };
  expect((await under("0.177.4", "rm a.txt ../notes.md")).verdict).toBeUndefined();
  expect((await under("0.153.3", "rm a.txt")).verdict).toBe("deny");
});

test("Claude Code: what ExitWorktree discards comes back, and Grep keeps out of the home", async () => {
  const s = await startHooks();
  const tree = join(s.root, ".claude/worktrees/fix");
  const git = (...words) =>
    execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@example.com", ...words], {
      cwd: s.root,
      stdio: "pipe",
    });
  git("init");
  git("commit", "--allow-empty", "-m", "first");
  git("worktree", "add", "-b", "fix", tree);
  writeFileSync(join(tree, "draft.txt"), "only copy");
  const env = { CLAUDE_PROJECT_DIR: s.root };
  const call = { tool_name: "ExitWorktree", tool_use_id: "1", tool_input: { action: "remove", discard_changes: true } };
  expect((await s.before(undefined, { ...call, cwd: tree, env })).verdict).toBeUndefined();
  git("worktree", "remove", "--force", tree);
  git("branch", "-D", "fix");
  await s.after(undefined, call);
  await s.undo();
  expect(readFileSync(join(tree, "draft.txt"), "utf8")).toBe("only copy");
  expect(String(git("worktree", "list"))).toContain("[fix]");

  const search = { tool_name: "Grep", tool_input: { pattern: "password", path: join(s.root, "..") }, env };
  expect(await s.before(undefined, search)).toMatchObject({
    verdict: "ask",
    message: expect.stringContaining("keeps passwords"),
  });
});
