import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { onStatus } from "../../../capture/s3/faults.ts";
import { bucketName } from "../../support/minio.ts";
import { GUARANTEE, startObjects, uploadInParts } from "../../gateway/object/scene.ts";

const DRESSED = {
  ContentType: "text/csv",
  ContentEncoding: "gzip",
  ContentLanguage: "de",
  ContentDisposition: 'attachment; filename="a b.csv"',
  CacheControl: "max-age=60",
  Expires: new Date("2031-01-01"),
  Metadata: { owner: "finance" },
  Tagging: "keep=yes&path=a%2Fb%20c%2Bd",
  StorageClass: "REDUCED_REDUNDANCY",
};
const KEYS = ["plain", "a b+c=é#?.txt", "literal%2Fslash", "deep/x!(1)&<.bin", "folder/"];
const enable = (Bucket, Status = "Enabled") => ({ Bucket, VersioningConfiguration: { Status } }) as never;
const tagged = (Value) => ({ Tagging: { TagSet: [{ Key: "t", Value }] } });

test.each([false, true])("every kind of write is proved, undone and redone (versioned: %s)", async (versioned) => {
  const s = await startObjects({ versioned, env: GUARANTEE, probesAnew: true });
  const { agent, Bucket } = s;
  for (const key of KEYS)
    await s.seed(key, key.endsWith("/") ? Buffer.alloc(0) : gzipSync(key), key.endsWith("/") ? {} : DRESSED);
  const before = await s.state();

  await s.put("new", "new");
  await agent.putObjectTagging({ Bucket, Key: KEYS[0], ...tagged("changed") });
  await agent.putObjectAcl({ Bucket, Key: KEYS[0], ACL: "private" });
  await agent.copyObject({ Bucket, Key: KEYS[2], CopySource: encodeURIComponent(`${Bucket}/${KEYS[1]}`) });
  await (await uploadInParts(agent, { Bucket, Key: KEYS[1] }, ["in parts"])).complete();
  const Objects = [KEYS[3], KEYS[3], KEYS[4], "never there"].map((Key) => ({ Key }));
  await agent.deleteObjects({ Bucket, Delete: { Objects, Quiet: true } });
  const [after, actions] = [await s.state(), await s.actions()];
  expect(actions.map(({ status, score, proof }) => [status, score, proof?.drilled])).toEqual([
    ["committed", 95, false],
    ["committed", 100, true],
    ["committed", 95, false],
    ...Array(3).fill(["committed", 100, true]),
  ]);
  expect(actions.at(-1)!.effects.map(({ rows }) => rows)).toEqual([1, 1, 0]);
  await s.store.access.vault.tidy();
  // A versioned bucket keeps its own images, but MinIO has no versions of a folder's marker.
  expect((await s.inVault()).filter((key) => !key.endsWith("record.json"))).toHaveLength(versioned ? 1 : 4);

  for (let round = 0; round < 2; round++) {
    expect(await s.undo()).toMatchObject({ applied: true, conflicts: [] });
    expect(await s.state()).toEqual(before);
    expect(await s.redo()).toMatchObject({ applied: true, conflicts: [] });
    expect(await s.state()).toEqual(after);
  }
});

test.each([false, true])("any run is undone, whole or from its end, and redone (versioned: %s)", async (versioned) => {
  const s = await startObjects({ versioned });
  const key = fc.constantFrom("a", "b", "c");
  const step = fc.tuple(
    fc.constantFrom("put", "put", "copy", "delete", "batch", "tag", "untag", "newest", "oldest"),
    key,
    key,
    fc.nat(2),
  );
  let round = 0;
  const property = fc.asyncProperty(fc.array(step, { minLength: 3, maxLength: 8 }), async (steps) => {
    const { agent, undo, redo, actions } = await s.newRun();
    const [Bucket, prefix] = [s.Bucket, `${round++}-`];
    for (const name of ["a", "b"]) await s.seed(prefix + name, name, { Tagging: `seed=${name}` });
    const state = () => s.state(Bucket, prefix);
    const states = [await state()];
    for (const [kind, one, other, n] of steps) {
      const at = { Bucket, Key: prefix + one };
      const dropVersion = async (index) => {
        const { Versions = [], DeleteMarkers = [] } = await s.direct.listObjectVersions({ Bucket, Prefix: at.Key });
        const all = [...Versions, ...DeleteMarkers].toSorted((a, b) => +b.LastModified! - +a.LastModified!);
        return agent.deleteObject({ ...at, VersionId: all.at(index)?.VersionId });
      };
      await {
        put: () => agent.putObject({ ...at, Body: `body ${n}`, Metadata: { by: other } }),
        copy: () =>
          agent.copyObject({ ...at, CopySource: `${Bucket}/${prefix}${other}`, MetadataDirective: "REPLACE" }),
        delete: () => agent.deleteObject(at),
        batch: () => agent.deleteObjects({ Bucket, Delete: { Objects: [at, { Key: prefix + other }] } }),
        tag: () => agent.putObjectTagging({ ...at, ...tagged(String(n)) }),
        untag: () => agent.deleteObjectTagging(at),
        newest: () => dropVersion(0),
        oldest: () => dropVersion(-1),
      }
        [kind]()
        .catch(onStatus([404, 405], undefined));
      states.push(await state());
    }
    const expectAt = async (result, index) => expect([result.conflicts, await state()]).toEqual([[], states.at(index)]);
    await expectAt(await undo(), 0);
    await expectAt(await redo(), -1);
    for (const [index, { id }] of [...(await actions()).entries()].toReversed())
      await expectAt(await undo({ id }), index);
    await expectAt(await redo(), -1);
  });
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 6),
    numRuns: Number(process.env.RUNS ?? 3),
    endOnFailure: true,
  });
});

