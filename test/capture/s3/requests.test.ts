import { GetObjectAclCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test, vi } from "vitest";
import { loadSettings } from "../../../base/settings.ts";
import { entryOf, rollCall } from "../../../capture/s3/roll-call.ts";
import { identityOf, targetOf } from "../../../capture/s3/state.ts";
import { openObjectStore } from "../../../capture/s3/store.ts";
import { dateInOneSecond, GUARANTEE, refusalOf, startObjects, uploadInParts } from "../../gateway/object/scene.ts";

/** The upload of a drill: to a scratch key, or of the image itself. */
const DRILL = /^PUT .*(\/scratch\/act_|\.until-).*PutObject$/;

const named = (count: number, prefix = "k") => Array.from({ length: count }, (_, at) => `${prefix}${at}`);

async function startCounting(more = {}) {
  const s = await startObjects({ env: GUARANTEE, faulty: true, ...more });
  return {
    ...s,
    stock: (keys: string[]) => Promise.all(keys.map((key) => s.seed(key, key))),
    remove: (keys: string[]) =>
      s.agent.deleteObjects({ Bucket: s.Bucket, Delete: { Objects: keys.map((Key) => ({ Key })) } }),
    scratch: async () => (await s.inVault()).filter((key) => key.includes("scratch")),
    async requestsOf(work: () => Promise<unknown>) {
      s.relay.seen.length = 0;
      await work();
      return [...s.relay.seen];
    },
  };
}

test.each([
  [false, 7, 8, 4],
  [true, 10, 10, 4],
])(
  "versioning %s: an overwrite takes %i requests, another %i, a deleted key %i",
  async (versioned, one, again, perKey) => {
    const s = await startCounting({ versioned });
    const keys = named(20);
    await s.stock(keys);
    await s.seed("k7", "tagged", { Tagging: "keep=a%20b%2Bc%3D&also=x+y&bare=" });
    const before = await s.state();
    // The first write also probes the store.
    await s.put("k0", "first");
    for (const [key, count] of Object.entries({ k7: one, k0: again })) {
      await s.store.access.vault.tidy();
      const lines = await s.requestsOf(() => s.put(key, "second"));
      expect(lines, lines.join("\n")).toHaveLength(count);
    }
    await s.put("k7", "third", { Tagging: "keep=yes" });

    await s.store.access.describes();
    await s.store.access.vault.tidy();
    const requests = await s.requestsOf(() => s.remove(keys));
    expect(requests.filter((line) => line.includes("k7?tagging"))).toEqual([]);
    expect(requests.length).toBeLessThanOrEqual(keys.length * perKey + 12);
    expect(requests.filter((line) => DRILL.test(line))).toHaveLength(keys.length);
    const tidying = await s.requestsOf(() => s.store.access.vault.tidy());
    expect(tidying.map((line) => /^POST .*delete/.test(line))).toEqual(versioned ? [true] : []);
    expect(await s.scratch()).toEqual([]);
    await s.undo();
    expect(await s.state()).toEqual(before);
  },
);

test("bytes are read where no ETag vouches for them, and tags where silence proves nothing", async () => {
  const s = await startCounting();
  const readsAgain = async (key) =>
    (await s.requestsOf(() => s.put(key, "new"))).filter((line) => line.includes(`/${key}?x-id=GetObject`)).length > 1;
  await (await uploadInParts(s.direct, { Bucket: s.Bucket, Key: "parts" }, ["part"])).complete();
  await s.stock(["plain", "kms", "hidden"]);
  const added = { "x-amz-server-side-encryption": "aws:kms" };
  s.relay.on(/^GET .*\.until-/, ({ pass }) => pass({ added }));
  expect([await readsAgain("kms"), await readsAgain("parts"), await readsAgain("plain")]).toEqual([true, true, false]);

  s.relay.on(/^GET .*\/hidden\?x-id=GetObject$/, ({ pass }) => pass({ added: { server: "AmazonS3" } }));
  s.relay.on(/^GET .*\/hidden\?tagging/, ({ answer }) => answer(403, "AccessDenied"));
  expect(await refusalOf(s.put("hidden", "new"))).toContain("may not read the tags");
});

