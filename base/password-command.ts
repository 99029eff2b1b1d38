/** Passwords that expire, such as RDS IAM tokens: a command of the user's prints one for each connection. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Backend } from "./backend.ts";
import { ConnectError } from "./connect-attempts.ts";
import { LATE, within } from "./within.ts";

const LONGEST_MS = 10_000;
const MOST_BYTES = 64 * 1024;

export type PasswordSource = Pick<Backend, "password" | "passwordCommand" | "connectTimeoutMs" | "setting">;

const latest = new Map<string, string>();

/** What each command last printed, to be kept from agents. */
export const fetchedPasswords = (): string[] => [...latest.values()];

/** No error quotes the command or what it printed: any of that may hold a secret, and agents see a login's errors. */
export async function passwordOf(source: PasswordSource): Promise<string> {
  const { password, passwordCommand, connectTimeoutMs, setting } = source;
  if (passwordCommand === undefined) return password;
  const failed = (how: string): ConnectError =>
    new ConnectError(
      `the password command for ${setting} ${how}; run it yourself, and see that it prints the password`,
    );

  // In a process group of its own, so that whatever it starts can be ended with it.
  const child = spawn(passwordCommand, { shell: true, detached: true, stdio: ["ignore", "pipe", "ignore"] });
  let printed = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    printed += text;
    if (printed.length > MOST_BYTES) child.stdout.destroy();
  });
  // Sooner than connect_timeout, which would blame the server.
  const limitMs = Math.min(LONGEST_MS, connectTimeoutMs * 0.75 || LONGEST_MS);
  const ended = await within(limitMs, once(child, "close")).catch(() => {
    throw failed("could not be started");
  });
  if (ended === LATE) {
    child.stdout.destroy();
    try {
      if (child.pid) process.kill(-child.pid, "SIGKILL");
    } catch {
      // It ended just now.
    }
    throw failed(`did not end within ${limitMs / 1000} s`);
  }
  if (printed.length > MOST_BYTES) throw failed("printed too much");
  if (child.exitCode !== 0) throw failed(`ended with ${child.signalCode ?? `status ${child.exitCode}`}`);
  const fetched = printed.replace(/[\r\n]+$/, "");
  if (!fetched) throw failed("printed nothing");
  if (/[\n\0]/.test(fetched)) throw failed("printed more than one line of text");
  latest.set(passwordCommand, fetched);
  return fetched;
}
