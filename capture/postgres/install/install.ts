import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import pg from "pg";
import { Failure, Refused } from "../../../base/errors.ts";
import { readMigrations } from "../../../base/migrations.ts";
import { type Diagnosis, sentenceOf } from "./diagnosis.ts";
import { objector } from "./event-triggers.ts";
import { LOCK_TIMEOUT, SHORT_MS, whenUnused } from "../lock-queue.ts";
import { asOwnDdl, withOwnDdlFiles } from "./own-ddl.ts";
import { attempt, call, generated, inTransaction, queryText, rowOf, rowsOf, run, setLocal } from "../query.ts";

const POSTGRES = new URL("../", import.meta.url);
const MIGRATIONS = readMigrations(new URL("migrations/", import.meta.url));

export const SCHEMA_VERSION = MIGRATIONS.latest;

/**
 * Tables change by numbered migrations. Routines hold no data, so they are replaced whole whenever they differ.
 * They lie in each folder's `routines/`, and run in the order of the numbers that their names begin with.
 */
function readRoutines(): { definitions: string; routines: string; digest: string } {
  const definitions = readdirSync(POSTGRES, { recursive: true, encoding: "utf8" })
    .filter((path) => /routines.\d+-.+\.sql$/.test(path))
    .toSorted((a, b) => (basename(a) < basename(b) ? -1 : 1))
    .map((path) => withOwnDdlFiles(readFileSync(new URL(path, POSTGRES), "utf8")))
    .join("\n");
  const routines = `${definitions}\n${queryText("install/finish-routines")}`;
  return { definitions, routines, digest: createHash("sha256").update(routines).digest("hex") };
}

let sources: ReturnType<typeof readRoutines> | undefined;
const routineSources = () => (sources ??= readRoutines());

interface Installed {
  version: number;
  sourceDigest: string | null;
}

/** Undefined when Belay is not installed. Refuses a schema that is newer than this code. */
async function findSchema(client: pg.Client): Promise<Installed | undefined> {
  const { hasSchema, installed } = await rowOf<{ hasSchema: boolean; installed: boolean }>(
    client,
    "install/is-installed",
  );
  if (!hasSchema) return undefined;
  if (!installed) throw new Failure("the database has a schema named belay that is not Belay's; rename it first");
  const found = await rowOf<Installed>(client, "install/installed-version").catch((error: unknown) => {
    if (!isDenied(error)) throw error;
    throw new Failure("schema belay was installed by another role; set BELAY_ADMIN_URL to that role's login");
  });
  if (found.version > SCHEMA_VERSION) {
    throw new Failure(
      `schema belay is at version ${found.version}, and this Belay knows ${SCHEMA_VERSION}; upgrade Belay`,
    );
  }
  return found;
}

/** Undefined when Belay is not installed. Refuses a schema that this code can neither use nor upgrade. */
export async function installedSchema(client: pg.Client): Promise<Installed | undefined> {
  const found = await findSchema(client);
  if (found && found.version < MIGRATIONS.baseline) {
    throw new Failure(
      `schema belay is at version ${found.version}, from a build before the first release, and this Belay upgrades ` +
        `from ${MIGRATIONS.baseline}; run the first release's "belay install", or discard its images with "belay uninstall"`,
    );
  }
  return found;
}

const isDenied = (error: unknown): error is pg.DatabaseError =>
  error instanceof pg.DatabaseError && error.code === "42501";

export const isCurrent = (found: Installed | undefined): boolean =>
  found?.version === SCHEMA_VERSION && found.sourceDigest === routineSources().digest;

async function needsWriting(client: pg.Client): Promise<boolean> {
  const holds = (check: string): Promise<boolean> => call(client, check);
  const found = await installedSchema(client);
  return !isCurrent(found) || !(await holds("is_intact")) || !(await holds("capture_is_as_installed"));
}

async function dropObsoleteRoutines(client: pg.Client, definitions: string): Promise<void> {
  // A definition starts a line. One that a routine builds at run time is indented.
  const each = definitions.split(/^(?=create or replace \w+ belay\.)/m);
  await setLocal(client, { "belay_install.definitions": JSON.stringify(each) });
  await run(client, "install/drop-obsolete-routines");
}

/** Inside a transaction. */
async function writeSchema(client: pg.Client, backendRole: string): Promise<void> {
  await run(client, "install/take-install-turn");
  await setLocal(client, { lock_timeout: LOCK_TIMEOUT });
  await asOwnDdl(client, async () => {
    if (await needsWriting(client)) {
      const { definitions, routines, digest } = routineSources();
      const found = await installedSchema(client);
      for (const migration of MIGRATIONS.after(found?.version ?? 0)) await client.query(migration);
      if (found) await dropObsoleteRoutines(client, definitions);
      await client.query(routines);
      await run(client, "install/mark-installed", SCHEMA_VERSION, digest);
    }
    await client.query(await generated(client, "install/share-with-dumpers", backendRole));
  });
}

