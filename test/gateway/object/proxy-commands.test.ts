import { GetObjectCommand, DeleteObjectCommand } from "@aws-sdk/client-s3";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { LocalStore } from "../../../cli/local/store.ts";
import { commandLine } from "../../cli/belay.ts";
import { createStore, s3Client } from "../../support/minio.ts";

const clientOf = (env) =>
  s3Client({
    endpoint: env.AWS_ENDPOINT_URL,
    region: env.AWS_REGION,
    accessKeyId: env.AWS_ACCESS_KEY_ID,
    secretAccessKey: env.AWS_SECRET_ACCESS_KEY,
  });

test("a wrapped command gets its run's keys, and nothing that leads to the store itself", async () => {
  const { env, settings } = await createStore();
  const real = { AWS_SESSION_TOKEN: "real-token", AWS_ROLE_ARN: "real-role", COPY: `x:${settings.secretAccessKey}` };
  const belay = commandLine({ ...env, ...real, AWS_ENDPOINT_URL_S3: settings.endpoint });
  const { stdout, stderr } = await belay.run("protect", "--", process.execPath, "-p", "JSON.stringify(process.env)");
  const seen = JSON.parse(stdout);
  expect(seen).toMatchObject({ AWS_ACCESS_KEY_ID: seen.BELAY_RUN, AWS_ENDPOINT_URL_S3: seen.AWS_ENDPOINT_URL });
  expect(stderr).toContain(`${seen.AWS_ENDPOINT_URL} (in front of ${settings.endpoint}`);
  for (const absent of [settings.secretAccessKey, `${settings.endpoint}"`, "real-", "DATABASE_URL", "PGHOST"])
    expect(stdout).not.toContain(absent);
});

test("the sample's file comes back while the gateway is down, from the agent's own shell", async () => {
  const belay = commandLine({ MINIO: inject("minioProgram") });
  const store = new LocalStore(join(belay.home, "sample-store"), inject("minioProgram"));
  const invoice = { Bucket: "shop-files", Key: "invoices/1001.txt" };
  const gateway = await belay.protect("--local");
  expect(gateway.banner).toContain("a private sample MinIO");
  const env = Object.fromEntries(
    Array.from(gateway.banner.matchAll(/export (\w+)='(.*)'/g), (found) => found.slice(1)),
  );
  await clientOf(env).send(new DeleteObjectCommand(invoice));
  await gateway.stop();
  expect(await store.access()).toBeUndefined();

  belay.env = { BELAY_HOME: belay.home, ...env };
  await belay.json("undo", env.AWS_ACCESS_KEY_ID, "--yes");
  expect(await store.access()).toBeUndefined();
  try {
    const { Body } = await s3Client(await store.start()).send(new GetObjectCommand(invoice));
    expect(await Body!.transformToString()).toContain("Invoice 1001");
  } finally {
    store.kill();
  }
});
