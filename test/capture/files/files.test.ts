import * as fs from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { ImageStore } from "../../../capture/files/store.ts";
import { checkRuns } from "../../../recovery/monitor.ts";
import { forgetRun } from "../../../recovery/retention.ts";
import { APPLIED, kindsOf, startProject, treeOf } from "./project.ts";

const FILES = String.raw`
  mkdir -p src/deep empty sealed ../outside && echo one > src/a && echo two > src/deep/b && echo kept > sealed/c
  echo odd > $'new\nline' && mkdir $'\xff\xfe' && echo raw > $'\xff\xfe/\xe9' && mkfifo pipe $'\xff\xfe/pipe'
  ln src/a twin && ln -s src/a link && ln -s $'\xff' dangling && ln -s ../outside out && echo theirs > ../outside/b
  echo KEY=1 > .env && chmod 600 .env && chmod 555 sealed && seq 400000 > large`;

test.each([
  ["the whole root is deleted", "chmod -R u+w . && cd .. && rm -r project"],
  ["files and folders swap", "rm -r src .env && echo file > src && mkdir -p .env/x && echo y > .env/x/y"],
  ["a folder becomes a link out of the project", "rm -r src/deep && ln -s ../../outside src/deep"],
  [
    "modes, links and a read-only folder change",
    "chmod 755 sealed && rm sealed/c && chmod 500 sealed src && ln -sf x link",
  ],
  ["a file is written through one of its hard links", "echo more >> twin && echo 1 >> large && rm pipe"],
])("undo and redo are exact when %s", async (_, command) => {
  const { act, undo, redo, tree, base } = await startProject(FILES);
  const [before, outside] = [tree(), treeOf(join(base, "outside"))];
  const action = await act(command, { drill: true });
  expect(action).toMatchObject({ status: "committed", band: "automatic", score: 100 });
  const after = tree();
  expect(await undo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(before);
  expect(await redo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(after);
  expect(treeOf(join(base, "outside"))).toEqual(outside);
});

test("a later edit is a conflict, which skip leaves and overwrite replaces", async () => {
  const { act, undo, redo, plan, sh, read, ledger, journal, root } = await startProject("echo 1 > a; echo 1 > b");
  const { id, effects } = await act("echo agent | tee a b; mkdir made");
  expect(effects.map(({ op, subject }) => `${op} ${subject}`)).toEqual([
    "update file a",
    "update file b",
    "put file made",
  ]);
  expect(await journal.rowsOf(id, 1)).toMatchObject([{ table: root, key: { path: "a" }, to: { size: "6" } }]);
  expect((await plan()).places).toEqual([{ noun: "file", place: root, restored: 0, replaced: 2, removed: 1 }]);
  sh("echo person | tee a made/theirs");
  expect(await checkRuns(ledger, journal)).toMatchObject([{ state: "degraded" }]);
  expect(kindsOf(await undo())).toEqual(["in-use made", "object-changed a"]);
  expect(read("b")).toBe("agent\n");
  await undo({ onConflict: "skip" });
  expect([read("a"), read("b"), read("made/theirs")]).toEqual(["person\n", "1\n", "person\n"]);
  await redo();
  sh("rm made/theirs");
  await undo({ onConflict: "overwrite" });
  expect(read("a")).toBe("1\n");
  await redo();
  expect(read("a")).toBe("person\n");
});

test("undo does not write through a link that someone put in a folder's place", async () => {
  const { act, undo, sh, base } = await startProject("mkdir src ../outside; echo 1 > src/a");
  await act("rm src/a");
  sh("rmdir src; ln -s ../outside src");
  expect(kindsOf(await undo({ onConflict: "overwrite" }))).toEqual(["parent-gone src/a"]);
  expect(fs.readdirSync(join(base, "outside"))).toEqual([]);
});

test("a write that keeps the size and the mtime is seen, and a command that changes nothing leaves nothing", async () => {
  const { act, undo, plan, read } = await startProject("echo 1 > a; touch -d 2020-01-01 a");
  await sleep(40);
  expect(await act("touch a; touch -d 2020-01-01 a; sleep 0.04")).toMatchObject({
    status: "committed",
    images: "none",
  });
  expect(await plan()).toMatchObject({ actions: 0 });
  await act("echo 2 > a; touch -d 2020-01-01 a");
  await undo();
  expect(read("a")).toBe("1\n");
});

test("what is left out lowers the band until it is seen to be unchanged, and undo leaves it", async () => {
  const { act, undo, read, root } = await startProject("mkdir -p node_modules/x; echo 1 | tee a node_modules/x/i");
  await sleep(15);
  expect(await act("echo 2 > a")).toMatchObject({ band: "automatic", foreseen: { band: "assisted" } });
  const named = await act("echo 3 > a", { touches: ["a"] });
  expect(named.foreseen.band).toBe("automatic");
  expect(named.proof.evidence.capture).toContain("node_modules");
  expect(await act("echo 2 > node_modules/x/i")).toMatchObject({ band: "impossible" });
  await sleep(40);
  const moved = await act("mkdir app; mv node_modules app/deps", { touches: ["node_modules", "app"] });
  expect(moved.foreseen.band).toBe("impossible");
  const result = await undo({ onConflict: "skip" });
  expect(result.irreversible[0].reasons[0]).toBe(
    `${root}/node_modules is left out for its size, so undo leaves what happened in it`,
  );
  expect([read("a"), read("app/deps/x/i")]).toEqual(["1\n", "2\n"]);
});

test("a new folder stays for its node_modules alone", async () => {
  const { act, undo, tree } = await startProject();
  await act("mkdir -p app/src; echo 1 > app/src/a");
  await act("mkdir app/node_modules");
  expect(await undo()).toMatchObject(APPLIED);
  expect(Object.keys(tree())).toEqual([".", "./app", "./app/node_modules"]);
});

test("a file over the size limit fails the proof, and is not removed when it was only moved", async () => {
  const { act, undo, tree } = await startProject("seq 1000 > big; echo 1 > a", { maxImageBytes: 1000 });
  const { band, foreseen } = await act("mv big moved; rm a", { touches: ["big", "moved", "a"] });
  expect([band, foreseen.proof.obligations.retention]).toEqual(["impossible", false]);
  expect(await undo()).toMatchObject(APPLIED);
  expect(Object.keys(tree())).toEqual([".", "./a", "./moved"]);
});

test.each(["/", homedir()])("%s is not walked", async (root) => {
  const { begin } = await startProject();
  const { band, reasons, proof } = await begin({ root });
  expect([band, proof.obligations.capture]).toEqual(["impossible", false]);
  expect(reasons[0]).toContain("too wide");
});

test("a narrow scope covers the named path, the folders made for it, and where its link leads", async () => {
  const { act, undo, tree } = await startProject(
    "mkdir node_modules; echo 1 > node_modules/i; ln -s node_modules/i link",
  );
  const before = tree();
  await act("mkdir -p a/b; echo 1 > a/b/c", { narrow: true, touches: ["a/b/c"] });
  const { band } = await act("echo 2 > link; echo 1 > other", { narrow: true, touches: ["link"] });
  expect(band).toBe("automatic");
  expect(await undo()).toMatchObject(APPLIED);
  expect(tree()).toEqual({ ...before, "./other": expect.any(String) });
});

test("a checkpoint is built again in a scratch folder, with the same digest", async () => {
  const { begin, checkpoints, sh, tree, base, root } = await startProject(`${FILES}; git init -q; git add src`);
  const [before, { action, taken }] = [tree(), await begin()];
  sh("echo changed >> src/a");
  const copy = join(base, "copy");
  await checkpoints.restoreInto(action, copy);
  expect(treeOf(copy)).toEqual(before);
  expect(await checkpoints.stateDigest({ root: copy })).toBe(taken.stateDigest);
  expect(await checkpoints.stateDigest({ root })).not.toBe(taken.stateDigest);
});

test("a damaged image stops an undo before it writes, fails a drill, and is then saved afresh", async () => {
  const { act, begin, undo, tree, home } = await startProject("echo first > a; echo second > b; echo third > c");
  await sleep(40);
  await act("rm a b");
  const store = new Database(join(home, "files/images.sqlite"));
  store.exec("update blob set bytes = x'00' where cast(bytes as text) in ('second' || char(10), 'third' || char(10))");
  store.close();
  expect((await begin({ drill: true })).proof.obligations.invertible).toBe(false);
  expect((await begin({ drill: true })).proof.obligations.invertible).toBe(true);
  expect(await undo()).toMatchObject({ applied: false });
  expect(Object.keys(tree())).toEqual([".", "./c"]);
  expect(kindsOf(await undo({ onConflict: "skip" }))).toEqual(["images-gone b"]);
  expect(Object.keys(tree())).toEqual([".", "./a", "./c"]);
});

test("forget and retention erase a run's images, and keep those that another run shares", async () => {
  const project = await startProject("echo s3cr3t > secret; echo c0mm0n | tee a b");
  const { act, ledger, journal, home, run, read } = project;
  const other = await project.newRun();
  const stored = () => fs.readFileSync(join(home, "files/images.sqlite"), "latin1");
  await act("rm secret a");
  await other.act("rm b");
  expect(stored()).toContain("s3cr3t");
  expect(fs.statSync(join(home, "files/images.sqlite")).mode & 0o077).toBe(0);
  await forgetRun(ledger, journal, run);
  expect(stored()).not.toContain("s3cr3t");
  expect(kindsOf(await project.undo())).toEqual(["images-gone undefined"]);
  await other.undo();
  expect(read("b")).toBe("c0mm0n\n");
  await other.begin();
  await sleep(5);
  expect(await journal.expire(new Date(Date.now() + 8 * 86_400e3), new Date())).toBe(1);
  // Closing the open action has just used the stat cache, which lasts for one more period.
  await sleep(5);
  await journal.expire(new Date(), new Date());
  expect(stored()).not.toContain("c0mm0n");
});

test("a store from a newer Belay is refused", async () => {
  const { home } = await startProject();
  const store = new ImageStore(home);
  store.sql("pragma user_version = 99").run();
  await store.close();
  expect(() => new ImageStore(home)).toThrow(/newer Belay/);
});
