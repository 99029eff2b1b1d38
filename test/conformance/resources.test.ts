import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { pendingApproval, signApproval } from "../../authority/approvals.ts";
import { openResources, RESOURCE_TYPES } from "../../capture/registry.ts";
import { openLedger } from "../../ledger/ledger.ts";
import { unpack } from "../../recovery/backup/archive.ts";
import { backUp } from "../../recovery/backup/backup.ts";
import { restore } from "../../recovery/backup/restore.ts";
import { planReconciliation } from "../../recovery/fence/plan.ts";
import { reconcile, signPlan } from "../../recovery/fence/reconcile.ts";
import { checkRuns } from "../../recovery/monitor.ts";
import { applyUndo } from "../../recovery/undo.ts";
import { choosing } from "../recovery/fence/scene.ts";
import { scratchFolder } from "../support/folder.ts";
import { newName, startScene } from "./scene.ts";
import { AGENTS, callTool, SUBJECTS } from "./subjects.ts";

const KILLED_UNDO = fileURLToPath(new URL("killed-undo.mjs", import.meta.url));
const [OLD, PERSONS] = ["as it was", "a person's"];
const APPLIED = { applied: true, actions: 1, conflicts: [] };
/** Why `--rebuild` is refused after a restore, by where the images lie. */
const NOT_REBUILT = {
  archive: "exists, so it is not rebuilt",
  server: "--rebuild takes files, dumps or identity",
  ledger: "There is no store",
};

const scene = await startScene();
const { ledger, resources } = scene;
afterAll(() => scene.cleanup[Symbol.asyncDispose]());

/** Runs an undo in a process that dies when it has written to this resource, and has not yet recorded that. */
async function killUndo(run: string, resource: string) {
  const undoing = spawn(process.execPath, [KILLED_UNDO, run, resource], { env: scene.variables });
  const [errors, ending] = await Promise.all([text(undoing.stderr), once(undoing, "exit")]);
  expect(ending, errors).toEqual([null, "SIGKILL"]);
  // Spares the wait for the dead process's lease to run out.
  new Database(join(scene.settings.home, "ledger.sqlite")).exec("update lease set until = '2000'").close();
}

/** A new home that holds nothing but a backup of the scene's, and is still fenced. */
async function restoredHome() {
  const folder = scratchFolder();
  const [file, settings] = [join(folder, "backup"), { ...scene.settings, home: join(folder, "home") }];
  await backUp(ledger, scene.settings, file);
  const archive = await unpack(file, settings.home);
  const { filled } = await restore(archive, settings);
  const restored = await openLedger(settings.home);
  const reached = openResources({ ledger: restored, settings, databases: [scene.database!] });
  onTestFinished(() => reached.close().finally(() => restored.close()));
  // Its mark would fence the scene's own home, which the next test goes on with.
  onTestFinished(async () => {
    await scene.direct.database.query("delete from belay.checkpoint");
  });
  const parts = { home: settings.home, ledger: restored, resources: reached.stores };
  const plan = (choices = {}) => planReconciliation(parts, choosing({ archive, ...choices }));
  return {
    filled,
    plan,
    verify: () => restored.verify(),
    reconcile: async () => reconcile(parts, choosing({ archive }), await signPlan(scene.signer, await plan())),
    undo: (id) => applyUndo(restored, reached, { id, direction: "undo", onConflict: "abort" }),
  };
}

test("the suite has a subject for every resource", () => {
  // A run's own database has no earlier state to write, overwrite or redo. test/capture/own-database/ covers it.
  const withImages = RESOURCE_TYPES.filter(({ id }) => id !== "own-database");
  expect(SUBJECTS.map(({ id }) => id)).toEqual(withImages.map(({ id }) => id));
});

