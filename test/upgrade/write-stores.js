// Has a release of Belay write the stores in stores/, on a Postgres and a MinIO of this script's own.
//
//   MINIO=PROGRAM node test/upgrade/write-stores.js RELEASE/dist
//
// The stores in the repository are those of commit 4861519, on Postgres 15. The key in them was made for them alone.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { S3 } from "@aws-sdk/client-s3";
import pg from "pg";

if (process.argv.length !== 3) throw new Error("Name the dist folder of a release that has been built.");
const release = resolve(process.argv[2]);
const { Cluster } = await import(join(release, "cli/local/cluster.js"));
const { findMinio, LocalStore } = await import(join(release, "cli/local/store.js"));

// The stores name their folder and their machine, so neither is this one's own.
const WORK = "/tmp/belay-upgrade";
const HOSTNAME = `data:text/javascript,import os from "node:os"; import { syncBuiltinESMExports } from "node:module";
  os.hostname = () => "example"; syncBuiltinESMExports();`;
const STORES = join(import.meta.dirname, "stores");
const [home, sharedHome, project] = ["home", "shared-home", "project"].map((name) => join(WORK, name));

function write(file, content) {
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
}

const save = (name, content) => write(join(STORES, `${name}.gz`), gzipSync(content, { level: 9 }));

function saveFolder(name, folder) {
  for (const path of fs.readdirSync(folder, { recursive: true }))
    if (fs.statSync(join(folder, path)).isFile()) save(join(name, path), fs.readFileSync(join(folder, path)));
}

async function query(url, sql) {
  const client = new pg.Client(url);
  await client.connect();
  await client.query(sql).finally(() => client.end());
}

const s3At = (endpoint, accessKeyId, secretAccessKey) =>
  new S3({ endpoint, region: "us-east-1", forcePathStyle: true, credentials: { accessKeyId, secretAccessKey } });