test("a large object goes to the vault and comes back in parts", async () => {
  const s = await startObjects({ env: GUARANTEE, faulty: true, limits: { largestCopy: 5 * 2 ** 20 } });
  await s.seed("big", randomBytes(6 * 2 ** 20), DRESSED);
  const before = await s.state();
  await s.agent.deleteObject({ Bucket: s.Bucket, Key: "big" });
  expect(s.relay.seen.filter((line) => /^PUT .*\/actions\/.*partNumber=/.test(line))).toHaveLength(2);
  await s.undo();
  expect(await s.state()).toEqual(before);
});

test.each([false, true])("headers that the SDK cannot send come back too (versioned: %s)", async (versioned) => {
  const s = await startObjects({ versioned, env: GUARANTEE });
  const headers = await s.directRaw.sign("PUT", `/${s.Bucket}/odd`);
  await s.directRaw.send("PUT", `/${s.Bucket}/odd`, { ...headers, "content-language": "fran\xc3\xa7ais" }, "odd");
  const before = await s.state();
  expect(before.odd.headers).toContain("fran\xc3\xa7ais");
  await s.put("odd", "plain", { Tagging: "c=d" });
  expect(await s.undo()).toMatchObject({ applied: true });
  expect(await s.state()).toEqual(before);
});

test("a version that is an earlier action's image is saved before the run deletes it", async () => {
  const s = await startObjects({ versioned: true });
  const { VersionId } = await s.seed("k", "original", DRESSED);
  const before = await s.state();
  await s.put("k", "agent's");
  await s.agent.deleteObject({ Bucket: s.Bucket, Key: "k", VersionId });
  const [, purge] = await s.actions();
  expect(purge).toMatchObject({ band: "manual", verdict: "warn" });
  expect(await s.undo()).toMatchObject({ applied: true, irreversible: [{ action: purge!.id }] });
  expect(await s.state()).toEqual(before);
});

test("while versioning is suspended, the null version is saved even where later ones hide it", async () => {
  const s = await startObjects();
  await s.seed("k", "null version");
  await s.direct.putBucketVersioning(enable(s.Bucket));
  await s.put("k", "second");
  await s.direct.putBucketVersioning(enable(s.Bucket, "Suspended"));
  await s.put("k", "third");
  expect((await s.actions()).map(({ band }) => band)).toEqual(["automatic", "manual"]);
  await s.undo();
  expect(await s.bodies()).toEqual({ k: "null version" });
});

test("a version that would expire before the retention ends is copied to the vault", async () => {
  const s = await startObjects({ versioned: true });
  const Rules = [
    { ID: "r", Status: "Enabled", Filter: { Prefix: "brief/" }, NoncurrentVersionExpiration: { NoncurrentDays: 1 } },
  ];
  await s.direct.putBucketLifecycleConfiguration({ Bucket: s.Bucket, LifecycleConfiguration: { Rules } as never });
  for (const Key of ["brief/k", "lasting/k"]) {
    const { VersionId } = await s.seed(Key, "old");
    await s.put(Key, "new");
    await s.direct.deleteObject({ Bucket: s.Bucket, Key, VersionId });
  }
  expect(await s.health()).toMatchObject({ state: "lost", retired: false });
  expect(await s.undo({ onConflict: "skip" })).toMatchObject({
    conflicts: [{ kind: "record-lost", key: { key: "lasting/k" } }],
  });
  expect(await s.bodies()).toEqual({ "brief/k": "old", "lasting/k": "new" });
});

