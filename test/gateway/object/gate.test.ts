import { expect, onTestFinished, test, vi } from "vitest";
import { denyApproval } from "../../../authority/approvals.ts";
import { GUARANTEE, refusalOf, startObjects, uploadInParts } from "./scene.ts";

const ask = (op) => () => [{ id: "ask", match: { op }, verdict: "require_approval" }];
const keys = (...names) => ({ Objects: names.map((Key) => ({ Key })) });

test("rules see keys in a batch, its size, and what a copy reads", async () => {
  const s = await startObjects({
    rules: (bucket) => [
      { id: "reports", match: { op: "delete", bucket, key: "reports/*" }, verdict: "block" },
      { id: "batch", match: { tool: "s3", minRows: 3 }, verdict: "block" },
      { id: "secret", match: { op: "select", key: "secret" }, verdict: "block" },
      { id: "noted", match: { op: "select", key: "a" }, verdict: "warn" },
    ],
  });
  const { agent, Bucket } = s;
  for (const key of ["a", "b", "c", "reports/x", "secret"]) await s.seed(key, key);
  await agent.getObject({ Bucket, Key: "b" });
  expect((await s.raw.signed("GET", `/${Bucket}/a`)).headers["x-belay-warning"]).toMatch(/^belay: .*rule noted/);
  expect([await s.actions(), await s.inVault()]).toEqual([[], []]);

  const before = await s.state();
  expect(await refusalOf(agent.deleteObjects({ Bucket, Delete: keys("a", "reports/x") }))).toMatch(
    /^belay: blocked: .*rule reports.* 0 earlier actions .* Stop, /,
  );
  expect(await refusalOf(agent.deleteObjects({ Bucket, Delete: keys("a", "b", "c") }))).toMatch(/rule batch/);
  await expect(agent.deleteObjects({ Bucket, Delete: keys("reports//x") })).rejects.toMatchObject({
    name: "InvalidArgument",
  });
  const copy = { Bucket, Key: "leak", CopySource: `${Bucket}/secret` };
  const { UploadId } = await agent.createMultipartUpload({ Bucket, Key: "leak" });
  await refusalOf(agent.getObject({ Bucket, Key: "secret" }));
  await refusalOf(agent.copyObject(copy));
  await refusalOf(agent.uploadPartCopy({ ...copy, UploadId, PartNumber: 1 }));
  expect(await s.state()).toEqual(before);
});

test("minRunRows stops deletes that are sent key by key and side by side", async () => {
  const s = await startObjects({
    rules: () => [{ id: "many", match: { op: "delete", minRunRows: 4 }, verdict: "block" }],
  });
  const names = "abcdefgh".split("");
  await Promise.all(names.map((key) => s.seed(key, key)));
  await Promise.allSettled(names.map((Key) => s.agent.deleteObject({ Bucket: s.Bucket, Key })));
  expect(Object.keys(await s.state())).toHaveLength(5);
  expect(await s.inVault()).toHaveLength(6);
});

test("an approval is for the very bytes and the object as it was, and is spent once", async () => {
  const s = await startObjects({ env: GUARANTEE, rules: ask("put") });
  await s.seed("k", "old");
  const send = (fill = "a") => s.put("k", Buffer.alloc(100_000, fill));
  await s.approve(await refusalOf(send()));
  expect(await refusalOf(send("b"))).toMatch(/^belay: held for approval apr_.*belay approve apr_/);
  await s.seed("k", "changed");
  await s.approve(await refusalOf(send()));
  expect(await s.inVault()).toEqual([]);
  await send();
  await s.undo();
  await refusalOf(send());
  expect(await s.bodies()).toEqual({ k: "changed" });
});

test("a multipart upload is held at its end, and its approval fits the same upload begun anew", async () => {
  const s = await startObjects({ rules: ask("put") });
  const at = { Bucket: s.Bucket, Key: "k" };
  const first = await uploadInParts(s.agent, at, ["part"]);
  await s.approve(await refusalOf(first.complete()));
  await s.agent.abortMultipartUpload({ ...at, UploadId: first.UploadId });
  await refusalOf((await uploadInParts(s.agent, at, ["part"], { ContentType: "text/html" })).complete());
  await (await uploadInParts(s.agent, at, ["part"])).complete();
  expect(await s.bodies()).toEqual({ k: "part" });
});

test("BELAY_HOLD_WAIT keeps a request pending, without its lock, until a person decides", async () => {
  const s = await startObjects({ rules: ask("delete"), env: { BELAY_HOLD_WAIT: "1m" } });
  const pending = async () => {
    await expect.poll(() => s.ledger.pendingApprovals()).toHaveLength(1);
    return (await s.ledger.pendingApprovals())[0]!.id;
  };
  await s.seed("k", "old");
  const denied = refusalOf(s.agent.deleteObject({ Bucket: s.Bucket, Key: "k" }));
  const first = await pending();
  await s.put("k", "new");
  await denyApproval(s.ledger, first);
  expect(await denied).toMatch(/a person denied/);
  const deleting = s.agent.deleteObject({ Bucket: s.Bucket, Key: "k" });
  await s.approve(await pending());
  await deleting;
  expect(await s.bodies()).toEqual({});
});

