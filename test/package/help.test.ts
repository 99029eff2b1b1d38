import type { Command } from "commander";
import { expect, test } from "vitest";
import { loadCommands, program } from "../../cli/program.ts";
import manifest from "../../package.json" with { type: "json" };

const visible = (command: Command) =>
  command.commands.filter((child) => command.helpInformation().includes(`  ${child.name()}`));
const withDescendants = (command: Command): Command[] => [command, ...visible(command).flatMap(withDescendants)];

test("every command's help ends with examples that its parser takes, and --version is the package's", async () => {
  // Another test file in this worker may have loaded them.
  if (program.commands.length === 0) await loadCommands(["--help"]);
  let [output, ran] = ["", 0];
  const commands = withDescendants(program);
  for (const command of commands) {
    command.configureOutput({ writeOut: (text) => (output += text) });
    if (command !== program)
      command.action(() => {
        ran++;
      });
  }

  for (const command of commands) {
    output = "";
    command.outputHelp();
    const examples = output.split("\nExamples:\n")[1]?.trim().split("\n") ?? [];
    expect(examples, command.name()).not.toEqual([]);
    for (const example of examples) {
      const words = example.replace(/ [<>] .*/, "").match(/"[^"]*"|'[^']*'|\S+/g) ?? [];
      ran = 0;
      await program.parseAsync(words.slice(1), { from: "user" });
      expect(ran, example).toBe(1);
    }
  }

  output = "";
  await expect(program.parseAsync(["--version"], { from: "user" })).rejects.toMatchObject({ exitCode: 0 });
  expect(output).toBe(`${manifest.version}\n`);
});
