import { expect, test } from "vitest";
import { createLogger } from "../../base/log.ts";
import { alertOnWorsening } from "../../recovery/alerts.ts";
import { checkRuns } from "../../recovery/monitor.ts";
import { forgetRun, pruneExpired, scheduleExpiry } from "../../recovery/retention.ts";
import { startGateway } from "../support/gateway.ts";
import { ACCOUNTS, afterWrites, expectBlocked, expectUndone, kinds, rows } from "../capture/postgres/undo/scene.ts";

const DAY = 86_400_000;
const imageCount = async ({ direct }) => (await direct.query("select count(*)::int from belay.image"))[0].count;

test("old images are pruned, the run says so without an alert, and its recent part can still be undone", async () => {
  const scene = await afterWrites(
    "create table t (id int primary key)",
    "insert into t select generate_series(1, 12000)",
    "update belay.action set at = at - interval '8 days', expires_at = expires_at - interval '8 days'",
  );
  await scene.agent.query("insert into t values (0)");
  expect(await pruneExpired(scene.ledger, scene.database, 7 * DAY)).toBe(1);
  expect(await imageCount(scene)).toBe(1);
  expect(await scene.actions()).toMatchObject([{ images: "expired", statements: [] }, { images: "kept" }]);
  expect(kinds(await expectBlocked(scene, { onConflict: "overwrite" }))).toEqual(["images-gone"]);

  const [results, alerts] = [await checkRuns(scene.ledger, scene.database), [] as unknown[]];
  await alertOnWorsening(results, {
    settings: { httpPort: 0 },
    ledger: scene.ledger,
    log: createLogger("silent"),
    onAlert: (alert) => alerts.push(alert),
  });
  expect({ results, alerts }).toMatchObject({ results: [{ state: "lost", retired: true }], alerts: [] });

  await expectUndone(scene, { since: new Date(Date.now() - DAY) });
  expect(await rows(scene, "(select min(id), count(*) from t)")).toEqual(["1,12000"]);
});

test("images, an undo's too, and statements keep the retention that they were saved under", async () => {
  await using scene = await startGateway(ACCOUNTS, { BELAY_RETENTION: "90d" });
  await scene.agent.query("delete from note where id = 1");
  await scene.agent.query("do $$ begin update account set plan = 'sealed' where id = 1; commit; end $$");
  await expect(scene.agent.query("drop table account cascade")).rejects.toThrow("belay");
  await scene.undo();
  const days = "(select round(extract(epoch from expires_at - at) / 86400) from belay.action where images = 'kept')";
  expect(await rows(scene, days)).toEqual(["90", "90", "90"]);

  expect(await pruneExpired(scene.ledger, scene.database, 1)).toBe(0);
  const actions = await scene.actions();
  for (const { at, expiresAt } of actions) expect((Date.parse(expiresAt!) - Date.parse(at)) / DAY).toBeCloseTo(90);
  expect(actions.at(-1)).toMatchObject({ status: "blocked", statements: ["drop table account cascade"] });
  expect(await scene.undo({ direction: "redo" })).toMatchObject({ applied: true, actions: 2 });
  expect(await scene.database.expire(new Date(Date.now() + 91 * DAY))).toBe(2);
  expect(await imageCount(scene)).toBe(0);
});

test.each([
  ["the retention of the home's last gateway", 90 * DAY, 90],
  ["a year where that is not known", undefined, 365],
])("images that were stored without an expiry get %s", async (_, lastMs, days) => {
  const scene = await afterWrites(ACCOUNTS, "delete from note");
  await scene.direct.query("update belay.action set at = at - interval '30 days', expires_at = null");
  expect(await scene.actions()).toMatchObject([{ images: "kept" }]);

  expect(await pruneExpired(scene.ledger, scene.database, 7 * DAY)).toBe(0);
  await scheduleExpiry([scene.database, scene.ledger], 7 * DAY, lastMs);
  await scheduleExpiry([scene.database, scene.ledger], 1, 1);
  const [{ at, expiresAt, statements }] = await scene.actions();
  expect([Date.parse(expiresAt!) - Date.parse(at), statements]).toEqual([days * DAY, ["delete from note"]]);
  expect(await scene.ledger.verify()).toMatchObject({ intact: true });
  expect(await scene.database.expire(new Date(Date.parse(expiresAt!) - 1000))).toBe(0);
  expect(await scene.database.expire(new Date(Date.parse(expiresAt!) + 1000))).toBe(1);
});

