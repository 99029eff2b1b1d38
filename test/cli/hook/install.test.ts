import { spawnSync } from "node:child_process";
import { lstatSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { cut } from "../../../cli/hook/cut.ts";
import { HOSTS } from "../../../cli/hook/hosts/index.ts";
import { SettingsFile } from "../../../cli/hook/settings-file.ts";
import { commandLine } from "../belay.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";

const THEIRS = { matcher: "Bash", hooks: [{ type: "command", command: "./audit.sh" }] };
const SAVED = `\uFEFF{\r\n\t// mine\r\n\t"model": "größer", /* kept */\r\n\t"hooks": {\r\n\t\t"PreToolUse": [\r\n\t\t\t${JSON.stringify(THEIRS)}, // audit\r\n\t\t],\r\n\t},\r\n}\r\n`;

function change(file, work: (settings: SettingsFile) => void) {
  const settings = new SettingsFile(file);
  work(settings);
  return settings.save();
}

test.for(Object.entries(HOSTS))(
  "%s: installing keeps the rest, can be repeated, and can be taken back",
  ([name, host]) => {
    const [file, link] = [scratchFile("settings.json", SAVED), join(scratchFolder(), "link.json")];
    symlinkSync(file, link);
    const install = (belay) =>
      change(link, (settings) =>
        settings.install(host.settings.entries(`${belay} hook ${name}`, true), host.settings.preamble),
      );
    expect([install("belay"), install("belay"), install("node '/a b/dist/cli/main.js'")]).toEqual([true, false, true]);
    expect(readFileSync(file, "utf8")).not.toContain("belay hook");
    expect(new SettingsFile(file).hooked.toSorted()).toEqual(Object.keys(host.settings.entries("", true)).toSorted());

    expect([1, 2].map(() => change(link, (settings) => settings.remove()))).toEqual([true, false]);
    const left = readFileSync(file, "utf8");
    expect(parse(left.slice(1))).toEqual({ ...parse(SAVED.slice(1)), ...host.settings.preamble });
    expect(left).toMatch(/^\uFEFF\{\r\n\t\/\/ mine[^]*\/\* kept \*\/[^]*\/\/ audit/);
    expect(left).not.toMatch(/[^\r]\n/);
    expect(lstatSync(link).isSymbolicLink()).toBe(true);
  },
);

test.for([
  ['{\n"a": 1\n"b": 2}', "line 3"],
  ["[]", "must be an object"],
  ['{"hooks": []}', "must be an object"],
  ['{"hooks": {"Stop": {}}}', '"hooks.Stop" must be a list'],
  [Buffer.from("\uFEFF{}", "utf16le"), "utf-8"],
] as const)("a broken file is left alone: %s", ([content, message]) => {
  const file = scratchFile("settings.json", content);
  const entries = HOSTS.claude.settings.entries("belay hook claude", false);
  expect(() => change(file, (settings) => settings.install(entries))).toThrow(message);
  expect(readFileSync(file)).toEqual(Buffer.from(content));
});

test("cutting an item leaves valid JSON with the others and every comment", () => {
  const gap = fc.constantFrom("", " ", "\n  ", "/* c, */", "// c,\r\n");
  const items = fc.array(fc.tuple(gap, fc.constantFrom("1", '"x,"', "[2]", "{}"), gap), { minLength: 1, maxLength: 4 });
  const property = fc.property(items, fc.nat(), (list, pick) => {
    const text = `[${list.map((parts) => parts.join("")).join(",")}]`;
    const [at, errors] = [pick % list.length, []];
    const left = cut(text, [at]);
    expect([parse(left, errors), errors]).toEqual([parse(text).toSpliced(at, 1), []]);
    expect(left.split("c,").length).toBe(text.split("c,").length);
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

test("the installed command answers its host, and doctor names the host", async () => {
  const user = scratchFolder();
  const belay = commandLine({ HOME: user });
  const { file } = await belay.json("hook", "install", "cursor");
  expect(file).toBe(join(user, ".cursor/hooks.json"));
  const { command } = JSON.parse(readFileSync(file, "utf8")).hooks.beforeShellExecution[0];
  const input = JSON.stringify({ hook_event_name: "beforeShellExecution", command: "ls", cwd: user });
  expect(spawnSync("/bin/sh", ["-c", command], { input, env: belay.env }).stdout.toString()).toBe(
    '{"permission":"allow"}\n',
  );
  const findings = JSON.parse((await belay.run("doctor", "--json")).stdout);
  expect(findings).toContainEqual({ check: "hooks", ok: true, message: `Hooked: cursor (${file}).` });
});