test("with the gate off, writes are still captured, the vault is still closed, and a freeze still holds", async () => {
  const s = await startObjects({ env: { BELAY_GATE: "off" } });
  const { agent, Bucket, vault } = s;
  await s.seed("k", "old");
  await s.put("k", "new");
  const [image] = await s.inVault();
  await refusalOf(agent.listObjectsV2({ Bucket: vault }));
  await refusalOf(agent.deleteObject({ Bucket: vault, Key: image }));
  const spellings = [
    `${vault}/`,
    `/${vault}/`,
    `${vault}%2F`,
    `%76${vault.slice(1)}/`,
    `%2F${vault}/`,
    `//x/${vault}/`,
    `${Bucket}/../${vault}/`,
    `${vault.toUpperCase()}/`,
    `http://x/${vault}/`,
  ];
  for (const spelling of spellings) {
    const { text } = await s.raw.signed("PUT", `/${Bucket}/leak`, { "x-amz-copy-source": spelling + image });
    expect(text, spelling).toMatch(/<Message>belay: /);
  }
  const names = (await agent.listBuckets({})).Buckets!.map(({ Name }) => Name);
  expect([names.includes(Bucket), names.includes(vault)]).toEqual([true, false]);
  await s.ledger.freeze();
  await expect.poll(() => s.put("k", "newer").catch(({ message }) => message)).toMatch(/frozen/);
  await s.undo();
  expect(await s.bodies()).toEqual({ k: "old" });
});

test("someone else's multipart upload is not the run's to abort, add to or complete", async () => {
  const s = await startObjects({ env: GUARANTEE });
  const at = { Bucket: s.Bucket, Key: "k" };
  const { UploadId, complete } = await uploadInParts((await s.newRun()).agent, at, ["theirs"]);
  expect(await refusalOf(s.agent.abortMultipartUpload({ ...at, UploadId }))).toMatch(/someone else began/);
  await refusalOf(s.agent.uploadPart({ ...at, UploadId, PartNumber: 1, Body: "mine" }));
  await complete();
  expect(await s.bodies()).toEqual({ k: "theirs" });
});

test("an image over the limit is not copied for a held write, but is once it goes ahead", async () => {
  const s = await startObjects({ env: { ...GUARANTEE, BELAY_MAX_IMAGE_BYTES: "4" }, faulty: true });
  await s.seed("k", "too long");
  const refusal = await refusalOf(s.put("k", "new"));
  expect(refusal).toMatch(/8 bytes, over BELAY_MAX_IMAGE_BYTES/);
  expect(s.relay.seen.filter((line) => line.includes("/actions/"))).toEqual([]);
  await s.approve(refusal);
  await s.put("k", "new");
  await s.undo();
  expect(await s.bodies()).toEqual({ k: "too long" });
});

test("each obligation fails for what the store really does", async () => {
  const s = await startObjects({ env: GUARANTEE, faulty: true });
  const { relay, Bucket, vault } = s;
  const forbid = ({ answer }) => answer(403, "AccessDenied");
  async function failures(key) {
    await refusalOf(s.put(key, "new"));
    const { obligations, evidence } = (await s.actions()).at(-1)!.proof!;
    return Object.fromEntries(Object.entries(evidence).filter(([name]) => !obligations[name]));
  }
  await s.seed("k", "old");
  relay.on(/^DELETE .*belay-probe-[\w-]+\?versionId/, forbid);
  expect(await failures("fresh")).toEqual({ executor: expect.stringMatching(/could not delete .*403/) });
  relay.on(/^PUT .*\/actions\//, forbid, 4);
  expect(await failures("k")).toMatchObject({ capture: expect.stringMatching(/could not be saved/) });
  relay.on(/^GET .*\/actions\/.*GetObject$/, ({ pass }) => pass({ text: "odd" }));
  expect(await failures("k")).toEqual({ invertible: expect.stringMatching(/differs in its bytes/) });
  // This is how a store answers for an object under a customer's key. MinIO takes such a key only over TLS.
  relay.on(new RegExp(`^GET /${Bucket}/k`), ({ answer }) => answer(400, ""));
  expect(await failures("k")).toMatchObject({ capture: expect.stringMatching(/customer's own key/) });

  const Rules = [{ ID: "r", Status: "Enabled", Filter: { Prefix: "" }, Expiration: { Days: 1 } }];
  await s.direct.putBucketLifecycleConfiguration({ Bucket: vault, LifecycleConfiguration: { Rules } as never });
  // The vault's rules are read once a minute.
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 61_000);
  onTestFinished(() => clock.mockRestore());
  expect(await failures("k")).toEqual({ retention: expect.stringMatching(/lifecycle rule of the vault/) });
  expect(await s.store.diagnose()).toMatchObject([
    { check: "vault", ok: true },
    { check: "vault lifecycle", ok: false },
    { message: expect.stringMatching(/conditions on put, complete\. .* where it removes an object/) },
  ]);
  expect([await s.bodies(), await s.inVault()]).toEqual([{ k: "old" }, []]);
});