test("an image that the drill makes has to come back whole, and so does the original", async () => {
  const s = await startCounting();
  await s.seed("k", "old", { Tagging: "keep=yes", CacheControl: "no-store" });
  const [readBack, firstLook] = [/^GET .*\.until-/, new RegExp(`^GET /${s.Bucket}/k\\?x-id=GetObject$`)];
  const faults = [
    [DRILL, ({ pass }) => pass({ left: /^x-amz-tagging/ }), "differs in its tags"],
    [DRILL, ({ pass }) => pass({ left: /^cache-control/ }), "differs in its headers"],
    [DRILL, ({ answer }) => answer(403, "AccessDenied"), "rehearsal of its undo failed"],
    [readBack, ({ answer }) => answer(403, "AccessDenied"), "rehearsal of its undo failed"],
    [readBack, ({ pass }) => pass({ text: "odd" }), "differs in its bytes"],
    [firstLook, ({ pass }) => pass({ text: "odd" }), "differs in its bytes"],
  ] as const;
  let refusal = "";
  for (const [request, fault, reason] of faults) {
    s.relay.on(request, fault);
    expect((refusal = await refusalOf(s.put("k", "new")))).toContain(reason);
  }
  expect(await s.inVault()).toEqual([]);

  // A write that is signed for gets a copy in place of the image that failed.
  const before = await s.state();
  await s.approve(refusal);
  s.relay.on(firstLook, ({ pass }) => pass({ text: "odd" }));
  await s.put("k", "new");
  await s.undo();
  expect(await s.state()).toEqual(before);
});

test("an object that is too large to hold, or of unknown length, is drilled all the same", async () => {
  const s = await startCounting();
  await s.seed("large", Buffer.alloc(2 ** 23 + 1));
  const lines = await s.requestsOf(() => s.put("large", "new"));
  expect(lines).toContainEqual(expect.stringMatching(/^POST .*\/scratch\/act_.*uploadId/));

  await s.seed("chunked", "old");
  const inChunks = ({ say }) => say("old");
  s.relay.on(new RegExp(`^GET /${s.Bucket}/chunked\\?x-id=GetObject$`), inChunks);
  s.relay.on(/^GET .*\.until-/, ({ say }) => say("odd"), 2);
  expect(await refusalOf(s.put("chunked", "new"))).toContain("differs in its bytes");
  expect(await s.actions()).toMatchObject([{ proof: { drilled: true }, status: "committed" }, { status: "held" }]);
});

test("an upload is its own trial of undo's rights, unless a policy could tell the two apart", async () => {
  const s = await startCounting();
  await s.stock(["a/k", "b/k"]);
  s.relay.on(/^POST .*belay-probe/, ({ answer }) => answer(403, "AccessDenied"), Infinity);
  await s.put("a/k", "new", { Metadata: { by: "agent" } });
  for (const more of [{ ACL: "bucket-owner-full-control" }, { Tagging: "a=b" }, { IfNoneMatch: "*" }])
    expect(await refusalOf(s.put("b/k", "new", more))).toContain("undo could not put");
});

test("an instant is read where an earlier change needs it, and a lost write is settled without one", async () => {
  const s = await startCounting({ limits: { landingMs: 0 } });
  await s.stock(["k", "lost"]);
  dateInOneSecond(s);
  s.relay.on(new RegExp(`^PUT /${s.Bucket}/lost`), ({ drop }) => drop());
  await expect(s.put("lost", "new")).rejects.toMatchObject({ $fault: "server" });
  expect(await s.actions()).toMatchObject([{ status: "failed" }]);

  await s.put("k", "first");
  await s.put("k", "second");
  expect(await s.health()).toMatchObject({ state: "stable" });
  await s.seed("k", "second");
  await s.put("k", "third");
  expect((await s.undo()).conflicts).toMatchObject([{ reason: expect.stringContaining("between two of the run's") }]);
});

