import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { Duplex } from "node:stream";
import { Failure, messageOf } from "../base/errors.ts";
import type { Environment } from "../base/variables.ts";
import { cleanEnvironment, findProgram } from "../gateway/capabilities/surroundings.ts";

const ISOLATION = [
  ["--unshare-all", "--unshare-user"],
  ["--cap-drop", "ALL"],
  // Without a controlling terminal, nothing can be typed into the user's shell.
  ["--new-session"],
  ["--die-with-parent"],
  ["--ro-bind", "/", "/"],
  ["--dev", "/dev"],
  ["--proc", "/proc"],
].flat();

const SIGNALS = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGWINCH"] as const;

const unusable = (cause: string) =>
  new Failure(
    `The sandbox cannot start, so the command did not run: ${cause.replace(/\.$/, "")}. ` +
      'It needs Linux with bubblewrap ("apt install bubblewrap") and user namespaces.',
  );

/** The program, once it has been seen to work. One in the working directory may be an earlier run's own. */
export function findBubblewrap(root: string): string {
  try {
    const program = findProgram("bwrap", cleanEnvironment(process.env, root, root));
    const { status, error, stderr } = spawnSync(program, [...ISOLATION, process.execPath, "--version"], { env: {} });
    if (status !== 0) throw error ?? new Error(stderr.toString().trim() || `bwrap ended with status ${status}`);
    return program;
  } catch (error) {
    throw unusable(messageOf(error));
  }
}

/** Gives the command's exit status. `words` end in inside.ts, which reports on descriptor 3 and takes signals there. */
export async function runBubblewrap(
  program: string,
  words: string[],
  env: Environment,
  json: boolean,
): Promise<number> {
  // Detached, or Ctrl-C would end bubblewrap before the command has heard of it.
  const child = spawn(program, [...ISOLATION, ...words], {
    env,
    detached: true,
    stdio: ["inherit", json ? process.stderr : "inherit", "inherit", "pipe"],
  });
  const inside = (child.stdio[3] as Duplex).on("error", () => {});
  let isReady = false;
  inside.on("data", () => (isReady = true));
  const forward = (signal: NodeJS.Signals) => void inside.write(`${signal}\n`);
  for (const signal of SIGNALS) process.on(signal, forward);
  try {
    await once(child, "close");
  } finally {
    for (const signal of SIGNALS) process.off(signal, forward);
  }
  if (!isReady) throw unusable(`bwrap ended with status ${child.exitCode ?? child.signalCode}`);
  return child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1);
}
