import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { inject } from "vitest";
import { enrol } from "../../authority/approvers.ts";
import { createKey } from "../../authority/signer.ts";
import { createLogger } from "../../base/log.ts";
import { loadSettings } from "../../base/settings.ts";
import { Cleanup } from "../../cli/cleanup.ts";
import { runEnvironment } from "../../cli/run-environment.ts";
import { httpPort } from "../../control/routes.ts";
import { startGateway } from "../../gateway/server.ts";
import { applyUndo } from "../../recovery/undo.ts";
import { reference, SHOP } from "../gateway/mcp-proxy/scene.ts";
import { createHostedDatabase } from "../support/database.ts";
import { bucketName } from "../support/minio.ts";

export type Scene = Awaited<ReturnType<typeof startScene>>;
export type Run = Awaited<ReturnType<Scene["newRun"]>>;

export const newName = () => `n${randomBytes(5).toString("hex")}`;

export const s3Client = (endpoint: string, accessKeyId: string, secretAccessKey: string) =>
  new S3({ endpoint, region: "us-east-1", credentials: { accessKeyId, secretAccessKey }, forcePathStyle: true });

/** One gateway in guarantee mode before every resource, with a plain owner's login. The tests drive its background work. */
export async function startScene() {
  const cleanup = new Cleanup();
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "belay-test-")));
  cleanup.defer(() => rmSync(folder, { recursive: true, force: true }));
  const project = join(folder, "project");
  mkdirSync(project);

  const database = await createHostedDatabase("create table note (name text primary key, body text)", undefined, {
    isInstalled: true,
  });
  cleanup.defer(() => database[Symbol.asyncDispose]());
  await database.query(`alter role ${database.owner.name} createdb`);

  const [minio, Bucket] = [inject("minio"), bucketName()];
  const store = s3Client(minio.endpoint, minio.accessKeyId, minio.secretAccessKey);
  cleanup.defer(() => store.destroy());
  await store.createBucket({ Bucket });

  const memory = { command: reference("memory"), env: { MEMORY_FILE_PATH: join(folder, "memory.jsonl") } };
  const shop = { command: [...SHOP, join(folder, "shop.log")] };
  const order = { effect: "external", compensate: { tool: "cancel", arguments: { number: { $: "/result/number" } } } };
  const servers = { memory: { preset: "memory", ...memory }, shop: { ...shop, tools: { order } } };
  writeFileSync(join(folder, "tools.json"), JSON.stringify({ version: 1, servers }));

  const variables = {
    PATH: process.env.PATH,
    PG_BIN: inject("postgresPrograms"),
    BELAY_HOME: join(folder, "home"),
    BELAY_GATE: "guarantee",
    BELAY_GUARD_DEFAULTS: "off",
    BELAY_TOOLS_FILE: join(folder, "tools.json"),
    BELAY_BACKEND_URL: database.owner.url,
    BELAY_S3_ENDPOINT: minio.endpoint,
    BELAY_S3_REGION: minio.region,
    BELAY_S3_ACCESS_KEY_ID: minio.accessKeyId,
    BELAY_S3_SECRET_ACCESS_KEY: minio.secretAccessKey,
    BELAY_S3_VAULT: bucketName("vault"),
    BELAY_SQL_PORT: "0",
    BELAY_S3_PORT: "0",
    BELAY_HTTP_PORT: "0",
  };
  const gateway = await startGateway(cleanup, {
    settings: loadSettings({ env: variables }),
    log: createLogger("silent"),
    http: httpPort(variables, "belay "),
    background: false,
  });
  const { ledger, resources, settings } = gateway;
  const signer = createKey(join(folder, "key"));
  await enrol(ledger, signer, signer.publicKey, "ann");

  async function newRun() {
    const { run, password } = await ledger.startRun();
    const ports = { ...gateway.ports, httpPort: gateway.http!.port };
    const reverse =
      (direction) =>
      (onConflict = "abort", choices = {}) =>
        applyUndo(ledger, resources, { id: run.id, direction, onConflict, ...choices } as never);
    return {
      id: run.id,
      env: runEnvironment(run, password, { ...ports, host: settings.host, tls: false, database: database.name }),
      undo: reverse("undo"),
      redo: reverse("redo"),
      /** Those that took effect. */
      actions: async () => {
        await resources.sync(ledger);
        return (await ledger.actions(run.id)).filter(({ status }) => status !== "held");
      },
    };
  }

  const direct = { database, store, Bucket, memory, shop, project };
  return { ...gateway, cleanup, folder, variables, signer, direct, newRun };
}
