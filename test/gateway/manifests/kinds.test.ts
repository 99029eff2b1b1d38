import { once } from "node:events";
import { chmodSync, existsSync, lstatSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import Database from "better-sqlite3";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Checkpoints } from "../../../capture/files/project/checkpoints.ts";
import { Gatekeeper } from "../../../gateway/path/gatekeeper.ts";
import { mutationsIn } from "../../../gateway/manifests/kinds/sqlite-statements.ts";
import { confine } from "../../../gateway/shell/confinement.ts";
import { inSqlite, makeProject, mutation, startManifests, removal } from "./scene.ts";

const reset = (to?) => ({ kind: "git-reset", path: ".", to });

async function withRepository() {
  const scene = await startManifests();
  scene.git("init", "-q");
  scene.write(".gitignore", "node_modules\napp.db*\n");
  scene.write("node_modules/left/index.js", "kept");
  scene.git("add", ".");
  scene.git("commit", "-qm", "first");
  scene.write("reports/q1.csv", "two");
  scene.write("new.txt", "new");
  scene.git("add", ".");
  scene.git("commit", "-qm", "second");
  return scene;
}

/** Another run's script, which could write anywhere in the project, has begun and not ended. */
async function openScript({ parts, ledger, settings, root }) {
  const checkpoints = new Checkpoints({ home: settings.home, ledger, settings });
  const { intent, evidence } = await checkpoints.take({ action: "act_script", root, opaque: true });
  const gatekeeper = new Gatekeeper(parts, "shell", (await ledger.startRun()).run.id);
  const record = { statements: [], effects: [], hazards: [], proof: null, approval: null };
  await gatekeeper.begin({ ...(await gatekeeper.preview({ ...evidence, effects: [] })), ...record }, intent);
  await checkpoints.close();
}

test("a link is deleted, and what it leads to is left alone", async () => {
  const scene = await startManifests();
  symlinkSync(scene.at("reports"), scene.at("latest"));
  const id = await scene.approved(removal("latest"));
  scene.write("reports/q2.csv", "later");
  expect((await scene.manifests.commit(id)).status).toBe("committed");
  expect([existsSync(scene.at("latest")), existsSync(scene.at("reports/q1.csv"))]).toEqual([false, true]);
  await scene.undo(id);
  expect(lstatSync(scene.at("latest")).isSymbolicLink()).toBe(true);
});

test("a SQLite mutation may generate values and hold a trigger", async () => {
  const scene = await startManifests();
  const sql = `create table log (what); create trigger noted after update on account begin insert into log values (';'); end;
    update account set note = hex(randomblob(8)), balance = balance + 1 -- everyone`;
  const prepared = await scene.prepare(mutation(sql));
  expect(prepared.steps[0]?.effects.map(({ op, rows }) => [op, rows])).toEqual([
    ["update", 4],
    ["update", undefined],
    ["create", undefined],
  ]);
  expect(scene.balances()).toEqual([10, 20]);
  await scene.approve(prepared);
  expect((await scene.manifests.commit(prepared.id)).status).toBe("committed");
  expect(scene.balances()).toEqual([11, 21]);
  await scene.undo(prepared.id);
  expect(inSqlite(scene.at("app.db"), "select name from sqlite_schema")).toEqual(["account"]);
});

test("SQL is split where SQLite would split it", () => {
  const text = fc.string({ unit: fc.constantFrom(";", "'", '"', "--", "/*", "\n", " end", "a") });
  fc.assert(
    fc.property(fc.array(text, { minLength: 1 }), (values) => {
      const statements = values.map((value) => `insert into t values ('${value.replaceAll("'", "''")}')`);
      expect(mutationsIn(statements.join("; /* ; */ -- ;\r\n"))).toEqual(statements);
    }),
    { seed: 7 },
  );
});

test("git reset --hard runs nothing of the repository's, and undo brings back the commit and the edits", async () => {
  const scene = await withRepository();
  const [first, second] = [scene.git("rev-parse", "HEAD~1"), scene.git("rev-parse", "HEAD")];
  const marker = makeProject().at("ran");
  scene.write(".git/hooks/reference-transaction", `#!/bin/sh\ntouch ${marker}\n`);
  chmodSync(scene.at(".git/hooks/reference-transaction"), 0o755);
  scene.git("config", "core.fsmonitor", scene.at(".git/hooks/reference-transaction"));
  scene.write("reports/q1.csv", "unsaved");
  chmodSync(scene.at("reports/old/q0.csv"), 0o600);

  const id = await scene.approved(reset("HEAD~1"));
  expect(readFileSync(scene.at("reports/q1.csv"), "utf8")).toBe("unsaved");
  await openScript(scene);
  expect(await scene.manifests.commit(id)).toMatchObject({ status: "committed", reason: null });
  expect([scene.git("rev-parse", "HEAD"), existsSync(scene.at("new.txt"))]).toEqual([first, false]);
  expect(existsSync(marker)).toBe(false);
  expect(await scene.undo(id)).toMatchObject({ applied: true, irreversible: [] });
  expect([scene.git("rev-parse", "HEAD"), readFileSync(scene.at("reports/q1.csv"), "utf8")]).toEqual([
    second,
    "unsaved",
  ]);
});

