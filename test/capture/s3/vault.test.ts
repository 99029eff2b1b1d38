import { expect, test } from "vitest";
import { objectPages, versionPages } from "../../../capture/s3/listing.ts";
import { startObjects } from "../../gateway/object/scene.ts";

test("a settled action leaves a record beside its image, and expiry takes both out of a versioned vault", async () => {
  const s = await startObjects();
  await s.direct.putBucketVersioning({ Bucket: s.vault, VersioningConfiguration: { Status: "Enabled" } });
  await s.seed("k", "old");
  await s.put("k", "new");
  const [action] = await s.actions();
  const read = async (Key) => (await s.direct.getObject({ Bucket: s.vault, Key })).Body!.transformToString();
  const record = JSON.parse(await read(`v1/actions/${action!.id}/record.json`));
  expect(record).toMatchObject({ version: 1, run: s.run, action: { ...action, effects: [{ op: "put", key: "k" }] } });
  expect(await read(record.changes[0].before.object.image.key)).toBe("old");

  expect(await s.resources.expire(new Date(), new Date())).toBe(0);
  expect(await s.resources.expire(new Date(action!.expiresAt!))).toBe(1);
  expect(await s.inVault()).toEqual([]);
  expect(await s.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "images-gone" }] });
});

test("an image that has been altered is not restored", async () => {
  const s = await startObjects();
  await s.seed("k", "old");
  await s.put("k", "new");
  const Key = (await s.inVault()).find((key) => !key.endsWith(".json"));
  await s.direct.putObject({ Bucket: s.vault, Key, Body: "odd" });
  expect(await s.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "record-lost" }] });
});

test("the sweep takes only what belongs to no action, and a newer vault is refused", async () => {
  const s = await startObjects();
  const stay = ["v1/actions/foreign/image", "v1/actions/foreign/record.json", "v1/actions/kept/image"];
  const { vault } = s.store.access;
  stay.push(vault.newImage("unsettled", 90 * 86_400e3).key);
  for (const Key of [...stay, vault.newImage("orphan").key, "v1/scratch/x/object"])
    await s.direct.putObject({ Bucket: s.vault, Key, Body: "x" });
  const sweep = (ms) => vault.sweep(new Date(Date.now() + ms), async (action) => action === "kept");
  await sweep(-60_000);
  expect(await s.inVault()).toHaveLength(6);
  await sweep(1000);
  expect(await s.inVault()).toEqual(stay);
  await s.direct.putObject({ Bucket: s.vault, Key: "belay-vault.json", Body: '{"version":2}' });
  await expect(s.store.prepare()).rejects.toThrow(/A newer Belay/);
});

test("listings are followed from page to page", async () => {
  const s = await startObjects({ versioned: true });
  const names = ["a b", "a+b", "c%2F", "é"];
  for (const key of [...names, ...names]) await s.seed(key, "x");
  s.direct.middlewareStack.add((next) => (args) => next({ ...args, input: { ...args.input, MaxKeys: 3 } }));
  const all = async (pages) => {
    const found: string[] = [];
    for await (const page of pages(s.direct, s.Bucket)) found.push(...page.map(({ key }) => key));
    return found;
  };
  expect(await all(objectPages)).toEqual(names);
  expect(await all(versionPages)).toEqual(names.flatMap((key) => [key, key]));
});