test("the tags of an earlier version are put back on that version", async () => {
  const s = await startObjects({ versioned: true, env: GUARANTEE });
  const at = { Bucket: s.Bucket, Key: "k", VersionId: (await s.seed("k", "first", { Tagging: "t=old" })).VersionId };
  await s.seed("k", "second");
  await s.agent.deleteObjectTagging(at);
  await s.undo();
  expect((await s.direct.getObjectTagging(at)).TagSet).toEqual([{ Key: "t", Value: "old" }]);
});

test("a bucket that the run created goes with its history, unless it holds someone else's object", async () => {
  const s = await startObjects();
  const Bucket = bucketName();
  await s.agent.createBucket({ Bucket });
  await s.agent.putBucketVersioning(enable(Bucket));
  for (const [Key, Body] of [
    ["k", "1"],
    ["k", "2"],
    ["gone", "3"],
  ])
    await s.agent.putObject({ Bucket, Key, Body });
  await s.agent.deleteObject({ Bucket, Key: "gone" });
  const { VersionId } = await s.direct.putObject({ Bucket, Key: "theirs", Body: "x" });
  expect(await s.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "child-gained" }] });
  await s.direct.deleteObject({ Bucket, Key: "theirs" });
  expect(await s.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "child-gained" }] });
  await s.direct.deleteObject({ Bucket, Key: "theirs", VersionId });

  for (let round = 0; round < 2; round++) {
    expect(await s.undo()).toMatchObject({ applied: true });
    await expect(s.direct.headBucket({ Bucket })).rejects.toMatchObject({ name: "NotFound" });
    expect(await s.redo()).toMatchObject({ applied: true });
    expect(await s.state(Bucket)).toMatchObject({ k: { body: "2" } });
  }
  expect((await s.direct.getBucketVersioning({ Bucket })).Status).toBe("Enabled");
});

test("a bucket's settings are put back, and so is a bucket that was emptied and deleted", async () => {
  const s = await startObjects({ env: GUARANTEE });
  const { Bucket, agent, direct } = s;
  const Statement = [
    { Effect: "Allow", Principal: "*", Action: ["s3:GetObject", "s3:PutObject"], Resource: `arn:aws:s3:::${Bucket}/*` },
  ];
  const Rules = [{ ID: "r", Status: "Enabled", Filter: { Prefix: "tmp/" }, Expiration: { Days: 30 } }];
  await direct.putBucketPolicy({ Bucket, Policy: JSON.stringify({ Version: "2012-10-17", Statement }) });
  await direct.putBucketLifecycleConfiguration({ Bucket, LifecycleConfiguration: { Rules } as never });
  await direct.putBucketTagging({ Bucket, ...tagged("old") });
  await s.seed("k", "old");
  const settings = async () => [
    (await direct.getBucketTagging({ Bucket })).TagSet,
    (await direct.getBucketLifecycleConfiguration({ Bucket })).Rules,
    JSON.parse((await direct.getBucketPolicy({ Bucket })).Policy!).Statement[0].Action.toSorted(),
    await s.state(),
  ];
  const before = await settings();

  await agent.putBucketTagging({ Bucket, ...tagged("new") });
  await agent.deleteBucketLifecycle({ Bucket });
  await agent.deleteBucketPolicy({ Bucket });
  expect(await s.undo()).toMatchObject({ applied: true });
  expect(await settings()).toEqual(before);

  await agent.deleteObject({ Bucket, Key: "k" });
  await agent.deleteBucket({ Bucket });
  expect(await s.undo()).toMatchObject({ applied: true });
  expect(await settings()).toEqual(before);
  expect((await direct.listBuckets({})).Buckets!.filter(({ Name }) => Name!.includes("rehearsal"))).toEqual([]);
});

test("undo suspends the versioning that the run turned on, and says that it stays", async () => {
  const s = await startObjects();
  await s.seed("k", "old");
  await s.agent.putBucketVersioning(enable(s.Bucket));
  await s.put("k", "new");
  const { irreversible } = await s.undo();
  expect(irreversible[0]!.reasons[0]).toMatch(/cannot be turned off again/);
  expect([(await s.direct.getBucketVersioning({ Bucket: s.Bucket })).Status, await s.bodies()]).toEqual([
    "Suspended",
    { k: "old" },
  ]);
});

test("writes to one key that are sent side by side are captured in turn", async () => {
  const s = await startObjects();
  await s.seed("k", "old");
  await Promise.all([1, 2, 3, 4, 5].map((n) => s.put("k", Buffer.alloc(n * 40_000, n))));
  expect(await s.undo()).toMatchObject({ applied: true, actions: 5 });
  expect(await s.bodies()).toEqual({ k: "old" });
});
