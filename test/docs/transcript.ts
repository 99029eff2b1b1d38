import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";

/** An id or a digest, which differs in every run. */
const ID = /\b(?:[a-z]+_[0-9a-f]{12,}|[0-9a-f]{12,})\b/g;
const TIME = /\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d/g;
const DONE = "-- the command has ended --";

/** Each `$ command` in a page's `console` blocks, with the output that the page shows for it. */
const examplesOf = (page: string) =>
  [...page.matchAll(/^```console\n(.*?)^```/gms)].flatMap(([, block]) =>
    block
      .split(/^\$ /m)
      .slice(1)
      .map((example) => {
        const [command, ...output] = example.split(/(?<!\\)\n/);
        return { command, shown: output.join("\n").trimEnd() };
      }),
  );

/** A line that is only `…` stands for any lines, and `…` within a line for any text. Each id is a group. */
function patternOf(shown: string): RegExp {
  const lines = shown.split("\n").map((line) => {
    if (line === "…") return "(?:.*\n)*?";
    const escaped = line.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll(/ +/g, " +");
    return `${escaped.replaceAll("…", ".*").replaceAll(ID, "(\\w+)")}\n`;
  });
  return new RegExp(`^${lines.join("")}$`);
}

function openShell(cwd: string, env: NodeJS.ProcessEnv) {
  const shell = spawn("bash", { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void shell.kill());
  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
  return async (command: string) => {
    shell.stdin.write(`{ ${command}\n} </dev/null 2>&1; echo '${DONE}'\n`);
    const output: string[] = [];
    for (let line = await lines.next(); !line.done && line.value !== DONE; line = await lines.next())
      output.push(line.value.trimEnd());
    return output.join("\n").trimEnd();
  };
}

/** Types a page's examples into one shell, and holds what they print to what the page shows. */
export async function follow(page: string, cwd: string, env: NodeJS.ProcessEnv): Promise<void> {
  const type = openShell(cwd, env);
  const realIds = new Map<string, string>();
  for (const { command, shown } of examplesOf(page)) {
    const printed = await type(command.replaceAll(ID, (id) => realIds.get(id) ?? id));
    const match = patternOf(shown.replaceAll(TIME, "TIME")).exec(`${printed.replaceAll(TIME, "TIME")}\n`);
    if (!match) expect.soft(printed, command).toBe(shown);
    for (const [index, id] of (shown.match(ID) ?? []).entries()) realIds.set(id, match?.[index + 1] ?? id);
  }
}
