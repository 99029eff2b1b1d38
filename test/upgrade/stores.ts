// Unpacks what the first release wrote (see write-stores.js) into a test's own folder, databases and buckets.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { CreateBucketCommand, DeleteBucketCommand, DeleteObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import Database from "better-sqlite3";
import { onTestFinished } from "vitest";
import { commandLine, query } from "../cli/belay.ts";
import { createHostedDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/folder.ts";
import { createStore } from "../support/minio.ts";

const STORES = join(import.meta.dirname, "stores");
const WRITTEN_IN = "/tmp/belay-upgrade";

export const INVOICE = { Bucket: "shop-files", Key: "invoice.txt" };

export function unpackStores(): string {
  const folder = scratchFolder();
  for (const path of readdirSync(STORES, { recursive: true, encoding: "utf8" })) {
    if (!path.endsWith(".gz")) continue;
    const file = join(folder, path.slice(0, -".gz".length));
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, gunzipSync(readFileSync(join(STORES, path))), {
      mode: path.startsWith("project") ? 0o644 : 0o600,
    });
  }
  return folder;
}

/** A database of the plain role that owned the shop, filled from an SQL file if one is named. */
export async function databaseFrom(file?: string) {
  const database = await createHostedDatabase();
  onTestFinished(() => database[Symbol.asyncDispose]());
  // An object with another owner would count as changed since the run.
  if ((await database.query("select from pg_roles where rolname = 'shopkeeper'")).length === 0)
    await database.query("create role shopkeeper login password 'role-secret'");
  await database.query(`alter database ${database.name} owner to shopkeeper`);
  database.owner = {
    name: "shopkeeper",
    url: Object.assign(new URL(database.owner.url), { username: "shopkeeper" }).href,
  };
  // A dump changes its session's settings, so it gets a connection of its own.
  if (file) await query(database.owner.url, readFileSync(file, "utf8"));
  return database;
}

/** The shop, its bucket and its project as the agent's run left them, and the command with this home. */
export async function releasedShop(homeName: "home" | "shared-home" | "empty-home") {
  const folder = unpackStores();
  const home = join(folder, homeName);
  const shop = await databaseFrom(join(folder, "shop.sql"));
  const ledgerUrl = homeName === "shared-home" && (await databaseFrom(join(folder, "ledger.sql"))).owner.url;

  const { direct: s3, vault, env } = await createStore();
  for (const Bucket of [vault, INVOICE.Bucket]) await s3.send(new CreateBucketCommand({ Bucket }));
  onTestFinished(async () => {
    await s3.send(new DeleteObjectCommand(INVOICE));
    await s3.send(new DeleteBucketCommand({ Bucket: INVOICE.Bucket }));
  });
  for (const object of JSON.parse(readFileSync(join(folder, "vault.json"), "utf8")))
    await s3.send(new PutObjectCommand({ Bucket: vault, ...object }));

  const belay = commandLine({
    ...env,
    ...(ledgerUrl && { BELAY_LEDGER_URL: ledgerUrl }),
    BELAY_HOME: home,
    BELAY_BACKEND_URL: shop.owner.url,
    BELAY_ADMIN_URL: shop.owner.url,
    BELAY_AUTHORITY_KEY: join(folder, "authority.key"),
    BELAY_POLICY_FILE: join(folder, "policy.json"),
  });

  /** The journal names files by their full paths, and the project now lies in this test's folder. */
  async function moveProject() {
    const moved = (column) => `${column} = replace(${column}, '${WRITTEN_IN}', '${folder}')`;
    const inSqlite = (file, sql) => new Database(join(home, file)).exec(sql).close();
    inSqlite("files/images.sqlite", `update checkpoint set ${moved("root")}, ${moved("terms")}`);
    if (ledgerUrl) await query(ledgerUrl, `update belay_ledger.journal_change set ${moved("target")}`);
    else inSqlite("ledger.sqlite", `update journal_change set ${moved("target")}`);
  }

  return { folder, shop, s3, belay, moveProject };
}
