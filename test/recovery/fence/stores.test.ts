import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DeleteObjectCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test, vi } from "vitest";
import { enrol, enrolledKeys, removeKey } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { createLogger } from "../../../base/log.ts";
import { Objects } from "../../../capture/s3/resource.ts";
import { openObjectStore } from "../../../capture/s3/store.ts";
import { fenceStatus, requestReconcile } from "../../../gateway/agent-tools/fence.ts";
import { startWatch } from "../../../recovery/fence/watch.ts";
import { pruneExpired } from "../../../recovery/retention.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { startUpkeep } from "../../../recovery/upkeep.ts";
import { startGateway } from "../../support/gateway.ts";
import { createStore } from "../../support/minio.ts";
import { anAction, startHome } from "./scene.ts";

const SETUP = "create table t (id int primary key); insert into t values (1), (2)";

test("a home that is put back is found out by the database, which also remembers a removed key", async () => {
  await using shop = await startGateway(SETUP);
  const s = await startHome([shop.database]);
  const putBack = await s.copyHome();
  const successor = createKey(join(s.folder, "next"));
  await enrol(s.ledger, s.signer, successor.publicKey, "bo");
  await removeKey(s.ledger, successor, s.signer.keyId);
  await shop.agent.query("delete from t where id = 1");
  await s.look();
  const second = await startHome([shop.database]);
  expect([(await s.status()).fenced, (await second.status()).fenced]).toEqual([false, false]);

  await putBack();
  expect((await s.status()).stores[0]).toMatchObject({ name: "database", state: "ahead", unknownToLedger: 1 });
  await s.look();
  expect(await s.ledger.run(s.run)).toMatchObject({ verifier: null });
  const undo = () => applyUndo(s.ledger, shop.database, { id: shop.run, direction: "undo", onConflict: "abort" });
  await expect(undo()).rejects.toThrow("fenced");
  expect(await pruneExpired(s.ledger, shop.database, 0)).toBe(0);
  await expect(s.reconcile()).rejects.toThrow("removed after the backup");
  await s.reconcile({}, successor);
  await s.look();
  expect([...(await enrolledKeys(s.ledger)).keys()]).toEqual([successor.keyId]);
  expect(await undo()).toMatchObject({ applied: true, actions: 1 });
});

test("a database that is put back keeps the fence up until its losses are written off", async () => {
  await using shop = await startGateway(SETUP);
  const s = await startHome([shop.database]);
  const [{ mark }] = await shop.direct.query("select mark from belay.checkpoint");
  await shop.agent.query("delete from t where id = 1");
  await shop.database.sync(s.ledger);
  await s.look();
  await shop.direct.query("delete from belay.action; delete from belay.image");
  await shop.direct.query("update belay.checkpoint set mark = $1", [mark]);
  await s.look();
  expect((await s.status()).stores[0]).toMatchObject({ state: "behind", lost: [expect.any(String)] });
  expect((await s.ledger.run(s.run))?.revokedAt).toBeNull();
  await expect(s.reconcile()).rejects.toThrow("--quarantine database");
  await s.reconcile({ quarantine: ["database"] });
  await s.look();
  expect((await s.status()).fenced).toBe(false);
});

test("under a fence an agent reads, cannot write, and can ask for a person", async () => {
  await using shop = await startGateway(SETUP);
  await shop.ledger.fence.raise({ causes: ["a test"], forgetful: false });
  await expect(shop.agent.query("delete from t where id = 1")).rejects.toThrow("fenced");
  expect((await shop.agent.query("select * from t")).rowCount).toBe(2);
  const call = { ...shop, origin: { run: shop.run }, stores: async () => [shop.database] } as never;
  expect(await requestReconcile(call, { reason: "a release" })).toMatchObject({ command: "belay fence reconcile" });
  expect(await fenceStatus(call)).toMatchObject({ fenced: true, causes: ["a test"] });
});

