// How much Belay asks of a resource: requests to the store for a write, and the monitor's rounds for an idle run.
import { once } from "node:events";
import { mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { CreateBucketCommand, DeleteObjectsCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { Failure } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { createLogger } from "../../base/log.ts";
import { createS3Client } from "../../base/s3-client.ts";
import { loadSettings } from "../../base/settings.ts";
import { Checkpoints } from "../../capture/files/project/checkpoints.ts";
import { sum } from "../../capture/join-plans.ts";
import { PendingAction } from "../../capture/journal/pending.ts";
import type { BackgroundWork } from "../../capture/resource.ts";
import type { UndoPlan } from "../../capture/undo-plan.ts";
import { Cleanup } from "../../cli/cleanup.ts";
import { findMinio, LocalStore, type StoreAccess } from "../../cli/local/store.ts";
import { table } from "../../cli/output.ts";
import { runEnvironment } from "../../cli/run-environment.ts";
import { startGateway } from "../../gateway/server.ts";
import { assess } from "../../oracle/assess.ts";
import { monitorRounds } from "../../recovery/monitor-rounds.ts";
import { inBackground } from "../../recovery/upkeep.ts";
import type { Rig } from "../rig.ts";
import { type Part, secondsOf, whole } from "../rounds.ts";

/** Where `npm test` installs MinIO. */
const TESTS_MINIO = join(import.meta.dirname, "../../../.cache/minio/bin");
/** The rounds that let a run age, and those that are then timed. */
const [AGEING, TIMED] = [80, 100];
const GROWTH = 100;

type Scene = Awaited<ReturnType<typeof startScene>>;

/** A gateway in this process, with one run, and no background work of its own. */
async function startScene(rig: Rig, cleanup: Cleanup, variables: Record<string, string>, database?: string) {
  const ports = { BELAY_SQL_PORT: "0", BELAY_S3_PORT: "0" };
  const env = { BELAY_HOME: mkdtempSync(join(rig.folder, "home-")), BELAY_GATE: "guarantee", ...ports, ...variables };
  const options = { settings: loadSettings({ env }), log: createLogger("silent"), background: false };
  const gateway = await startGateway(cleanup, options);
  const { run, password } = await gateway.ledger.startRun();
  const endpoints = { ...gateway.ports, host: gateway.settings.host, tls: false, database };
  return { ...gateway, run: run.id, env: runEnvironment(run, password, endpoints) };
}

async function startCounter(cleanup: Cleanup, store: StoreAccess) {
  let count = 0;
  const { hostname, port } = new URL(store.endpoint);
  const server = createServer((incoming, outgoing) => {
    count++;
    const { method, url: path, headers } = incoming;
    const sent = request({ hostname, port, method, path, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers)),
    );
    incoming.pipe(sent.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup.defer(() => server.close().closeAllConnections());
  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requestsOf: async (work: () => Promise<unknown>): Promise<number> => {
      const before = count;
      await work();
      return count - before;
    },
  };
}

/** A bucket with so many objects, behind a gateway that reaches the store at `endpoint`. */
async function startBucket(rig: Rig, cleanup: Cleanup, store: StoreAccess, size: number, endpoint = store.endpoint) {
  const Bucket = newId("bench").replace("_", "-");
  const scene = await startScene(rig, cleanup, {
    BELAY_S3_ENDPOINT: endpoint,
    BELAY_S3_ACCESS_KEY_ID: store.accessKeyId,
    BELAY_S3_SECRET_ACCESS_KEY: store.secretAccessKey,
    BELAY_S3_VAULT: `${Bucket}-vault`,
  });
  const { AWS_ENDPOINT_URL = "", AWS_SECRET_ACCESS_KEY: secretAccessKey = "" } = scene.env;
  const direct = createS3Client({ ...store, vault: "" });
  const agent = createS3Client({
    ...store,
    vault: "",
    endpoint: AWS_ENDPOINT_URL,
    accessKeyId: scene.run,
    secretAccessKey,
  });
  for (const client of [direct, agent]) cleanup.defer(() => client.destroy());
  const Objects = Array.from({ length: size }, (_, at) => ({ Key: `batch/${at}` }));
  await direct.send(new CreateBucketCommand({ Bucket }));
  await pLimit(8).map(Objects, ({ Key }) => direct.send(new PutObjectCommand({ Bucket, Key, Body: Key })));
  return {
    scene,
    overwrite: () => agent.send(new PutObjectCommand({ Bucket, Key: "batch/0", Body: "new" })),
    deleteAll: () => agent.send(new DeleteObjectsCommand({ Bucket, Delete: { Objects } })),
  };
}

async function overwriteFiles(rig: Rig, { ledger, settings, run }: Scene, size: number): Promise<void> {
  const root = realpathSync(mkdtempSync(join(rig.folder, "project-")));
  const write = (text: string) => {
    for (let at = 0; at < size; at++) writeFileSync(join(root, `file-${at}`), `${text} ${at}\n`.repeat(100));
  };
  write("old");
  const [id, checkpoints] = [newId("act"), new Checkpoints({ home: settings.home, ledger, settings })];
  const { evidence, intent } = await checkpoints.take({ action: id, root, opaque: true });
  const found = { ...assess(evidence), hazards: [], proof: evidence.proof ?? null, statements: [], effects: [] };
  const allowed = { verdict: "allow" as const, grounds: [], rules: [], approval: null };
  const at = new Date().toISOString();
  await PendingAction.begin(
    ledger,
    { ...found, ...allowed, id, run, at, entry: "shell", status: "pending", images: "kept" },
    intent,
  );
  write("new");
  await checkpoints.finish(id);
  await checkpoints.close();
}

/** The mean and the longest of the timed rounds, in milliseconds. */
async function timeRounds({ ledger, resources }: Scene, between?: () => Promise<unknown>) {
  let isAgeing = true;
  /** The rounds that only let the run age share one plan. */
  function quickToAge(resource: BackgroundWork): BackgroundWork {
    let first: Promise<UndoPlan> | undefined;
    return {
      sync: () => resource.sync(ledger),
      expire: (now) => resource.expire(now),
      startRound() {
        const inner = resource.startRound();
        return isAgeing ? { planUndo: (asked) => (first ??= inner.planUndo(asked)) } : inner;
      },
    };
  }
  const round = monitorRounds(
    ledger,
    resources.all.map((resource) => quickToAge(inBackground(resource, ledger))),
  );
  async function check(): Promise<void> {
    const [health] = await round();
    if (health?.reason !== "nothing stands in the way of its undo")
      throw new Failure(`The monitor did not find a run that can be undone: ${health?.reason}`);
  }
  for (let age = 0; age < AGEING; age++) await check();
  isAgeing = false;
  const times: number[] = [];
  while (times.length < TIMED) {
    await between?.();
    times.push(1000 * (await secondsOf(check)));
  }
  return { mean: sum(times) / TIMED, longest: Math.max(...times) };
}

export const lookups: Part = async (rig, { shrink }) => {
  const program = findMinio(TESTS_MINIO);
  if (!program) throw new Failure('The part "lookups" needs MinIO. "npm test" installs it, or set MINIO.');
  const minio = new LocalStore(mkdtempSync(join(rig.folder, "store-")), program);
  rig.cleanup.defer(() => minio.kill());
  const store = await minio.start();

  async function countRequests(size: number): Promise<string[][]> {
    await using cleanup = new Cleanup();
    const { endpoint, requestsOf } = await startCounter(cleanup, store);
    const { overwrite, deleteAll } = await startBucket(rig, cleanup, store, size, endpoint);
    return [
      ["The first overwrite in a folder", whole(await requestsOf(overwrite))],
      ["A later overwrite", whole(await requestsOf(overwrite))],
      [`Each key of a batch delete of ${whole(size)}`, ((await requestsOf(deleteAll)) / size).toFixed(2)],
    ];
  }
  const requests = await countRequests(Math.ceil(1000 / shrink));

  async function changeRows(size: number, statements: string[]) {
    await using database = await rig.database();
    await rig.psql(
      database.url,
      `create table item (id int primary key, n int); insert into item select generate_series(1, ${size}), 0`,
      "create table visit (at timestamptz); analyze",
    );
    await using cleanup = new Cleanup();
    const scene = await startScene(rig, cleanup, { BELAY_BACKEND_URL: database.url }, database.name);
    await rig.psql(scene.env.DATABASE_URL ?? "", ...statements);
    // In a database that nobody writes to, the monitor would not plan again at all.
    return await timeRounds(scene, () => rig.psql(database.url, "insert into visit values (now())"));
  }
  const rows = (size: number) => changeRows(size, ["update item set n = 1 where id > 0"]);
  const transactions = (size: number) =>
    changeRows(
      size,
      Array.from({ length: size }, (_, at) => `update item set n = 1 where id = ${at + 1}`),
    );
  async function objects(size: number) {
    await using cleanup = new Cleanup();
    const { scene, deleteAll } = await startBucket(rig, cleanup, store, size);
    await deleteAll();
    return await timeRounds(scene);
  }
  async function files(size: number) {
    await using cleanup = new Cleanup();
    const scene = await startScene(rig, cleanup, {});
    await overwriteFiles(rig, scene, size);
    return await timeRounds(scene);
  }

  const rounds: string[][] = [];
  for (const [measure, usual] of [
    [rows, 1000],
    [transactions, 20],
    [objects, 10],
    [files, 10],
  ] as const) {
    const size = Math.ceil(usual / shrink);
    const [small, large] = [await measure(size), await measure(size * GROWTH)];
    const times = [small.mean, large.mean, large.mean / small.mean, large.longest / small.mean];
    rounds.push([`${whole(size)} and ${whole(size * GROWTH)} ${measure.name}`, ...times.map((ms) => ms.toFixed(1))]);
  }
  await minio.stop();
  return [
    "Requests to MinIO, guarantee mode, no versioning",
    ...table(["WRITE", "REQUESTS"], requests),
    "",
    `The monitor's round for a run that has been idle for ${AGEING} rounds, mean of ${TIMED}`,
    ...table(["RUNS OF", "SMALL, MS", "LARGE, MS", "× SMALL", "LONGEST × SMALL"], rounds),
  ];
};
