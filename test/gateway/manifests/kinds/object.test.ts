import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutBucketVersioningCommand,
  PutObjectCommand,
} from "@aws-sdk/client-s3";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { object } from "../../../../gateway/manifests/kinds/object.ts";
import { startGateway } from "../../../support/gateway.ts";
import { createStore } from "../../../support/minio.ts";
import { failures, openKind } from "./support.ts";

const shop = await startGateway();
afterAll(() => shop[Symbol.asyncDispose]());

const key = "reports/q3 ü.csv";

async function withReport(versioned = false) {
  const { direct, bucket, vault, settings } = await createStore({ versioned });
  const deletions = await openKind(object, shop, { ...shop.settings, s3: settings });
  onTestFinished(() => deletions[Symbol.asyncDispose]());
  const put = (Body: string) =>
    direct.send(new PutObjectCommand({ Bucket: bucket, Key: key, Body, Metadata: { a: "b" } }));
  await put("figures");
  const read = () =>
    direct.send(new GetObjectCommand({ Bucket: bucket, Key: key })).then(
      async ({ Body, Metadata }) => [await Body?.transformToString(), Metadata],
      ({ name }) => name,
    );
  const inVault = async () =>
    (await direct.send(new ListObjectsV2Command({ Bucket: vault, Prefix: "v1/" }))).Contents?.map(({ Key }) => Key) ??
    [];
  return { ...deletions, direct, bucket, vault, put, read, inVault };
}

test.each([false, true])(
  "an object is deleted only at the commit, and comes back (versioned: %s)",
  async (versioned) => {
    const { kind, prepare, execute, outcome, undo, bucket, read, inVault } = await withReport(versioned);
    const prepared = await prepare({ bucket, key });
    expect(failures(prepared)).toEqual([]);
    expect(await inVault()).toHaveLength(versioned ? 0 : 1);
    expect(await read()).toEqual(["figures", { a: "b" }]);
    expect(await kind.imageFault(prepared)).toBeUndefined();
    expect(await kind.liveState(prepared)).toBe(prepared.before);

    await execute(prepared);
    expect(await outcome(prepared)).toBe("applied");
    expect(await read()).toBe("NoSuchKey");
    expect(await undo(prepared)).toMatchObject({ applied: true });
    expect(await read()).toEqual(["figures", { a: "b" }]);
  },
);

test("a later upload is not deleted, and the unused image is erased", async () => {
  const { prepare, execute, outcome, discard, bucket, put, read, inVault } = await withReport();
  const prepared = await prepare({ bucket, key });
  await put("newer");
  await expect(execute(prepared)).rejects.toThrow("has changed");
  expect(await outcome(prepared)).toBe("not-applied");
  expect((await read())[0]).toBe("newer");
  await discard(prepared);
  expect(await inVault()).toEqual([]);
});

test("a lost image is noticed", async () => {
  const { kind, prepare, direct, bucket, vault, inVault } = await withReport();
  const prepared = await prepare({ bucket, key });
  await direct.send(new DeleteObjectCommand({ Bucket: vault, Key: (await inVault())[0] }));
  expect(await kind.imageFault(prepared)).toContain("is gone");
});

test("an object that has become a version is not the one that was prepared", async () => {
  const { kind, prepare, direct, bucket, put } = await withReport();
  const prepared = await prepare({ bucket, key });
  await direct.send(new PutBucketVersioningCommand({ Bucket: bucket, VersioningConfiguration: { Status: "Enabled" } }));
  await put("figures");
  expect(await kind.liveState(prepared)).not.toBe(prepared.before);
});

test("a missing object, the vault, and a key that the store would tidy are refused", async () => {
  const { prepare, bucket, vault } = await withReport();
  await expect(prepare({ bucket, key: "nothing" })).rejects.toThrow("There is no object");
  await expect(prepare({ bucket: vault, key: "belay-vault.json" })).rejects.toThrow("Belay's vault");
  await expect(prepare({ bucket, key: key.replace("/", "//") })).rejects.toThrow("was not prepared");
});
