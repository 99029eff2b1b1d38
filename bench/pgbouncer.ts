import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { Failure } from "../base/errors.ts";
import { isRoot, serverAccount } from "../cli/local/account.ts";
import { freePort } from "../cli/local/cluster.ts";
import type { Rig } from "./rig.ts";

function pgBouncerProgram(): string {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  const search = () => folders.map((folder) => join(folder, "pgbouncer")).find((file) => existsSync(file));
  if (!search() && isRoot()) {
    const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
    for (const words of [["update"], ["install", "--no-install-recommends", "pgbouncer"]])
      spawnSync("apt-get", ["-qy", ...words], { env, stdio: ["ignore", process.stderr, process.stderr] });
  }
  const found = search();
  if (!found) throw new Failure('Install PgBouncer: "sudo apt install pgbouncer" or "brew install pgbouncer".');
  return found;
}

export interface PoolSettings {
  mode: "session" | "transaction" | "statement";
  /** Any other line of the ini file's [pgbouncer] section, such as `default_pool_size`. */
  [setting: string]: string | number;
}

/** A PgBouncer before the first URL's server, which knows the login of every URL. Its `url` is for the first. */
export async function runPgBouncer(logins: string | [string, ...string[]], { mode, ...settings }: PoolSettings) {
  const url = new URL(typeof logins === "string" ? logins : logins[0]);
  const program = pgBouncerProgram();
  const folder = mkdtempSync(join(tmpdir(), "belay-pgbouncer-"));
  // Under root, PgBouncer runs as another account.
  chmodSync(folder, 0o755);
  const [ini, users] = [join(folder, "pgbouncer.ini"), join(folder, "pgbouncer.users")];
  const port = await freePort();
  const quoted = (text: string) => `"${decodeURIComponent(text).replaceAll('"', '""')}"`;
  const known = [logins].flat().map((login) => new URL(login));
  writeFileSync(users, known.map(({ username, password }) => `${quoted(username)} ${quoted(password)}\n`).join(""));
  const lines = Object.entries({
    pool_mode: mode,
    listen_addr: url.hostname,
    listen_port: port,
    unix_socket_dir: "",
    auth_type: "scram-sha-256",
    auth_file: users,
    ...settings,
  }).map(([name, value]) => `${name} = ${value}\n`);
  writeFileSync(ini, `[databases]\n* = host=${url.hostname} port=${url.port}\n[pgbouncer]\n${lines.join("")}`);

  const child = spawn(program, [ini], { ...serverAccount(), cwd: "/" });
  const exited = once(child, "exit");
  const kill = () => {
    child.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true });
  };
  process.once("exit", kill);
  await new Promise<void>((resolve, reject) => {
    let last = "";
    createInterface(child.stderr)
      .on("line", (line) => (last = line).includes("process up") && resolve())
      .on("close", () => reject(new Failure(`PgBouncer did not start: ${last}`)));
  });
  url.port = `${port}`;
  return {
    url: url.href,
    async [Symbol.asyncDispose]() {
      process.off("exit", kill);
      kill();
      await exited;
    },
  };
}

/** In session mode, which like Belay gives each client a backend of its own. */
export async function startPgBouncer(rig: Rig, backendUrl: string) {
  const bouncer = await runPgBouncer(backendUrl, { mode: "session" });
  rig.cleanup.defer(() => bouncer[Symbol.asyncDispose]());
  return bouncer;
}