test("a reset that cannot be rehearsed faithfully is refused", async () => {
  const scene = await withRepository();
  await expect(scene.prepare(reset("nowhere"))).rejects.toThrow("names no commit");
  scene.git("add", "-f", "node_modules");
  await expect(scene.prepare(reset())).rejects.toThrow(/node_modules, which has no image/);
  scene.write(".git/info/attributes", "*.csv filter=lfs\n");
  await expect(scene.prepare(reset())).rejects.toThrow("needs the git filter lfs");
});

test("a reset is refused where it would replace a SQLite database under its log", async () => {
  const scene = await withRepository();
  scene.git("add", "-f", "app.db");
  scene.git("commit", "-qm", "data");
  const writer = new Database(scene.at("app.db")).exec("delete from account");
  await expect(scene.prepare(reset())).rejects.toThrow("app.db, whose log is not empty");
  writer.close();
  expect((await scene.manifests.commit(await scene.approved(reset()))).status).toBe("committed");
  expect(scene.balances()).toEqual([10, 20]);
});

test("a file among git's objects has no image, so it stops a deletion, even if it came after the approval", async () => {
  const scene = await withRepository();
  scene.git("gc", "-q");
  const id = await scene.approved(removal(".git"));
  scene.write(".git/objects/mine/notes.txt", "only here");
  await expect(scene.prepare(removal(".git"))).rejects.toThrow("notes.txt lies among git's own files");
  expect(await scene.manifests.commit(id)).toMatchObject({
    status: "failed",
    reason: expect.stringContaining("notes.txt"),
  });
  expect(existsSync(scene.at(".git/objects/mine/notes.txt"))).toBe(true);
});

test("a socket in a folder stops its deletion, and is named", async () => {
  const scene = await startManifests();
  const server = createServer().listen(scene.at("reports/app.sock"));
  onTestFinished(() => void server.close());
  await once(server, "listening");
  await expect(scene.prepare(removal("reports"))).rejects.toThrow("reports/app.sock");
});

test("what is malformed, overlaps, or has no image is refused, and no approval is asked for", async () => {
  const scene = await startManifests();
  scene.write("lib/node_modules/a.js", "a");
  const refusals: [object[], string | RegExp][] = [
    [[], "needs an effect"],
    [Array.from({ length: 21 }, () => removal("a")), "at most 20"],
    [[{ kind: "shred" }], "No effect is of the kind shred"],
    [[{ ...removal("a"), force: true }], "Effect 1 is malformed"],
    [[removal("missing")], "There is nothing at"],
    [[removal("reports/old"), removal("reports")], "Effects 1 and 2 overlap"],
    [[removal("lib")], /node_modules .* no image/],
    [[removal("reports"), mutation("attach 'x' as x")], /^Effect 2: .* cannot start with ATTACH/],
    [[mutation("update account set balance = -1")], "CHECK constraint failed"],
    [[mutation("delete from a", "reports/q1.csv")], "is not a SQLite database"],
    [[mutation("delete from approval", join(scene.settings.home, "ledger.sqlite"))], "is Belay's own"],
  ];
  for (const [effects, message] of refusals) await expect(scene.prepare(...effects)).rejects.toThrow(message);
  expect(await scene.ledger.pendingApprovals()).toEqual([]);
});

test("a sandboxed run reaches only its own folder, even through a link that is made after the approval", async () => {
  const [scene, other] = [await startManifests(), makeProject()];
  confine(scene.settings.home, scene.run, scene.root, false, [scene.at("app.db"), scene.at("reports/old")]);
  for (const effect of [mutation("delete from account"), removal("reports")])
    await expect(scene.prepare(effect)).rejects.toThrow("hidden or read-only");
  symlinkSync(other.root, scene.at("out"));
  for (const effect of [
    removal(other.at("reports")),
    removal("out/reports"),
    mutation("delete from account", "out/app.db"),
  ])
    await expect(scene.prepare(effect)).rejects.toThrow("outside the run's working directory");

  const id = await scene.approved(removal("reports/q1.csv"));
  renameSync(scene.at("reports"), scene.at("moved"));
  symlinkSync(other.at("reports"), scene.at("reports"));
  await expect(scene.manifests.commit(id)).rejects.toThrow("has changed since it was prepared");
  expect(existsSync(other.at("reports/q1.csv"))).toBe(true);
});
