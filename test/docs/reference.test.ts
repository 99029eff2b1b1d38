import { join } from "node:path";
import type { Command } from "commander";
import { format } from "prettier";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { DATABASE_SETTING } from "../../base/database-settings.ts";
import { DEFAULT_TIMEOUT_MS } from "../../base/s3-settings.ts";
import { SETTING_NAMES } from "../../base/setting-names.ts";
import { loadSettings } from "../../base/settings.ts";
import { loadCommands, program } from "../../cli/program.ts";
import { BUILTIN_IDS, builtinRule } from "../../policy/builtins.ts";
import { PAGES, read, ROOT } from "./pages.ts";

/** With `vitest -u`, this writes the page instead. */
async function expectGenerated(page: string, lines: string[]) {
  const text = read(page).replace(/(?<=<!-- generated -->).*(?=<!-- \/generated -->)/s, `\n\n${lines.join("\n")}\n\n`);
  await expect(await format(text, { parser: "markdown", printWidth: 120 })).toMatchFileSnapshot(join(ROOT, page));
}

function rowsOf(parent: Command, path: string[] = []): string[] {
  const listed = parent.createHelp().visibleCommands(parent);
  return parent.commands
    .filter((command) => listed.includes(command))
    .flatMap((command) => {
      const words = [...path, command.name()];
      const operands = command.registeredArguments.map((operand) =>
        operand.required ? operand.name().toUpperCase() : `[${operand.name().toUpperCase()}]`,
      );
      const flags = command.options.filter(({ hidden }) => !hidden).map(({ long }) => `\`${long}\``);
      const row = `| \`${[...words, ...operands].join(" ")}\` ${flags.join(" ")} | ${command.description()} |`;
      return [row, ...rowsOf(command, words)];
    });
}

test("the table of commands is that of the program", async () => {
  if (program.commands.length === 0) await loadCommands(["--help"]);
  await expectGenerated("docs/reference/commands.md", ["| Command | Does |", "| - | - |", ...rowsOf(program)]);
});

test("the list of alerts is that of the rules", async () => {
  const [{ rules }] = parse(read("deploy/alerts.yml")).groups;
  const named = (severity) => rules.filter(({ labels }) => labels.severity === severity).map(({ alert }) => alert);
  const severities = new Set<string>(rules.map(({ labels }) => labels.severity));
  const lines = [...severities].map((severity) => `- ${severity}: \`${named(severity).join("`, `")}\``);
  await expectGenerated("docs/reference/metrics.md", lines);
});

test("the table of settings has every setting, and no page names another", () => {
  const namesIn = (text) => [...text.matchAll(/\bBELAY_(\w+[A-Z])\b/g)].map(([, name]) => name);
  expect(new Set(namesIn(read("docs/reference/settings.md")))).toEqual(new Set(SETTING_NAMES));
  const named = ["README.md", ...PAGES].flatMap((page) => namesIn(read(page)));
  expect(named.filter((name) => !SETTING_NAMES.includes(name) && !DATABASE_SETTING.test(name))).toEqual([]);
});

test("giving each setting its documented default changes nothing", () => {
  const rows = [...read("docs/reference/settings.md").matchAll(/^\| `(BELAY_\w+)` +\| `(.*?)` +\|/gm)];
  const documented = Object.fromEntries(rows.map(([, name, value]) => [name, value]));
  const env = { BELAY_S3_VAULT: "vault", BELAY_S3_ENDPOINT: "http://127.0.0.1:9000" };
  expect(documented).toHaveProperty("BELAY_RETENTION");
  const usual = loadSettings({ env });
  const s3 = { ...usual.s3, timeoutMs: DEFAULT_TIMEOUT_MS };
  expect(loadSettings({ env: { ...env, ...documented } })).toEqual({ ...usual, s3 });
});

test("the table of built-in rules has each rule's verdict", () => {
  const worst = {
    tool: "sql",
    op: "truncate",
    subject: "t",
    dropsData: true,
    noWhere: true,
    opens: "a grant",
  } as const;
  const rows = [...read("docs/reference/policy.md").matchAll(/^\| `(builtin-[\w-]+)` +\| (\w+)/gm)];
  expect(rows.map(([, id, verdict]) => [id, verdict])).toEqual(
    BUILTIN_IDS.map((id) => [id, builtinRule(id).judge([worst], 0)?.verdict]),
  );
});