test("a store that hands a copy the ETag of its source is not taken at its word", async () => {
  const s = await startCounting({ versioned: true, probesAnew: true });
  const inherited = `<CopyObjectResult><ETag>"${"0".repeat(32)}-1"</ETag></CopyObjectResult>`;
  s.relay.on(/^PUT .*object-copy/, ({ say }) => say(inherited));
  s.relay.on(/^GET .*\/scratch\/.*GetObject$/, ({ say }) => say("odd"));
  await s.seed("k", "old");
  expect(await refusalOf(s.put("k", "new"))).toContain("differs in its bytes");
});

test.each(["MinIO", "AmazonS3"])("a batch on %s sees any write that overtakes it", async (server) => {
  const s = await startCounting();
  const keys = named(8);
  await s.stock(keys);
  const at = { Bucket: s.Bucket, Key: "k3" };
  const writes = [
    () => s.seed("k3", "k3"),
    () => s.direct.putObjectTagging({ ...at, Tagging: { TagSet: [{ Key: "by", Value: "ann" }] } }),
    () => s.direct.copyObject({ ...at, CopySource: `${s.Bucket}/k3`, MetadataDirective: "REPLACE", CacheControl: "x" }),
  ].slice(server === "MinIO" ? 0 : 1);
  let drills = 0;
  async function overtakeTheLast({ pass }) {
    if (++drills % keys.length === 0) await writes.shift()!();
    await pass({ added: { server } });
  }
  s.relay.on(DRILL, overtakeTheLast, Infinity);
  s.relay.on(/./, ({ pass }) => pass({ added: { server } }), Infinity);
  await s.store.access.vault.checkFormat();
  while (writes.length > 0) await expect(s.remove(keys)).rejects.toThrow("k3 changed while it was on its way");
  expect(s.relay.seen.some((line) => line.includes("metadata=true"))).toBe(server === "MinIO");
  expect(await s.inVault()).toEqual([]);
});

test("a store that lists metadata but no tags is asked for each key before a batch is sent", async () => {
  const s = await startCounting();
  const keys = named(8);
  await s.stock(keys);
  const untagged = "<Contents><Key>probe</Key><UserMetadata/></Contents>";
  s.relay.on(/metadata=true/, ({ say }) => say(`<ListBucketResult>${untagged}</ListBucketResult>`));
  const requests = await s.requestsOf(() => s.remove(keys));
  expect(requests.filter((line) => line.includes("metadata=true"))).toEqual([expect.stringContaining("scratch")]);
  expect(requests.filter((line) => line.startsWith(`HEAD /${s.Bucket}/k3`))).toHaveLength(2);
});

test("a batch notices a key that the store only says it deleted, and needs no batch delete in the vault", async () => {
  const s = await startCounting({ versioned: true });
  const keys = named(10);
  await s.stock(keys);
  s.relay.on(new RegExp(`^POST /${s.vault}/?\\?delete`), ({ answer }) => answer(501, "NotImplemented"), Infinity);
  const before = await s.state();
  const Objects = keys.slice(1).map((Key) => ({ Key }));
  s.relay.on(new RegExp(`^POST /${s.Bucket}/?\\?delete`), ({ say }) =>
    s.direct.deleteObjects({ Bucket: s.Bucket, Delete: { Objects } }).then(() => say("<DeleteResult/>")),
  );
  await s.remove(keys);
  await s.store.access.vault.tidy();
  expect(await s.scratch()).toEqual([]);
  expect(await s.undo()).toMatchObject({ applied: true, places: [{ restored: 9, replaced: 0 }] });
  expect(await s.state()).toEqual(before);
});

