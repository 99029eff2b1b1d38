import { expect, test } from "vitest";
import { startObjects, uploadInParts } from "../../gateway/object/scene.ts";

const statuses = async (s) => (await s.actions()).map(({ status }) => status);
const loseAnswer = ({ land, drop }) => land().then(drop);
const fails = (sending) => expect(sending).rejects.toMatchObject({ $fault: "server" });

test("a write whose answer is lost is recognised in the store, and is not sent again", async () => {
  const s = await startObjects({ faulty: true });
  const { agent, Bucket, relay } = s;
  for (const key of "abcde") await s.seed(key, key);
  const before = await s.state();
  const upload = await uploadInParts(agent, { Bucket, Key: "c" }, ["part"]);
  const Tagging = { TagSet: [{ Key: "t", Value: "1" }] };
  const writes: [string, () => Promise<unknown>][] = [
    [`PUT /${Bucket}/a`, () => s.put("a", Buffer.alloc(100_000, "x"), { Metadata: { by: "agent" } })],
    [`PUT /${Bucket}/b`, () => agent.copyObject({ Bucket, Key: "b", CopySource: `${Bucket}/a` })],
    [`POST /${Bucket}/c`, upload.complete],
    [`POST /${Bucket}/?\\?delete`, () => agent.deleteObjects({ Bucket, Delete: { Objects: [{ Key: "d" }] } })],
    [`PUT /${Bucket}/e`, () => agent.putObjectTagging({ Bucket, Key: "e", Tagging })],
    [`PUT /${Bucket}/?\\?tagging`, () => agent.putBucketTagging({ Bucket, Tagging })],
  ];
  for (const [line, write] of writes) {
    const pattern = new RegExp(`^${line}`);
    relay.on(pattern, loseAnswer);
    relay.seen.length = 0;
    await fails(write());
    expect(relay.seen.filter((seen) => pattern.test(seen))).toHaveLength(1);
  }
  expect(await statuses(s)).toEqual(Array(6).fill("committed"));
  await s.undo();
  expect(await s.state()).toEqual(before);
});

test("a write that may still land blocks undo until it has", async () => {
  const s = await startObjects({ faulty: true });
  await s.seed("k", "old");
  let arrive;
  s.relay.on(new RegExp(`^PUT /${s.Bucket}/k`), ({ land, drop }) => ((arrive = land), drop()));
  await fails(s.put("k", "late"));
  expect(await s.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "outcome-unknown" }] });
  await arrive();
  expect(await statuses(s)).toEqual(["committed"]);
  expect(await s.inVault()).toHaveLength(2);
  await s.undo();
  expect(await s.bodies()).toEqual({ k: "old" });
});

test("a lost write is not mistaken for a person's upload, nor for the client's own second try", async () => {
  const s = await startObjects({ faulty: true, limits: { landingMs: 300 } });
  for (const key of ["theirs", "retried"]) {
    await s.seed(key, "old");
    s.relay.on(new RegExp(`^PUT /${s.Bucket}/${key}`), ({ drop }) => drop());
    await fails(s.put(key, "agent's"));
    await (key === "theirs" ? s.seed(key, "someone") : s.put(key, "agent's", { Metadata: { try: "2" } }));
  }
  await expect.poll(() => statuses(s)).toEqual(["unknown", "failed", "committed"]);
  expect(await s.undo({ onConflict: "skip" })).toMatchObject({ conflicts: [{ key: { key: "theirs" } }] });
  expect(await s.bodies()).toEqual({ theirs: "someone", retried: "old" });
});

test("an error in the body of a 200, or for one key of a batch, is no change", async () => {
  const s = await startObjects({ faulty: true });
  const { Bucket } = s;
  for (const key of "ab") await s.seed(key, key);
  const upload = await uploadInParts(s.agent, { Bucket, Key: "a" }, ["part"]);
  s.relay.on(new RegExp(`^POST /${Bucket}/a`), ({ answer }) => answer(200, "InternalError"));
  await expect(upload.complete()).rejects.toMatchObject({ name: "InternalError" });
  const Objects = [{ Key: "a", VersionId: "no-such-version" }, { Key: "b" }];
  expect((await s.agent.deleteObjects({ Bucket, Delete: { Objects } })).Errors).toHaveLength(1);
  expect(await statuses(s)).toEqual(["failed", "committed"]);
  expect(await s.undo()).toMatchObject({ places: [{ restored: 1, replaced: 0 }] });
});

test("an upload is broken off if the object changes while it is on its way", async () => {
  const s = await startObjects();
  await s.seed("k", "old");
  const path = `/${s.Bucket}/k`;
  const { outgoing, answer } = s.raw.open("PUT", path, await s.raw.sign("PUT", path, { "content-length": "200000" }));
  outgoing.write(Buffer.alloc(100_000));
  await expect.poll(() => statuses(s)).toEqual(["pending"]);
  await s.seed("k", "a person's");
  outgoing.end(Buffer.alloc(100_000));
  expect(await answer).toMatchObject({ status: 503, text: expect.stringContaining("changed while it was on its way") });
  expect([await statuses(s), await s.bodies(), await s.inVault()]).toEqual([["failed"], { k: "a person's" }, []]);
});

test("undo waits out a 503, survives a lost answer, and loses a race to someone else's upload", async () => {
  const s = await startObjects({ faulty: true });
  for (const key of "abc") await s.seed(key, "old").then(() => s.put(key, "new"));
  const put = (key) => new RegExp(`^PUT /${s.Bucket}/${key}`);
  s.relay.on(put("a"), ({ answer }) => answer(503, "SlowDown"));
  s.relay.on(put("b"), loseAnswer);
  s.relay.on(put("c"), ({ pass }) => s.seed("c", "a person's").then(pass));
  expect(await s.undo({ onConflict: "skip" })).toMatchObject({ applied: true, conflicts: [{ key: { key: "c" } }] });
  expect(await s.bodies()).toEqual({ a: "old", b: "old", c: "a person's" });
});
