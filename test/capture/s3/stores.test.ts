// Each relay here imitates what another store is documented to do.
import { expect, onTestFinished, test, vi } from "vitest";
import { loadSettings } from "../../../base/settings.ts";
import { openObjectStore } from "../../../capture/s3/store.ts";
import { createLogger } from "../../../base/log.ts";
import { alertOnWorsening } from "../../../recovery/alerts.ts";
import { GUARANTEE, refusalOf, startObjects } from "../../gateway/object/scene.ts";

const SSE = "x-amz-server-side-encryption";
const CORS = "<CORSConfiguration><CORSRule><AllowedMethod>GET</AllowedMethod></CORSRule></CORSConfiguration>";
const startBehindRelay = (more = {}) => startObjects({ env: GUARANTEE, faulty: true, ...more });
const pathOf = (line) => /^\w+ \/([^?]*)/.exec(line)![1]!;

/** Bucket settings that MinIO lacks. A write shows only after `lag.reads` more reads. */
function keepSettings({ relay }, names: string) {
  const [shown, written, lag] = [new Map(), new Map(), { reads: 0 }];
  let staleReads = 0;
  function act({ line, body, say, answer }) {
    const name = line.replace(/^\w+ \/([^/?]+)\/?\?([\w-]+).*/, "$1 $2");
    if (!line.startsWith("GET")) {
      written.set(name, String(body));
      staleReads = name.startsWith("belay-rehearsal") ? 0 : lag.reads;
      return say("");
    }
    if (written.has(name) && staleReads-- <= 0) shown.set(name, written.get(name));
    return shown.get(name) ? say(shown.get(name)) : answer(404, "NoSuchConfiguration");
  }
  relay.on(new RegExp(`^\\w+ /[^/?]+/?\\?(${names})=`), act, Infinity);
  return { shown, written, lag, catchUp: () => void (staleReads = lag.reads = 0) };
}

test("of Belay's own trials, none succeeds in the application's bucket, so none can send an event", async () => {
  const s = await startBehindRelay({ versioned: true });
  const { agent, Bucket, relay } = s;
  await s.seed("old", "x");
  await s.put("new", "x");
  await s.put("old", "y", { Tagging: "t=1" });
  await agent.putObjectAcl({ Bucket, Key: "old", ACL: "private" });
  await agent.putBucketTagging({ Bucket, Tagging: { TagSet: [{ Key: "t", Value: "1" }] } });
  const QueueConfigurations = [{ QueueArn: "arn:minio:sqs::app:webhook", Events: ["s3:ObjectCreated:*" as const] }];
  await refusalOf(
    agent.putBucketNotificationConfiguration({ Bucket, NotificationConfiguration: { QueueConfigurations } }),
  );

  const writes = relay.seen.filter((line) => new RegExp(`^(PUT|POST|DELETE) /${Bucket}`).test(line));
  const [probes, others] = [true, false].map((is) => writes.filter((line) => line.includes("belay-probe") === is));
  expect(others).toHaveLength(4);
  expect(probes.map((line) => /\?(\w+)/.exec(line)![1])).toEqual(["versionId", "uploads", "uploadId"]);
  const probe = probes[0]!.slice("DELETE ".length);
  // MinIO looks at the rights first, and only then refuses the version.
  expect((await fetch(relay.endpoint + probe, { method: "DELETE" })).status).toBe(403);
  await expect(s.direct.deleteObject({ Bucket, Key: "k", VersionId: "no-such-version" })).rejects.toThrow("version");
  expect((await s.actions())[2]).toMatchObject({ band: "automatic", proof: { recordedOnly: true } });
});

test("a store that would carry out any trial of a delete gets none", async () => {
  const s = await startBehindRelay();
  s.relay.on(/^DELETE .*no-such-version/, ({ say }) => say(""), Infinity);
  await s.put("new", "x");
  expect(s.relay.seen.filter((line) => line.includes("belay-probe"))).toEqual([]);
  expect((await s.actions())[0]!.proof!.evidence.executor).toContain("no delete was tried");
});