test("a run is rated no better than its sub-agents, and no better than its images allow", async () => {
  const scene = await afterWrites(ACCOUNTS, "update account set plan = 'parent' where id = 1");
  const child = await scene.newRun({ parent: scene.run });
  const grandchild = await scene.newRun({ parent: child.run });
  await grandchild.agent.query("delete from note");
  const { ledger, database } = scene;
  async function ratings() {
    await database.sync(ledger);
    const views = [
      await ledger.runSummary(scene.run),
      (await ledger.runs())[0],
      await ledger.consoleQueries.run(scene.run),
    ];
    return [...new Set(views.map((run) => `${run?.ceiling.band} ${run?.state}, was ${run?.baseline.band}`))];
  }
  expect(await ratings()).toEqual(["automatic stable, was automatic"]);

  await forgetRun(ledger, database, grandchild.run);
  expect(await ratings()).toEqual(["impossible lost, was automatic"]);
  expect(await grandchild.actions()).toMatchObject([{ band: "impossible", score: 0 }]);
  expect(await scene.actions()).toMatchObject([{ band: "automatic" }]);
  expect((await checkRuns(ledger, database))[0]).toMatchObject({
    state: "lost",
    band: "impossible",
    baseline: "automatic",
    reason: expect.stringContaining(grandchild.run),
  });

  await scene.asOwner("select lo_create(4242)");
  await child.agent.query("select lo_unlink(4242)");
  expect(await ratings()).toEqual(["impossible lost, was impossible"]);
});

test("forget erases a run's values, its sub-agents' and its undo's, and no other run's", async () => {
  const scene = await afterWrites(ACCOUNTS, "update account set plan = 'secret' where id = 1");
  const [child, stranger] = [await scene.newRun({ parent: scene.run }), await scene.newRun()];
  await child.agent.query("update account set plan = 'secret' where id = 2");
  await stranger.agent.query("delete from note");
  await expectUndone(child);

  expect(await forgetRun(scene.ledger, scene.database, scene.run)).toBe(2);
  const kept = [
    await rows(scene, "(select old_row, new_row from belay.image)"),
    await rows(scene, "belay.action"),
    await scene.actions(),
    await child.actions(),
  ];
  expect(JSON.stringify(kept)).not.toContain("secret");
  for (const onConflict of ["abort", "skip"] as const)
    expect(kinds(await expectBlocked(scene, { onConflict }))).toEqual(["images-gone"]);
  expect(kinds(await expectBlocked(scene, { id: child.run, direction: "redo" }))).toEqual(["images-gone"]);
  await expectUndone(stranger);
});

test("an action over BELAY_MAX_IMAGE_BYTES fails the retention obligation, and is held", async () => {
  await using scene = await startGateway(ACCOUNTS, { BELAY_GATE: "guarantee", BELAY_MAX_IMAGE_BYTES: "1kB" });
  await scene.agent.query("update note set body = repeat('x', 400) where id = 1");
  await expect(scene.agent.query("update note set body = repeat('y', 900) where id = 1")).rejects.toThrow(
    "BELAY_MAX_IMAGE_BYTES",
  );
  expect(await scene.actions()).toMatchObject([
    { status: "committed", proof: { obligations: { retention: true } } },
    { status: "held", proof: { obligations: { retention: false } } },
  ]);
  expect(await imageCount(scene)).toBe(1);
});