async function refusalOf(client: pg.Client, error: pg.DatabaseError): Promise<Diagnosis> {
  const trigger = await objector(client, error);
  const message = `cannot install schema belay: ${trigger ? `${trigger.name} objects: ` : ""}${error.message}`;
  const mend = trigger?.mend ?? (isDenied(error) ? "Set BELAY_ADMIN_URL to the tables' owner." : undefined);
  return { check: trigger ? "event triggers" : "schema", ok: false, message, mend };
}

const ownTables = async (client: pg.Client): Promise<number[]> =>
  (await rowOf<{ tables: number[] }>(client, "install/own-tables")).tables;

/** All or nothing. An upgrade locks Belay's tables, and an agent that waited for it would keep its row locks meanwhile. */
export async function installSchema(client: pg.Client, backendRole: string): Promise<void> {
  const tables = (await needsWriting(client)) ? await ownTables(client) : [];
  const obstacle = await whenUnused(client, tables, () =>
    inTransaction(client, () => writeSchema(client, backendRole)),
  ).catch(async (error: unknown) => {
    if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
    throw new Failure(sentenceOf(await refusalOf(client, error)));
  });
  if (obstacle) throw new Failure(`cannot update schema belay: ${obstacle} is in the way. Try again when it has ended`);
}

/** For a command that needs today's routines, though no gateway has run since Belay was upgraded. False if it is not installed. */
export async function upgradeSchema(client: pg.Client, backendRole: string): Promise<boolean> {
  const found = await installedSchema(client);
  if (found && !isCurrent(found)) await installSchema(client, backendRole);
  return found !== undefined;
}

/** Installs inside a transaction that the caller rolls back, since only trying shows what an event trigger will say. */
export async function rehearseInstall(client: pg.Client, backendRole: string): Promise<Diagnosis | undefined> {
  const outcome = await attempt(client, () => writeSchema(client, backendRole));
  return outcome instanceof pg.DatabaseError ? refusalOf(client, outcome) : undefined;
}

/** The whole installation as one script, for a DBA to read or to run with psql. */
export function installationSql(allowedPublications: string[] = []): string {
  const { routines, digest } = routineSources();
  const marked = queryText("install/mark-installed")
    .trim()
    .replace("$1", `${SCHEMA_VERSION}`)
    .replace("$2", `'${digest}'`);
  return [
    "begin;",
    queryText("install/take-install-turn"),
    "set local search_path = pg_catalog, pg_temp;",
    `set local belay_script.allowed = ${pg.escapeLiteral(JSON.stringify(allowedPublications))};`,
    queryText("install/script-preflight").replace("{publications}", () => `\n${queryText("install/publications")}`),
    queryText("install/begin-own-ddl"),
    ...MIGRATIONS.after(0),
    routines,
    `${marked};`,
    queryText("install/end-own-ddl"),
    "commit;",
    queryText("install/script-arming")
      .replace("{holders}", () => queryText("lock-holders"))
      .replaceAll("{short_seconds}", `${SHORT_MS / 1000}`),
  ].join("\n");
}

export async function uninstallSchema(client: pg.Client): Promise<void> {
  if (!(await findSchema(client))) return;
  const dependents = await rowsOf<{ name: string }>(client, "install/outside-dependents");
  if (dependents.length > 0) {
    throw new Refused(
      `nothing was removed: drop ${dependents.map(({ name }) => name).join(", ")} first, which uses schema belay`,
    );
  }
  async function drop(name: string, tables: number[], statement: string): Promise<void> {
    const obstacle = await whenUnused(client, tables, () =>
      inTransaction(client, async () => {
        await setLocal(client, { lock_timeout: LOCK_TIMEOUT });
        await asOwnDdl(client, () => client.query(statement));
      }),
    );
    if (obstacle)
      throw new Failure(`${name} is busy: ${obstacle} is in the way. Run "belay uninstall" again when it has ended`);
  }
  // One table at a time, so that the application never waits for more than one short lock.
  for (const table of await rowsOf<{ oid: number; name: string; statement: string }>(
    client,
    "install/capture-triggers",
  ))
    await drop(`table ${table.name}`, [table.oid], table.statement);
  await drop("schema belay", await ownTables(client), "drop schema belay cascade");
}
