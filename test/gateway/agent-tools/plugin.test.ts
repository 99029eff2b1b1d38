import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { install } from "../../../cli/agent-tools/install.ts";
import { inPackage, packageVersion } from "../../../cli/agent-tools/package.ts";
import { launchFiles, PLUGIN_HOSTS, writeMarketplace } from "../../../cli/agent-tools/plugin-files.ts";
import { pluginReport } from "../../../cli/agent-tools/registration.ts";
import { TOOLS } from "../../../gateway/agent-tools/tools.ts";
import { scratchFolder } from "../../support/folder.ts";

const shipped = (file) => readFileSync(inPackage(`plugins/belay/${file}`), "utf8");
const OWN_HOOK = JSON.stringify({ hooks: { Stop: [{ hooks: [{ command: "belay hook claude" }] }] } });

function scratchUser() {
  const user = scratchFolder();
  vi.stubEnv("CLAUDE_CONFIG_DIR", join(user, "claude"));
  vi.stubEnv("CODEX_HOME", join(user, "codex"));
  function write(file, text) {
    mkdirSync(dirname(join(user, file)), { recursive: true });
    writeFileSync(join(user, file), text);
  }
  return { user, write };
}
afterEach(() => void vi.unstubAllEnvs());

test.each(PLUGIN_HOSTS)("the shipped plugin for %s has today's hook events, server and version", (host) => {
  for (const [file, content] of Object.entries(launchFiles(host, { words: ["belay"] })))
    expect(JSON.parse(shipped(file))).toEqual(content);
  expect(JSON.parse(shipped(`.${host}-plugin/plugin.json`)).version).toBe(packageVersion());
});

test("the skill and the manual name every tool", () => {
  for (const text of [shipped("skills/belay/SKILL.md"), readFileSync(inPackage("docs/reference/mcp.md"), "utf8")])
    expect(Object.keys(TOOLS).filter((name) => !text.includes(`\`${name}\``))).toEqual([]);
});

test("doctor finds Claude Code's plugin, a hook that would run twice, and files that are gone", () => {
  const { user, write } = scratchUser();
  expect(pluginReport().finding).toMatchObject({ ok: true, mend: "belay plugin install claude|codex" });
  writeMarketplace(join(user, "copy"), "claude", { words: [process.execPath, inPackage("dist/cli/main.js")] });
  const copies = { "belay@belay": [{ installPath: join(user, "copy/belay") }] };
  write("claude/plugins/installed_plugins.json", JSON.stringify({ plugins: copies }));
  const enabled = { enabledPlugins: { "belay@belay": true } };
  write("claude/settings.json", JSON.stringify(enabled));
  const finding = { check: "tools", ok: true, message: "Registered in: claude." };
  expect(pluginReport()).toEqual({ hooked: ["claude (plugin)"], finding });

  write("claude/settings.json", JSON.stringify({ ...enabled, ...JSON.parse(OWN_HOOK) }));
  expect(pluginReport().finding).toMatchObject({ ok: false, message: expect.stringContaining("runs twice") });
  rmSync(join(user, "copy"), { recursive: true });
  expect(pluginReport()).toMatchObject({ hooked: [], finding: { message: expect.stringContaining("are missing") } });
});

test("doctor reads Codex's settings as people save them", () => {
  const { user, write } = scratchUser();
  writeMarketplace(join(user, "copy"), "codex", { words: [process.execPath, inPackage("dist/cli/main.js")] });
  cpSync(join(user, "copy/belay"), join(user, "codex/plugins/cache/belay/belay/0.1.0"), { recursive: true });
  const enabled = '[plugins."belay@belay"]\nenabled = true\n';
  write("codex/config.toml", enabled);
  expect(pluginReport().finding).toMatchObject({ ok: false, message: expect.stringContaining("until you trust") });
  write("codex/config.toml", `${enabled}[hooks.state."belay@belay:codex/hooks.json:stop:0:0"]\ntrusted_hash = "x"`);
  expect(pluginReport()).toMatchObject({ hooked: ["codex (plugin)"], finding: { ok: true } });

  write("codex/config.toml", '\uFEFF[mcp_servers.b]\r\ncommand = "/gone/belay"\r\nargs = ["mcp", "serve"]\r\n');
  expect(pluginReport().finding.message).toBe(
    "Registered in: codex. codex starts /gone/belay, which is not there. codex has the tools, but no hook.",
  );
  write("codex/config.toml", "\nkey = secret");
  expect(pluginReport().finding.message).toMatch(/config\.toml, line 2, is not valid TOML\.$/);
});

test("an install that fails leaves the hook in place", async () => {
  const { user, write } = scratchUser();
  write("claude/settings.json", OWN_HOOK);
  vi.stubEnv("PATH", user);
  await expect(install({}, "claude")).rejects.toThrow("Cannot run claude");
  expect(readFileSync(join(user, "claude/settings.json"), "utf8")).toBe(OWN_HOOK);
});
