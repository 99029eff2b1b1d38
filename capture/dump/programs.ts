import { execFile } from "node:child_process";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { systemRootsFile, trustsSystem } from "../../base/backend-tls.ts";
import { KEYWORDS } from "../../base/backend.ts";
import { isDirect, optionsWithoutTimeouts } from "../../base/connect.ts";
import { Failure, messageOf } from "../../base/errors.ts";
import { passwordOf } from "../../base/password-command.ts";
import { foldersWith, majorOf } from "../../base/postgres-programs.ts";
import { urlKeywords } from "../../base/postgres-url.ts";
import type { Server } from "./server.ts";

type Program = "pg_dump" | "pg_restore";

const PASSED_ON = ["options", "channel_binding", "sslrootcert", "sslcert", "sslkey"];

/** A later major writes settings that the server does not know, and an earlier one refuses. */
function find(program: Program, major: number): string {
  const folders = process.env.PG_BIN ? [resolve(process.env.PG_BIN)] : foldersWith(program);
  const found = folders.map((folder) => join(folder, program)).find((path) => majorOf(path) === major);
  if (found) return found;
  throw new Failure(`Install ${program} ${major} ("sudo apt install postgresql-client-${major}"), or set PG_BIN.`);
}

function connectionString({ url, backend }: Server, dbname: string, major: number): string {
  const given = urlKeywords(url, KEYWORDS);
  // The programs lift the timeouts themselves, but only after their first queries. A pooler may refuse options.
  if (isDirect({ ...backend, database: dbname }) || isDirect(backend))
    given.set("options", optionsWithoutTimeouts(backend, major));
  // Before Postgres 16, libpq has no name for the system's authorities.
  if (trustsSystem(given)) given.set("sslrootcert", systemRootsFile() ?? "system");
  if (given.has("sslpassword"))
    throw new Failure("pg_dump cannot be given the sslpassword in BELAY_ADMIN_URL. Use a key file without one.");
  const { host, port, user, sslmode, connectTimeoutMs } = backend;
  const own = { host, port, user, dbname, sslmode, connect_timeout: Math.ceil(connectTimeoutMs / 1000) };
  return [...Object.entries(own), ...[...given].filter(([name]) => PASSED_ON.includes(name))]
    .map(([name, value]) => `${name}='${String(value).replaceAll(/['\\]/g, "\\$&")}'`)
    .join(" ");
}

/** The password goes in the environment, and nothing else does: PG* variables may well point at the gateway. */
export async function runProgram(
  server: Server,
  { program, major, database }: { program: Program; major: number; database: string },
  words: string[],
): Promise<void> {
  const all = ["--no-password", `--dbname=${connectionString(server, database, major)}`, ...words];
  const env = { PGPASSWORD: await passwordOf(server.backend), PGAPPNAME: "belay" };
  await promisify(execFile)(find(program, major), all, { env }).catch((error: { stderr?: string }) => {
    throw new Failure(error.stderr?.trim().split("\n")[0] || `${program} failed: ${messageOf(error)}`);
  });
}
