import { once } from "node:events";
import { Agent, createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { parse } from "node:querystring";
import { buffer } from "node:stream/consumers";
import { S3 } from "@aws-sdk/client-s3";
import { expect, inject, onTestFinished } from "vitest";
import { pendingApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { Resources } from "../../../capture/registry.ts";
import { retireIfRefused } from "../../../capture/s3/connections.ts";
import { Objects } from "../../../capture/s3/resource.ts";
import { openObjectStore } from "../../../capture/s3/store.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { createGuard } from "../../../gateway/object/guard/guard.ts";
import { keysOfRun } from "../../../gateway/object/run-keys.ts";
import { startObjectGateway } from "../../../gateway/object/server.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { PolicySource } from "../../../policy/source.ts";
import { checkRuns } from "../../../recovery/monitor.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";
import { createStore } from "../../support/minio.ts";
import { rawClient, sha256 } from "./proxy-scene.ts";

export const GUARANTEE = { BELAY_GATE: "guarantee" };

/** The SDK with a method for each request, and no retries. */
function sdk({ endpoint, region, ...credentials }) {
  const client = new S3({ endpoint, region, credentials, forcePathStyle: true, maxAttempts: 1 });
  onTestFinished(() => client.destroy());
  return client;
}

async function withoutHeaders(left: RegExp, method, target, headers) {
  const { endpoint, region, ...credentials } = inject("minio");
  const signer = await new S3({ endpoint, region, credentials }).config.signer();
  const [path, query] = target.split("?");
  const kept = Object.entries(headers).filter(([name]) => !left.test(name) && name !== "authorization");
  const unsigned = { method, path, query: { ...parse(query) }, headers: Object.fromEntries(kept) };
  return (await signer.sign(unsigned)).headers;
}

/** Stands between Belay and MinIO. A fault gets the request, and passes it on, answers it or drops it. */
async function startRelay() {
  const { port } = new URL(inject("minio").endpoint);
  const faults: { test; act; times: number }[] = [];
  const seen: string[] = [];
  const agent = new Agent({ keepAlive: true });
  async function relay(incoming, outgoing) {
    const { method, url: path } = incoming;
    const { expect: _, ...headers } = incoming.headers;
    const line = `${method} ${path}`;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    seen.push(line);
    /** `left` names the headers that MinIO is not to see, `added` gives the reply more, and `text` another body of the same length. */
    async function land({ left = undefined as RegExp | undefined, added = {}, text = undefined as unknown } = {}) {
      const signed = left ? await withoutHeaders(left, method, path, headers) : headers;
      const sent = request({ host: "127.0.0.1", port, method, path, headers: signed, agent });
      const [reply] = await once(sent.on("error", () => {}).end(body), "response");
      retireIfRefused(sent, reply.statusCode);
      const given = await buffer(reply);
      const answer = typeof text === "function" ? text(String(given)) : (text ?? given);
      return () => void outgoing.writeHead(reply.statusCode, { ...reply.headers, ...added }).end(answer);
    }
    const pass = async (changes?) => (await land(changes))();
    const say = (text) => void outgoing.writeHead(200).end(text);
    const answer = (status, code) => void outgoing.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);
    const fault = faults.find(({ test, times }) => times > 0 && test.test(line));
    if (fault) fault.times--;
    const drop = () => void outgoing.destroy();
    await (fault ? fault.act({ land, pass, answer, say, drop, line, headers, body }) : pass().catch(drop));
  }
  const server = createServer({ keepAliveTimeout: 0 }, (incoming, outgoing) => void relay(incoming, outgoing));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });
  return {
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    seen,
    on: (test: RegExp, act, times = 1) => void faults.push({ test, act, times }),
  };
}

/** Has the store date all of the bucket's objects in one second, so that only its listings tell two uploads apart. */
export function dateInOneSecond({ relay, Bucket }) {
  const times: string[] = [];
  const instantOf = (time) => 100 + (times.includes(time) ? times.indexOf(time) : times.push(time) - 1);
  const text = (xml) =>
    xml.replaceAll(/(?<=<LastModified>)[^<]*/g, (time) => `2026-01-01T00:00:00.${instantOf(time)}Z`);
  const added = { "last-modified": "Thu, 01 Jan 2026 00:00:00 GMT" };
  relay.on(new RegExp(`^GET /${Bucket}/?\\?.*list-type`), ({ pass }) => pass({ text }), Infinity);
  relay.on(new RegExp(`^(GET|HEAD) /${Bucket}/\\w`), ({ pass }) => pass({ added }), Infinity);
}

let probed: Promise<object> | undefined;

/** What Belay's probes find out about the shared MinIO, which takes as many requests as a whole test. */
async function probeMinio() {
  const store = openObjectStore({ s3: (await createStore()).settings, retentionMs: 1 });
  await store.prepare();
  const { honoured, digestsCopies } = store.access;
  await Promise.all([honoured(), digestsCopies()]).finally(() => store.close());
  return { honoured, digestsCopies };
}

/** What a refusal says. */
export async function refusalOf(sending: Promise<unknown>) {
  const error = await sending.then(
    () => expect.fail("it was let through"),
    (thrown) => thrown,
  );
  expect([error.name, error.$metadata.httpStatusCode], error.message).toEqual(["AccessDenied", 403]);
  return error.message as string;
}