describe.each(SUBJECTS)("$id", (subject) => {
  const resource = resources.get(subject.id)!;

  /** A new run has changed a new thing. */
  async function afterChange() {
    const [name, run] = [newName(), await scene.newRun()];
    const read = () => subject.read(scene, name);
    await subject.write(scene, name, OLD);
    await subject.change(scene, run, name);
    expect(await read()).toBe(subject.changed);
    const [action, ...more] = await run.actions();
    expect(more).toEqual([]);
    return { ...run, action: action!, read, write: (written) => subject.write(scene, name, written) };
  }

  test("a change is captured, undone and redone, and can no longer be undone once its images expire", async () => {
    const { action, actions, read, undo, redo } = await afterChange();
    expect(action).toMatchObject({ resource: subject.id, status: "committed", images: "kept", band: "automatic" });
    expect(new Set(action.effects.map((effect) => effect.resource))).toEqual(new Set([subject.id]));
    expect(await resources.rowsOf(action.id, 10)).toHaveLength(1);

    expect(await undo()).toMatchObject(APPLIED);
    expect([await read(), await actions()]).toMatchObject([OLD, [{ status: "undone" }]]);
    expect(await undo()).toMatchObject({ applied: false, blocked: false, actions: 0 });
    expect(await redo()).toMatchObject(APPLIED);
    expect([await read(), await actions()]).toMatchObject([subject.changed, [{ status: "committed" }]]);

    const expiry = Date.parse(action.expiresAt!);
    expect(await resource.expire(new Date(expiry - 1000))).toBe(0);
    expect(await resource.expire(new Date(expiry + 1000))).toBe(1);
    expect(await actions()).toMatchObject([{ images: "expired", band: "impossible" }]);
    expect(await undo("overwrite")).toMatchObject({ blocked: true, conflicts: [{ kind: "images-gone" }] });
    expect(await read()).toBe(subject.changed);
    expect((await resource.inventory(ledger, "presence")).imaged).not.toContain(action.id);
  });

  test("a person's later change is a conflict, which only an undo that is told to overwrites", async () => {
    const { id, read, write, undo } = await afterChange();
    await write(PERSONS);
    expect((await checkRuns(ledger, resources)).find(({ run }) => run === id)).toMatchObject({ state: "degraded" });
    expect(await undo()).toMatchObject({ applied: false, blocked: true, conflictCount: 1 });
    expect(await read()).toBe(PERSONS);

    const refusal = { applied: false, conflicts: [{ reason: expect.stringContaining(subject.cannotOverwrite ?? "") }] };
    expect(await undo("overwrite")).toMatchObject(subject.cannotOverwrite ? refusal : { applied: true });
    expect(await read()).toBe(subject.cannotOverwrite ? PERSONS : OLD);
  });

  test("a window, a selection and a skip leave the rest to a later undo, and a person's choice settles it", async () => {
    const { action, actions, read, write, undo, redo } = await afterChange();
    const selection = { tables: [subject.place(scene)] };
    expect(await undo("abort", { until: new Date(Date.parse(action.at) - 1) })).toMatchObject({ actions: 0 });
    await expect(undo("abort", { selection: { tables: ["elsewhere"] } })).rejects.toThrow("called elsewhere");
    const noRow = { ...selection, where: "false" };
    expect(await undo("abort", { selection: noRow })).toMatchObject({ applied: false, actions: 0 });
    expect([await read(), await actions()]).toMatchObject([subject.changed, [{ status: "committed" }]]);

    await write(PERSONS);
    const skipped = await undo("skip", { selection });
    expect(skipped).toMatchObject({ applied: true, actionsLeft: 1, conflictCount: 1 });
    expect([await read(), await actions()]).toMatchObject([PERSONS, [{ status: "partly-undone" }]]);
    const [{ id }] = skipped.conflicts;
    expect(await undo()).toMatchObject({ blocked: true, conflicts: [{ id }] });

    const choose = (choice) => undo("abort", { resolutions: new Map([[id, choice]]) });
    await expect(choose("subtract")).rejects.toThrow("does not offer");
    expect(await choose("keep")).toMatchObject({ ...APPLIED, actionsLeft: 0, resolved: [id] });
    expect([await read(), await actions()]).toMatchObject([PERSONS, [{ status: "undone" }]]);
    expect(await redo()).toMatchObject(APPLIED);
    expect(await choose("restore")).toMatchObject({ applied: !subject.cannotOverwrite });
    expect(await read()).toBe(subject.cannotOverwrite ? PERSONS : OLD);
  });

  test("an undo that is killed halfway is finished by the next", async () => {
    const { id, actions, read, undo } = await afterChange();
    await killUndo(id, subject.id);
    expect(await actions()).toMatchObject([{ status: "committed" }]);
    expect(await undo()).toMatchObject(APPLIED);
    expect([await read(), await actions()]).toMatchObject([OLD, [{ status: "undone" }]]);
  });

  test("a new home undoes it from a backup, once a person has cleared the fence", async () => {
    const { id, read } = await afterChange();
    const [home, store] = [await restoredHome(), resource.type.store?.name];
    await expect(home.undo(id)).rejects.toThrow("fenced");
    expect(home.filled.includes(store!)).toBe(subject.images === "archive");
    await expect(home.plan({ rebuild: [store ?? subject.id] })).rejects.toThrow(NOT_REBUILT[subject.images]);

    await home.reconcile();
    expect(await home.undo(id)).toMatchObject(APPLIED);
    expect([await read(), await home.verify()]).toMatchObject([OLD, { intact: true }]);
  });
});