test.each([
  ["in a moment", 2, 5000, false],
  ["only after the agent had its answer", Infinity, 100, true],
  ["not even by the time of the undo", Infinity, 100, false],
])("a bucket's setting that shows %s is still undone", async (_, reads, settlingMs, catchesUp) => {
  const s = await startBehindRelay({ limits: { settlingMs } });
  const { shown, written, lag, catchUp } = keepSettings(s, "cors");
  shown.set(`${s.Bucket} cors`, CORS);
  lag.reads = reads;
  await s.agent.deleteBucketCors({ Bucket: s.Bucket });
  expect(written.get(`${s.Bucket} cors`)).toBe("");
  if (catchesUp) catchUp();
  expect(await s.undo()).toMatchObject({ applied: true, conflicts: [] });
  expect(written.get(`${s.Bucket} cors`)).toBe(CORS);
});

test("a deleted bucket comes back with its abac and its default storage class, and an event hold is held", async () => {
  const s = await startBehindRelay();
  const { agent, Bucket } = s;
  const { shown, written } = keepSettings(s, "abac|default-storage-class");
  const hold = { ObjectLockEventHold: "ON", ObjectLockEventHoldDurationYears: 7 };
  expect(await refusalOf(s.put("k", "x", hold))).toContain("object lock");

  const settings = {
    [`${Bucket} abac`]: "<AbacStatus><Status>Enabled</Status></AbacStatus>",
    [`${Bucket} default-storage-class`]:
      "<DefaultStorageClassConfiguration><DefaultStorageClass>INTELLIGENT_TIERING</DefaultStorageClass></DefaultStorageClassConfiguration>",
  };
  for (const [name, text] of Object.entries(settings)) shown.set(name, text);
  await agent.deleteBucket({ Bucket });
  shown.clear();
  expect(await s.undo()).toMatchObject({ applied: true });
  expect(Object.fromEntries(written)).toMatchObject(settings);
});

test("a store without tags keeps images, and doctor finds one that cannot copy", async () => {
  const s = await startBehindRelay({ probesAnew: true });
  let copies = true;
  const isRefused = (headers) => "x-amz-tagging-directive" in headers || (!copies && "x-amz-copy-source" in headers);
  s.relay.on(
    /./,
    ({ line, headers, answer, pass }) =>
      isRefused(headers) || line.includes("?tagging")
        ? answer(501, "NotImplemented")
        : pass({ added: { server: "cloudflare" } }),
    Infinity,
  );
  await s.store.access.vault.checkFormat();
  await s.seed("k", "old");
  expect((await s.store.diagnose())[0]).toMatchObject({ check: "vault", ok: true });
  expect(await s.inVault()).toEqual([]);
  await s.agent.deleteObject({ Bucket: s.Bucket, Key: "k" });
  await s.undo();
  expect(await s.bodies()).toEqual({ k: "old" });

  copies = false;
  expect(await s.store.diagnose()).toMatchObject([{ ok: false, message: expect.stringContaining("501") }]);
  expect(await refusalOf(s.put("k", "new"))).toContain("could not be saved");
});

test.each([
  ["Bucket Keys on both buckets", { bucketKeys: true }],
  ["a vault in another region", { regional: true }],
  ["policies that demand the encryption header", { demands: true }],
  ["all of these", { bucketKeys: true, regional: true, demands: true }],
])("an object under KMS is saved and comes back under its key, with %s", async (_, store) => {
  const s = await startBehindRelay({ probesAnew: true });
  const keyOf = (bucket) => `arn:aws:kms:${bucket === s.vault ? "us-east-1" : "eu-west-1"}:1:key/k`;
  const original = { [SSE]: "aws:kms", [`${SSE}-aws-kms-key-id`]: keyOf(s.Bucket) };
  const encryptions = new Map([[`${s.Bucket}/k`, original]]);
  function act({ line, headers, answer, say, pass }) {
    const [path, left] = [pathOf(line), new RegExp(`^${SSE}`)];
    const own = keyOf(path.split("/")[0]);
    if (/^GET .*\?encryption/.test(line))
      return say(`<C><SSEAlgorithm>aws:kms</SSEAlgorithm><KMSMasterKeyID>${own}</KMSMasterKeyID></C>`);
    if (/^PUT .*x-id=(Put|Copy)Object|^POST .*\?uploads/.test(line)) {
      const key = headers[`${SSE}-aws-kms-key-id`] ?? own;
      if (store.demands && !headers[SSE]) return answer(403, "AccessDenied");
      if (store.regional && key !== own) return answer(400, "KMS.NotFoundException");
      const bucketKey = headers[`${SSE}-bucket-key-enabled`] ?? String(!!store.bucketKeys);
      const more = bucketKey === "true" && { [`${SSE}-bucket-key-enabled`]: "true" };
      encryptions.set(path, { [SSE]: "aws:kms", [`${SSE}-aws-kms-key-id`]: key, ...more });
    }
    return pass({ left, added: encryptions.get(path) });
  }
  s.relay.on(/./, act, Infinity);
  await s.seed("k", "old");
  await s.agent.deleteObject({ Bucket: s.Bucket, Key: "k" });
  encryptions.delete(`${s.Bucket}/k`);
  expect(await s.undo()).toMatchObject({ applied: true, conflicts: [] });
  expect([await s.bodies(), encryptions.get(`${s.Bucket}/k`)]).toEqual([{ k: "old" }, original]);
});

