import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { promisify } from "node:util";
import { Failure, messageOf } from "../../base/errors.ts";
import type { Environment } from "../../base/variables.ts";
import { redact } from "./redact.ts";

export interface Launch {
  /** An absolute path. */
  program: string;
  args: string[];
  cwd: string;
  env: Environment;
  /** Where it really goes, if the command line does not say. */
  destination?: string;
}

export type Output = (stream: "stdout" | "stderr", data: Buffer) => Promise<void>;

const PREPARATION_MS = 60_000;

/** For the steps that prepare a launch. None of them is given a secret. */
export async function outputOf({ program, args, cwd, env }: Launch, input = ""): Promise<string> {
  const running = promisify(execFile)(program, args, { cwd, env, timeout: PREPARATION_MS, maxBuffer: 2 ** 28 });
  running.child.stdin?.on("error", () => {}).end(input);
  return (await running).stdout.replace(/\n$/, "");
}

/** Without a shell and without input. Gives the exit status. */
export async function launch(
  { program, args, cwd, env }: Launch,
  secrets: string[],
  output: Output,
  stop: AbortSignal,
) {
  const child = spawn(program, args, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  // It leads a process group, so that what it started does not live on with the secret.
  const endGroup = () => {
    try {
      if (child.pid) process.kill(-child.pid, "SIGKILL");
    } catch {
      child.kill("SIGKILL");
    }
  };
  const relay = async (stream: "stdout" | "stderr") => {
    for await (const data of redact(child[stream], secrets)) await output(stream, data);
  };
  stop.addEventListener("abort", endGroup);
  if (stop.aborted) endGroup();
  try {
    await Promise.all([once(child, "exit").then(endGroup), relay("stdout"), relay("stderr")]);
    return child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1);
  } catch (error) {
    endGroup();
    throw new Failure(`Cannot run ${program}: ${messageOf(error)}`);
  } finally {
    stop.removeEventListener("abort", endGroup);
  }
}