test("an undo of several resources changes none while one has a conflict or is out of reach, and resumes after a kill", async () => {
  const [name, run] = [newName(), await scene.newRun()];
  const subjects = SUBJECTS.filter(({ id }) => id === "postgres" || id === "s3" || id === "project");
  const read = () => Promise.all(subjects.map((subject) => subject.read(scene, name)));
  for (const subject of subjects) await subject.write(scene, name, OLD);
  for (const subject of subjects) await subject.change(scene, run, name);
  await run.actions();

  const withoutDatabase = openResources({ ledger, settings: scene.settings });
  onTestFinished(() => withoutDatabase.close());
  expect(
    await applyUndo(ledger, withoutDatabase, { id: run.id, direction: "undo", onConflict: "abort" }),
  ).toMatchObject({
    blocked: true,
    conflicts: [{ reason: expect.stringContaining("BELAY_BACKEND_URL is not set") }],
  });
  await subjects.at(-1)!.write(scene, name, PERSONS);
  expect(await run.undo()).toMatchObject({ blocked: true, conflictCount: 1 });
  expect(await read()).toEqual([AGENTS, AGENTS, PERSONS]);

  await subjects.at(-1)!.write(scene, name, AGENTS);
  await killUndo(run.id, "s3");
  expect(await read()).toEqual([OLD, OLD, AGENTS]);
  expect(await run.undo()).toMatchObject({ applied: true, actions: 2, conflicts: [] });
  expect(await read()).toEqual([OLD, OLD, OLD]);
  expect(await run.redo()).toMatchObject({ applied: true, actions: 3, conflicts: [] });
  expect(await read()).toEqual([AGENTS, AGENTS, AGENTS]);

  expect(await run.undo("abort", { selection: { tables: [scene.direct.Bucket] } })).toMatchObject(APPLIED);
  expect(await read()).toEqual([AGENTS, OLD, AGENTS]);
  expect(await run.undo("abort", { selection: { columns: ["body"] } })).toMatchObject(APPLIED);
  expect(await read()).toEqual([OLD, OLD, AGENTS]);
});

test("a tool call that can only be compensated is not redone, nor compensated from a backup, which may have forgotten that it was", async () => {
  const run = await scene.newRun();
  const order = () => callTool(scene, run, scene.direct.shop, "order", { key: "a" });
  await signApproval(ledger, scene.signer, await pendingApproval(ledger, /apr_\w+/.exec(await order())![0]));
  expect(await order()).toContain("no-a");
  const home = await restoredHome();

  expect(await run.undo()).toMatchObject({ applied: true });
  const refusal = (reason) => ({ blocked: true, conflicts: [{ reason: expect.stringContaining(reason) }] });
  expect(await run.redo()).toMatchObject(refusal("is not sent again"));
  await home.reconcile();
  expect(await home.undo(run.id)).toMatchObject(refusal("not declared repeatable"));
  expect(readFileSync(scene.direct.shop.command.at(-1)!, "utf8").match(/"cancel"/g)).toHaveLength(1);
});