test("the anchor finds a ledger file that is put back alone", async () => {
  const s = await startHome();
  const [file, copy] = [join(s.home, "ledger.sqlite"), join(s.folder, "copy")];
  await s.whileClosed(() => copyFileSync(file, copy));
  await s.ledger.revokeRun(s.run);
  await s.whileClosed(() => copyFileSync(copy, file));
  expect(await s.ledger.fenceOrFreeze()).toContain("fenced");
  await s.look();
  await s.reconcile();
  expect(await s.ledger.fenceOrFreeze()).toBeUndefined();
  expect((await s.ledger.run(s.run))?.revokedAt).not.toBeNull();
});

test("the vault finds a restored ledger, gives its records back, and is missed when it loses its mark", async () => {
  const { settings, direct, vault } = await createStore();
  const store = openObjectStore({ s3: settings, retentionMs: 3600e3 });
  onTestFinished(() => store.close());
  const s = await startHome([new Objects({ settings: { s3: settings } } as never, store)]);
  const putBack = await s.copyHome();
  const action = anAction((await s.ledger.startRun()).run.id);
  const changes = [{ target: '["data"]', before: { bucket: null }, after: { bucket: null } }];
  await s.ledger.recordAction(action);
  await store.driver.settled(action, changes);
  await s.look();

  await putBack();
  await s.look();
  expect((await s.status()).stores[0]).toMatchObject({ name: "vault", state: "ahead", unknownToLedger: 1 });
  await s.reconcile();
  expect(await s.ledger.action(action.id)).toEqual({ ...action, resource: "s3" });
  expect(await s.ledger.journal.changesOf(action.id, 9)).toMatchObject(changes);

  const Key = store.access.vault.markKey((await s.status()).installation!);
  await direct.send(new DeleteObjectCommand({ Bucket: vault, Key }));
  expect(await s.status()).toMatchObject({ fenced: true, causes: ["the vault has lost its mark"] });
});

test("the first write after a pause waits for a look at the vault, which the next ones share", async () => {
  const { settings, direct, vault } = await createStore();
  const store = openObjectStore({ s3: settings, retentionMs: 3600e3 });
  onTestFinished(() => store.close());
  const objects = new Objects({ settings: { s3: settings } } as never, store);
  const s = await startHome([objects]);
  let now = performance.now();
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const watch = await startWatch({ ...s, log: createLogger("silent") }, [objects]);
  onTestFinished(() => watch.close());
  await watch.beforeWrite("s3");

  const Key = store.access.vault.markKey((await s.ledger.marks.identity())!.id);
  await direct.send(new DeleteObjectCommand({ Bucket: vault, Key }));
  now += 1000;
  await watch.beforeWrite("s3");
  expect(await s.ledger.fence.current()).toBeUndefined();
  now += 5000;
  await watch.beforeWrite("s3");
  expect(await s.ledger.fence.current()).toMatchObject({ causes: ["the vault has lost its mark"] });
});

test("a home without the database's settings cannot clear the fence unawares, and its return is noticed", async () => {
  await using shop = await startGateway(SETUP);
  const s = await startHome([shop.database]);
  await s.backUp();
  await s.restore();
  const database = s.resources.shift()!;
  await expect(s.reconcile()).rejects.toThrow("BELAY_BACKEND_URL is not set");
  await s.reconcile({ quarantine: ["database"] });
  s.resources.unshift(database);
  await s.look();
  expect((await s.status()).causes).toEqual(["the database has come back from quarantine"]);
});

test("what a restore is later judged by is safe first: the mark is flushed, and a stop copies the last records", async () => {
  await using shop = await startGateway(SETUP);
  const write = readFileSync("capture/postgres/images/sql/write-checkpoint.sql", "utf8");
  await shop.direct.query("begin; set local synchronous_commit = off");
  await shop.direct.query(write, ["ins_1", "{}"]);
  expect(await shop.direct.query("show synchronous_commit")).toEqual([{ synchronous_commit: "local" }]);
  await shop.direct.query("rollback");

  const quiet = { log: createLogger("silent"), onAlert() {}, onStates() {} };
  const upkeep = startUpkeep({ ...shop, ...quiet });
  await shop.agent.query("delete from t where id = 1");
  await upkeep.stop();
  expect(await shop.ledger.actions(shop.run)).toHaveLength(1);
});