test("a roll call follows the order of UTF-8, and gives up on keys that lie far apart", async () => {
  const s = await startCounting();
  const [odd, crowd] = [["\uFF5E", "😀", "😁", "a b", "a+b", "é", "z/y", "z-y", "zz"], named(150, "m")];
  await s.stock([...odd, ...crowd]);
  const call = async (keys) => [...(await rollCall(s.store.access.client, s.Bucket, keys))];
  const roll = await call([...odd, "gone", "😂", ...crowd.slice(0, 8)]);
  expect(roll.flatMap(([key, entry]) => (entry?.key === key ? [] : key))).toEqual(["gone", "😂"]);
  expect(roll).toHaveLength(19);
  expect(await call(["a b", ...named(7, "n")])).toEqual([["a b", expect.anything()]]);
});

test("an image is known by the ETag that the store shows, however it answered the copy", async () => {
  const s = await startCounting({ env: {} });
  const { ETag } = await s.seed("k", "old");
  const bare = `<CopyObjectResult><ETag>${ETag!.replaceAll('"', "")}</ETag></CopyObjectResult>`;
  s.relay.on(/^PUT .*\.until-/, ({ land, say }) => land().then(() => say(bare)));
  await s.put("k", "new");
  expect(await s.undo()).toMatchObject({ applied: true });
  expect(await s.bodies()).toEqual({ k: "old" });
});

test("MinIO is still known after an answer that does not name it", async () => {
  const { Bucket, seed, store } = await startCounting();
  await seed("k", "old");
  await store.access.client.send(new GetObjectAclCommand({ Bucket, Key: "k" }));
  expect(await store.access.describes()).toBe(true);
});

test("a listing gives the state that a HEAD does, or gives way to one", async () => {
  const s = await startCounting();
  const { Bucket, store } = s;
  const labels = { ContentEncoding: "gzip", ContentDisposition: 'inline; name="a  b"', CacheControl: "<&>" };
  const kinds = {
    empty: { Body: "", ContentLength: 0 },
    "a b+é": { ...labels, ContentLanguage: "de", Metadata: { "A-b": "1", c_d: "" }, Tagging: "k=a%20b%2B&bare=" },
    reduced: { StorageClass: "REDUCED_REDUNDANCY" },
    "head: text": { Metadata: { name: "é" } },
    "head: encoded": { Metadata: { name: "=?UTF-8?Q?=C3=A9?=" } },
    "head: name": { Metadata: { "a'&b": "1" } },
  };
  await Promise.all(Object.entries(kinds).map(([key, more]) => s.seed(key, key, more)));
  await (await uploadInParts(s.direct, { Bucket, Key: "parts" }, ["part"])).complete();
  for (const key of [...Object.keys(kinds), "parts"]) {
    const byHead = await store.access.objects.observe({ bucket: Bucket, key });
    expect(await store.access.describes()).toBe(true);
    const lines = await s.requestsOf(async () =>
      expect(await store.access.observe(targetOf({ bucket: Bucket, key }), { plainUpload: byHead!.etag })).toEqual({
        object: byHead,
      }),
    );
    expect(lines, key).toHaveLength(key.startsWith("head") ? 2 : 1);
  }

  // As the first release recorded it: from a HEAD, the tags' own request, and a plain listing.
  const at = { Bucket, Key: "a b+é" };
  const [head, { Contents }] = [await s.direct.headObject(at), await s.direct.listObjectsV2({ Bucket, Prefix: "a " })];
  const { LastModified: time } = Contents![0]!;
  const released = `{"etag":${JSON.stringify(head.ETag)},"size":6,"modified":"${head.LastModified!.toISOString()}",
    ${time!.getMilliseconds() ? `"instant":"${time!.toISOString()}",` : ""}
    "headers":{"ContentType":"application/octet-stream","ContentEncoding":"gzip","ContentLanguage":"de",
      "ContentDisposition":"inline; name=\\"a  b\\"","CacheControl":"<&>"},
    "metadata":[["a-b","1"],["c_d",""]],"tags":[["bare",""],["k","a b+"]],"grants":{},"encryption":{}}`;
  const listed = await entryOf(store.access.client, { bucket: Bucket, key: at.Key }, true);
  const object = store.access.objects.described(Bucket, { listed, plainUpload: head.ETag })!;
  expect(identityOf({ object })).toBe(identityOf({ object: JSON.parse(released) }));
});