test("an undo that wrote something wrong does not say that it changed nothing", async () => {
  const s = await startObjects({ faulty: true });
  await s.seed("k", "old");
  await s.agent.deleteObject({ Bucket: s.Bucket, Key: "k" });
  s.relay.on(/^GET .*\.until-.*GetObject$/, ({ say }) => say("odd"), Infinity);
  expect(await s.undo()).toMatchObject({ blocked: true, partial: true });
});

test("no image goes to a vault of another account", async () => {
  const s = await startObjects({ faulty: true });
  const { endpoint, accessKeyId, secretAccessKey } = loadSettings({ env: s.variables }).s3!;
  s.relay.on(/^GET \/\?x-id=ListBuckets/, ({ say }) => say("<ListAllMyBucketsResult/>"), 2);
  await expect(s.store.prepare()).rejects.toThrow("another account");
  expect(await s.store.diagnose()).toContainEqual(expect.objectContaining({ check: "vault owner", ok: false }));

  const owners = new Set();
  const note = ({ headers, pass }) => (owners.add(headers["x-amz-expected-bucket-owner"]), pass());
  s.relay.on(new RegExp(`^\\w+ /${s.vault}`), note, Infinity);
  onTestFinished(() => void vi.unstubAllEnvs());
  const env = {
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
    AWS_ACCOUNT_ID: "111122223333",
  };
  for (const [name, value] of Object.entries({ ...env, AWS_PROFILE: undefined })) vi.stubEnv(name, value);
  const store = openObjectStore({ s3: { endpoint, vault: s.vault }, retentionMs: 1 });
  await store.prepare();
  await store.diagnose().finally(() => store.close());
  expect([...owners]).toEqual(["111122223333"]);
});

test.each([
  ["the vault", false, { Expiration: { Days: 1 } }],
  ["a versioned bucket", true, { NoncurrentVersionExpiration: { NoncurrentDays: 1 } }],
])("a later lifecycle rule of %s lowers the run at once, and a lost image alerts", async (_, versioned, step) => {
  const s = await startObjects({ versioned });
  const { VersionId } = await s.seed("k", "old");
  await s.put("k", "new");
  const alerts: string[] = [];
  async function ceiling() {
    const onAlert = ({ state }) => alerts.push(state);
    await alertOnWorsening([(await s.health())!], {
      ledger: s.ledger,
      log: createLogger("silent"),
      settings: { httpPort: 0 },
      onAlert,
    });
    return (await s.ledger.runSummary(s.run))!.ceiling.band;
  }
  expect(await ceiling()).toBe("automatic");
  const [Bucket, Rules] = [versioned ? s.Bucket : s.vault, [{ ID: "r", Status: "Enabled", Filter: {}, ...step }]];
  await s.direct.putBucketLifecycleConfiguration({ Bucket, LifecycleConfiguration: { Rules } as never });
  expect([await ceiling(), (await s.health())!.reason]).toEqual(["assisted", expect.stringContaining(Bucket)]);

  const Key = versioned ? "k" : (await s.inVault()).find((key) => !key.endsWith(".json"));
  await s.direct.deleteObject({ Bucket, Key, VersionId });
  expect([await ceiling(), alerts]).toEqual(["impossible", ["degraded", "lost"]]);
  expect(await s.actions()).toMatchObject([{ band: "impossible", reasons: [expect.stringContaining("missing")] }]);
  expect(await s.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "record-lost" }] });
});