/** The object gateway in this process, in front of a bucket of its own. */
export async function startObjects({
  versioned = false,
  env = {},
  rules = undefined as ((bucket: string) => object[]) | undefined,
  limits = {},
  faulty = false,
  /** Where the probes are under test, or the relay stands for another store. */
  probesAnew = false,
  sql = undefined as string | undefined,
} = {}) {
  const { bucket: Bucket, vault, settings: upstream, env: storeEnv } = await createStore({ versioned });
  const relay = faulty ? await startRelay() : undefined;
  const variables = {
    ...storeEnv,
    BELAY_HOME: sql?.settings.home ?? scratchFolder(),
    BELAY_S3_PORT: "0",
    ...(relay && { BELAY_S3_ENDPOINT: relay.endpoint }),
    ...(rules && { BELAY_POLICY_FILE: scratchFile("policy.json", JSON.stringify({ rules: rules(Bucket) })) }),
    ...env,
  };
  const settings = loadSettings({ env: variables });
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup[Symbol.asyncDispose]());
  const log = createLogger(process.env.GATEWAY_LOG ? "info" : "silent");
  const policy = cleanup.closing(new PolicySource(settings, log));
  const ledger = cleanup.closing(await openLedger(settings.home, settings.ledgerUrl));
  const store = cleanup.closing(openObjectStore(settings, limits));
  await store.prepare();
  if (!probesAnew) Object.assign(store.access, await (probed ??= probeMinio()));
  const guard = createGuard({ settings, ledger, policy, log, store, onAction() {} });
  const gateway = cleanup.closing(await startObjectGateway({ settings, ledger, guard, log }));
  const resources = new Resources(ledger, [...(sql ? [sql.database] : []), new Objects({ ledger, settings }, store)]);
  const direct = sdk(upstream);

  async function newRun(id?: string) {
    const run = id ? (await ledger.run(id))! : (await ledger.startRun()).run;
    const access = { endpoint: `http://127.0.0.1:${gateway.port}`, ...keysOfRun(run.id, run.verifier!) };
    const agent = sdk({ ...access, region: "us-east-1" });
    const reverse = (direction) => (choices?) =>
      applyUndo(ledger, resources, { id: run.id, direction, onConflict: "abort", ...choices });
    return {
      run: run.id,
      agent,
      raw: rawClient(access),
      put: (Key, Body, more = {}) => agent.putObject({ Bucket, Key, Body, ...more }),
      undo: reverse("undo"),
      redo: reverse("redo"),
      actions: () => resources.sync(ledger).then(() => ledger.actions(run.id)),
      health: async () => (await checkRuns(ledger, resources)).find((found) => found.run === run.id),
    };
  }

  /** All that a client can see of each current object. */
  async function state(bucket = Bucket, Prefix = "") {
    const { Contents = [] } = await direct.listObjectsV2({ Bucket: bucket, Prefix });
    const entries = Contents.map(async ({ Key }) => {
      const got = await direct.getObject({ Bucket: bucket, Key });
      const bytes = Buffer.from(await got.Body!.transformToByteArray());
      const { TagSet = [] } = await direct.getObjectTagging({ Bucket: bucket, Key });
      const { ContentType, ContentEncoding, ContentLanguage, ContentDisposition, CacheControl, ExpiresString } = got;
      const headers = [ContentType, ContentEncoding, ContentLanguage, ContentDisposition, CacheControl, ExpiresString];
      const tags = Object.fromEntries(TagSet.map((tag) => [tag.Key, tag.Value]));
      const body = bytes.length > 99 ? sha256(bytes) : bytes.toString("latin1");
      return [Key, { body, headers, metadata: got.Metadata, tags, storageClass: got.StorageClass }];
    });
    return Object.fromEntries(await Promise.all(entries));
  }

  let signer;
  return {
    ...(await newRun(sql?.run)),
    Bucket,
    vault,
    direct,
    directRaw: rawClient({
      endpoint: upstream.endpoint,
      accessKeyId: upstream.accessKeyId,
      secretAccessKey: upstream.secretAccessKey,
    }),
    relay: relay!,
    variables,
    ledger,
    store,
    resources,
    newRun,
    state,
    seed: (Key, Body, more = {}) => direct.putObject({ Bucket, Key, Body, ...more }),
    bodies: async () => Object.fromEntries(Object.entries(await state()).map(([key, { body }]) => [key, body])),
    async inVault() {
      const { Versions = [], DeleteMarkers = [] } = await direct.listObjectVersions({ Bucket: vault, Prefix: "v1/" });
      return [...Versions, ...DeleteMarkers].map(({ Key }) => Key!);
    },
    async approve(refusal: string) {
      if (!signer) {
        signer = createKey(join(scratchFolder(), "key"));
        await enrol(ledger, signer, signer.publicKey, "ann");
      }
      await signApproval(ledger, signer, await pendingApproval(ledger, /apr_\w+/.exec(refusal)![0]));
    },
  };
}

export async function uploadInParts(client: S3, at, parts: (string | Buffer)[], more = {}) {
  const { UploadId } = await client.createMultipartUpload({ ...at, ...more });
  const Parts = await Promise.all(
    parts.map(async (Body, index) => {
      const { ETag } = await client.uploadPart({ ...at, UploadId, PartNumber: index + 1, Body });
      return { PartNumber: index + 1, ETag };
    }),
  );
  return { UploadId, complete: () => client.completeMultipartUpload({ ...at, UploadId, MultipartUpload: { Parts } }) };
}
