import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import pg from "pg";
import { expect, onTestFinished } from "vitest";
import { shellWord } from "../../base/text.ts";
import { serverFolder } from "../support/folder.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** The built command, with a home of its own. Change `env` to change what later commands see. */
export function commandLine(settings = {}, cwd?: string) {
  const home = join(serverFolder(), "home");
  const inherited = { PATH: process.env.PATH, PG_BIN: process.env.PG_BIN };

  function launch(words) {
    const child = spawn(process.execPath, [MAIN, ...words], {
      env: { ...inherited, ...belay.env },
      cwd,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const output = { stdout: "", stderr: "" };
    child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
    const ended = once(child, "close").then(([status]) => ({ status, ...output }));
    const stop = (signal: NodeJS.Signals = "SIGTERM") => {
      child.kill(signal);
      return ended;
    };
    onTestFinished(async () => {
      await stop();
    });
    return { child, output, ended, stop };
  }

  const belay = {
    home,
    env: { BELAY_HOME: home, BELAY_SQL_PORT: "0", BELAY_S3_PORT: "0", BELAY_HTTP_PORT: "0", ...settings } as Record<
      string,
      string
    >,
    run: (...words) => launch(words).ended,

    async json(...words) {
      const { status, stdout, stderr } = await belay.run(...words, "--json");
      expect(status, stdout + stderr).toBe(0);
      return JSON.parse(stdout);
    },

    /** Resolves once the banner is out. */
    async protect(...words) {
      const { child, output, ended, stop } = launch(["protect", ...words]);
      await Promise.race([once(child.stdout, "data"), ended]);
      expect(child.exitCode, output.stderr).toBeNull();
      return { banner: output.stdout, stop };
    },
  };
  return belay;
}

/** Runs it on a real terminal, and types each answer once its question shows. */
export async function onTerminal(env: NodeJS.ProcessEnv, words: string[], question: RegExp, answers: string[]) {
  const command = [process.execPath, MAIN, ...words].map(shellWord).join(" ");
  const terminal = spawn("script", ["-qec", command, "/dev/null"], { env });
  onTestFinished(() => void terminal.kill());
  let [screen, answered] = ["", 0];
  terminal.stdout.setEncoding("utf8").on("data", (text) => {
    screen += text;
    const questions = stripVTControlCharacters(screen).match(question) ?? [];
    if (questions.length > answered) terminal.stdin.write(`${answers[answered++] ?? ""}\n`);
  });
  const [status] = await once(terminal, "close");
  return { status, answered, screen: stripVTControlCharacters(screen) };
}

export async function query(url, sql) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}