test("Expires, which no listing shows, is saved, restored and watched", async () => {
  const s = await startCounting();
  const [keys, Expires] = [named(8), new Date("2040-01-01")];
  await s.stock(keys);
  await s.seed("k0", "old", { Expires });
  const before = await s.state();
  await s.put("k0", "new");
  await s.put("k1", "new", { Expires });
  expect(await s.undo()).toMatchObject({ applied: true });
  expect(await s.state()).toEqual(before);

  const at = { Bucket: s.Bucket, Key: "k3" };
  const replace = (more) =>
    s.direct.copyObject({ ...at, CopySource: `${s.Bucket}/k3`, MetadataDirective: "REPLACE", ...more });
  const ContentType = "application/octet-stream";
  for (const [overtake, write] of [
    [() => replace({ ContentType, Expires }), () => s.remove(keys)],
    [() => replace({ ContentType }), () => s.put("k3", "new")],
    [() => replace({ ContentType, Metadata: { by: "ann" } }), () => s.put("k3", "new")],
    ...["ann", "bob"].map((Value) => [
      () => s.direct.putObjectTagging({ ...at, Tagging: { TagSet: [{ Key: "by", Value }] } }),
      () => s.put("k3", "new"),
    ]),
  ]) {
    s.relay.on(DRILL, ({ pass }) => overtake!().then(() => pass()));
    await expect(write!()).rejects.toThrow("k3 changed while it was on its way");
  }
});

test("scratch keys go after a while, with their action's images from any process, and at close", async () => {
  const s = await startCounting({ versioned: true });
  await s.seed("k", "old");
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  await s.put("k", "first");
  await s.put("k", "second");
  const [first, second] = await s.actions();
  const other = openObjectStore(loadSettings({ env: s.variables }));
  await other.driver.erase([first!.id]);
  await other.close();
  expect(await s.scratch()).toEqual([expect.stringContaining(second!.id)]);

  timers.mock.calls.find(([work]) => String(work).includes("tidy"))![0]();
  await vi.waitFor(async () => expect(await s.scratch()).toEqual([]));
  await s.put("k", "third");
  expect(await s.scratch()).toHaveLength(1);
  await s.store.close();
  expect(await s.scratch()).toEqual([]);
});

test("the monitor lists keys and images, and still sees each kind of decay", async () => {
  const s = await startCounting({ env: {} });
  const [gone, replaced] = [named(10, "gone"), named(10)];
  await s.stock([...gone, ...replaced]);
  await s.remove(gone);
  await Promise.all(replaced.map((key) => s.put(key, "new")));
  const lines = await s.requestsOf(async () => expect(await s.health()).toMatchObject({ state: "stable" }));
  expect(lines, lines.join("\n")).toHaveLength(5);

  await s.seed("gone3", "back");
  await s.direct.putObjectTagging({ Bucket: s.Bucket, Key: "k3", Tagging: { TagSet: [{ Key: "a", Value: "b" }] } });
  const request = { direction: "undo", runs: [s.run], onConflict: "skip", definitionsOnly: true } as const;
  const conflicts = async () => (await s.resources.planUndo(request)).conflicts.map(({ kind }) => kind);
  expect(await conflicts()).toEqual(["object-changed", "object-changed"]);
  const [{ id }] = await s.actions();
  const images = (await s.inVault()).filter((key) => key.includes(id) && key.includes(".until-"));
  await Promise.all(images.map((Key) => s.direct.deleteObject({ Bucket: s.vault, Key })));
  expect((await conflicts()).filter((kind) => kind === "record-lost")).toHaveLength(9);
});
