import { expect, onTestFinished, test } from "vitest";
import { impactOf, sell } from "../capture/postgres/impact/scene.ts";
import { SHOP } from "../capture/postgres/undo/shop.ts";
import { removal, startManifests } from "../gateway/manifests/scene.ts";
import { startObjects } from "../gateway/object/scene.ts";
import { startGateway } from "../support/gateway.ts";

test("writes to a bucket count as its events, also once they are undone", async () => {
  const store = await startObjects();
  for (const key of ["a", "b"]) await store.put(key, "text");
  await store.agent.deleteObject({ Bucket: store.Bucket, Key: "a" });
  const announced = [{ to: `s3://${store.Bucket}`, count: 3 }];
  expect(await impactOf(store)).toMatchObject({ announced, until: null, blind: expect.stringContaining("subscribes") });
  await store.undo();
  expect(await impactOf(store)).toMatchObject({ announced, until: expect.any(String) });
});

test("a manifest's rows are followed, and its files are named as out of sight", async () => {
  const shop = await startGateway(SHOP);
  onTestFinished(() => shop[Symbol.asyncDispose]());
  const scene = await startManifests({ shop });
  const id = await scene.approved(
    { kind: "postgres", sql: "update product set price = 1 where id = 1" },
    removal("reports"),
  );
  await scene.manifests.commit(id);
  await shop.asOwner(sell("true"));

  const found = await impactOf({ ...scene, resources: await scene.parts.resources() }, { id });
  expect(found.references).toEqual({ sale: 1 });
  expect(found.blind).toContain("1 action on project");
});
