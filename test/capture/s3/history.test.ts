import { expect, test } from "vitest";
import { bucketName } from "../../support/minio.ts";
import { dateInOneSecond, GUARANTEE, refusalOf, startObjects, uploadInParts } from "../../gateway/object/scene.ts";

const tagged = (Key, Value) => ({ Tagging: { TagSet: [{ Key, Value }] } });

test("a later upload of the same bytes within the same second is a conflict", async () => {
  const s = await startObjects({ faulty: true });
  dateInOneSecond(s);
  for (const [key, write] of Object.entries({ direct: s.seed, run: (await s.newRun()).put })) {
    await s.put(key, "same");
    await write(key, "same");
  }
  const { applied, conflicts } = await s.undo();
  expect([applied, conflicts.map(({ key }) => key)]).toEqual([false, [{ key: "direct" }, { key: "run" }]]);
  expect(await s.bodies()).toEqual({ direct: "same", run: "same" });
});

test("two runs that upload the same bytes are undone one after the other", async () => {
  const s = await startObjects();
  const other = await s.newRun();
  await s.put("k", "same");
  await other.put("k", "same");
  expect(await other.undo()).toMatchObject({ applied: true, conflicts: [] });
  expect(await s.bodies()).toEqual({ k: "same" });
  expect(await s.undo()).toMatchObject({ applied: true, conflicts: [] });
  expect(await s.bodies()).toEqual({});
});

test("tags that bring an object under a lifecycle rule are not recoverable", async () => {
  const s = await startObjects({ env: GUARANTEE });
  const { agent, Bucket } = s;
  const Filter = { And: { Prefix: "logs/", Tags: [{ Key: "tmp", Value: "yes" }] } };
  const Rules = [{ ID: "tmp", Status: "Enabled", Filter, Expiration: { Days: 1 } }];
  await s.direct.putBucketLifecycleConfiguration({ Bucket, LifecycleConfiguration: { Rules } });
  for (const key of ["logs/a", "other"]) await s.seed(key, "old");

  await agent.putObjectTagging({ Bucket, Key: "logs/a", ...tagged("tmp", "no") });
  await agent.putObjectTagging({ Bucket, Key: "other", ...tagged("tmp", "yes") });
  const refusal = await refusalOf(agent.putObjectTagging({ Bucket, Key: "logs/a", ...tagged("tmp", "yes") }));
  expect(refusal).toContain("let a lifecycle rule delete");
  expect((await s.actions()).map(({ band }) => band)).toEqual(["automatic", "automatic", "impossible"]);
});

test("a delete whose undo would replace the null version is not automatic", async () => {
  const s = await startObjects();
  const { agent, direct, Bucket } = s;
  const versioning = (Status) => direct.putBucketVersioning({ Bucket, VersioningConfiguration: { Status } });
  for (const key of ["replaced", "deleted", "while enabled"]) await s.seed(key, "null version");
  await versioning("Enabled");
  const newest = {
    replaced: await s.seed("replaced", "new"),
    deleted: await direct.deleteObject({ Bucket, Key: "deleted" }),
    "no null version": await s.seed("no null version", "new"),
  };
  const { VersionId } = await s.seed("while enabled", "new");
  await agent.deleteObject({ Bucket, Key: "while enabled", VersionId });
  await versioning("Suspended");
  for (const [Key, version] of Object.entries(newest))
    await agent.deleteObject({ Bucket, Key, VersionId: version.VersionId });
  expect((await s.actions()).map(({ band }) => band)).toEqual(["automatic", "manual", "manual", "automatic"]);
});

test("a version that the run tagged and then replaced gets its tags back, unless someone else set them", async () => {
  const s = await startObjects({ versioned: true });
  const { agent, direct, Bucket } = s;
  const versions = [];
  for (const Key of ["ours", "theirs"]) {
    versions.push({ Bucket, Key, VersionId: (await s.seed(Key, "old", { Tagging: "t=old" })).VersionId });
    await agent.putObjectTagging({ Bucket, Key, ...tagged("t", "agent") });
    await s.put(Key, "new");
  }
  await direct.putObjectTagging({ ...versions[1], ...tagged("t", "theirs") });
  expect(await s.undo()).toMatchObject({ applied: true });
  const tags = await Promise.all(versions.map((version) => direct.getObjectTagging(version)));
  expect(tags.map(({ TagSet }) => TagSet![0].Value)).toEqual(["old", "theirs"]);
});

test("someone else's unfinished upload keeps a bucket from an undo and from a proved delete", async () => {
  const s = await startObjects({ env: GUARANTEE });
  const Bucket = bucketName();
  await s.agent.createBucket({ Bucket });
  await uploadInParts(s.direct, { Bucket: s.Bucket, Key: "in another bucket" }, ["part"]);
  await uploadInParts(s.agent, { Bucket, Key: "ours" }, ["part"]);
  const { UploadId } = await uploadInParts(s.direct, { Bucket, Key: "theirs" }, ["part"]);
  expect(await refusalOf(s.agent.deleteBucket({ Bucket }))).toContain("unfinished multipart uploads");
  const conflicts = [{ reason: expect.stringContaining("upload of theirs") }];
  expect(await s.undo()).toMatchObject({ applied: false, conflicts });
  await s.direct.abortMultipartUpload({ Bucket, Key: "theirs", UploadId });
  expect(await s.undo()).toMatchObject({ applied: true, conflicts: [] });
});

test("an undo shows the setting that it removes", async () => {
  const s = await startObjects();
  await s.agent.putBucketTagging({ Bucket: s.Bucket, ...tagged("a", "b") });
  const [{ from, to }] = (await s.undo()).sample;
  expect([from!.tagging, to!.tagging]).toEqual([expect.stringMatching(/^<TagSet>.*<\/TagSet>$/), null]);
});

test("a folder's marker cannot be reached by MinIO's own name for it", async () => {
  const s = await startObjects();
  const { agent, Bucket } = s;
  await s.seed("keep/", Buffer.alloc(0));
  const Key = "keep__XLDIR__";
  await expect(agent.deleteObject({ Bucket, Key })).rejects.toThrow("another key");
  await expect(agent.deleteObjects({ Bucket, Delete: { Objects: [{ Key }] } })).rejects.toThrow("another key");
  expect(await s.bodies()).toEqual({ "keep/": "" });
});

test("a listing of uploads shows none of the vault's", async () => {
  const s = await startObjects();
  const image = s.store.access.vault.newImage("act_1");
  await s.direct.createMultipartUpload({ Bucket: s.vault, Key: image.key });
  await s.agent.createMultipartUpload({ Bucket: s.Bucket, Key: "v1/actions/ours" });
  const keys = async (client, more = {}) =>
    (await client.listMultipartUploads({ Bucket: s.Bucket, ...more })).Uploads.map(({ Key }) =>
      decodeURIComponent(Key),
    );
  expect(await keys(s.direct)).toContain(image.key);
  for (const more of [{}, { EncodingType: "url" }]) {
    const shown = await keys(s.agent, more);
    expect(shown).toContain("v1/actions/ours");
    expect(shown).not.toContain(image.key);
  }
});