fs.mkdirSync(WORK);
const cluster = new Cluster(join(WORK, "postgres"));
const store = new LocalStore(join(WORK, "minio"), findMinio());
let gateway;
try {
  cluster.create("not-a-secret");
  await cluster.start({ fsync: "off" });
  write(join(WORK, "minio/password"), "not-a-secret");
  const access = await store.start();
  const direct = s3At(access.endpoint, access.accessKeyId, access.secretAccessKey);

  await query(cluster.url("postgres"), "create role shopkeeper login password 'not-a-secret'");
  for (const name of ["shop", "ledger"])
    await query(cluster.url("postgres"), `create database ${name} owner shopkeeper`);
  const urlOf = (name) => Object.assign(new URL(cluster.url(name)), { username: "shopkeeper" }).href;
  await query(urlOf("shop"), fs.readFileSync(join(import.meta.dirname, "shop.sql"), "utf8"));
  await direct.createBucket({ Bucket: "shop-files" });
  await direct.putObject({ Bucket: "shop-files", Key: "invoice.txt", Body: "the invoice", Metadata: { by: "amara" } });
  for (const name of ["plan.txt", "drafts/letter.txt"]) write(join(project, name), `the first ${name}`);
  const rules = [
    { id: "builtin-drop", verdict: "require_approval" },
    { id: "builtin-truncate", verdict: "warn" },
    { id: "payments", match: { table: "payment", op: "delete" }, verdict: "require_approval" },
  ];
  write(join(WORK, "policy.json"), JSON.stringify({ rules }));

  const env = {
    BELAY_HOME: home,
    BELAY_AUTHORITY_KEY: join(WORK, "authority.key"),
    BELAY_BACKEND_URL: urlOf("shop"),
    BELAY_POLICY_FILE: join(WORK, "policy.json"),
    BELAY_RETENTION: "36500d",
    BELAY_S3_ENDPOINT: access.endpoint,
    BELAY_S3_ACCESS_KEY_ID: access.accessKeyId,
    BELAY_S3_SECRET_ACCESS_KEY: access.secretAccessKey,
    BELAY_S3_VAULT: "shop-vault",
    BELAY_SQL_PORT: "0",
    BELAY_S3_PORT: "0",
    BELAY_HTTP_PORT: "0",
  };
  const main = ["--import", HOSTNAME, join(release, "cli/main.js")];
  const run = (words, options) =>
    execFileSync(process.execPath, [...main, ...words], { cwd: WORK, env, stdio: "pipe", ...options });
  const belay = (...words) => JSON.parse(run([...words, "--json"]));

  belay("keygen", "--name", "amara", "--no-passphrase");
  gateway = spawn(process.execPath, [...main, "protect"], { cwd: WORK, env, stdio: ["ignore", "pipe", "ignore"] });
  await once(gateway.stdout, "data");
  const [agent, migration] = ["agent", "migration"].map((name) => belay("run", "start", "--name", name));

  const send = (sender, sql) => query(sender.env.DATABASE_URL, sql);
  async function held(sender, sql) {
    const refusal = await send(sender, sql).catch((error) => error);
    if (!/held for approval/.test(refusal?.message)) throw new Error(`not held: ${sql}`, { cause: refusal });
    return belay("approvals").at(-1);
  }
  await send(migration, "update price set amount = amount + 1 where id = 1");
  for (const sql of ["drop table coupon", "alter table supplier drop column fax"]) {
    const { id, proofDigest } = await held(migration, sql);
    belay("approve", id, "--proof", proofDigest);
    await send(migration, sql);
  }
  await send(migration, "alter table price alter amount type int");
  await send(migration, "truncate visit restart identity");
  await send(migration, "alter table price add column listed boolean not null default false");
  await send(migration, "create table review (id int primary key, stars int); insert into review values (1, 5)");

  await send(agent, "update note set body = '{}', score = 1, tags = null where id = 1");
  await send(agent, "delete from customer where id = 2");
  await send(agent, "insert into customer values (4, 'Dara'); update purchase set total = total + 1 where id = 1");
  await held(agent, "delete from payment where id = 1");
  belay("grant", "sql.migrate", "--role", "migrator", "--for", "365d");

  const objects = s3At(agent.env.AWS_ENDPOINT_URL, agent.env.AWS_ACCESS_KEY_ID, agent.env.AWS_SECRET_ACCESS_KEY);
  // No upload: put into another store, it would have another date, and so count as someone else's.
  await objects.deleteObject({ Bucket: "shop-files", Key: "invoice.txt" });

  const tool_input = { command: "rm -r drafts; echo -n 'the second plan.txt' > plan.txt" };
  const call = { session_id: "one", tool_use_id: "one", cwd: project, tool_name: "Bash", tool_input };
  const hook = (hook_event_name) =>
    run(["hook", "claude"], {
      env: { ...env, BELAY_RUN: agent.id },
      input: JSON.stringify({ ...call, hook_event_name }),
    });
  hook("PreToolUse");
  fs.rmSync(join(project, "drafts"), { recursive: true });
  write(join(project, "plan.txt"), "the second plan.txt");
  for (const event of ["PostToolUse", "SessionEnd"]) hook(event);

  gateway.kill();
  await once(gateway, "close");
  belay("backup", join(WORK, "backup.belay"));
  fs.cpSync(home, sharedHome, { recursive: true });
  run(["ledger", "migrate"], { env: { ...env, BELAY_HOME: sharedHome, BELAY_LEDGER_URL: urlOf("ledger") } });
  for (const name of ["ledger.sqlite", "ledger.sqlite.head"]) fs.rmSync(join(sharedHome, name));

  fs.rmSync(STORES, { recursive: true, force: true });
  for (const name of ["shop", "ledger"]) {
    const dump = execFileSync(join(cluster.programs, "pg_dump"), ["--no-owner", "--inserts", urlOf(name)]);
    // Without psql's own commands, any client can load it.
    save(`${name}.sql`, dump.toString().replaceAll(/^(\\(un)?restrict|-- Dumped) .*\n/gm, ""));
  }
  const vault = [];
  for (const { Key } of (await direct.listObjectsV2({ Bucket: "shop-vault" })).Contents) {
    const { Body, ContentType, Metadata } = await direct.getObject({ Bucket: "shop-vault", Key });
    vault.push({ Key, ContentType, Metadata, Body: await Body.transformToString() });
  }
  save("vault.json", JSON.stringify(vault));
  for (const name of ["home", "shared-home", "project"]) saveFolder(name, join(WORK, name));
  for (const name of ["authority.key", "backup.belay", "policy.json"]) save(name, fs.readFileSync(join(WORK, name)));
} finally {
  gateway?.kill();
  store.kill();
  cluster.stop("immediate");
  fs.rmSync(WORK, { recursive: true, force: true, maxRetries: 3 });
}
