import { expect, test } from "vitest";
import { scratchFile } from "../../support/folder.ts";
import { makeProject } from "./project.ts";

const { root, read } = makeProject();

test.each([
  "git push origin topic",
  "git lfs push origin topic",
  "curl -X POST localhost:3000/reset",
  "git -C hooked commit -m x",
  "git -c core.hooksPath=lib commit -m x",
  "git grep -O./job.sh word",
  "git fetch --upload-pack=./job.sh ../site",
  "GIT_EXTERNAL_DIFF=./job.sh git diff",
  "find lib -name '*.txt' -exec truncate -s0 {} +",
  "cp -r out/. lib/",
  "PATH=./out:$PATH ls",
  "LD_PRELOAD=./a.so cat todo.txt",
  "sort --compress-program=./job.sh todo.txt",
  "sqlite3 app.db '.read change.sql'",
  "psql -h db.example.com -c 'select purge_orders()'",
])("passes, but may act where nothing is saved: %s", (command) => {
  const { pauses, opaque } = read(command);
  expect(pauses).toEqual([]);
  expect(opaque).not.toEqual([]);
});

test("what undo will not take back is said, without a pause", () => {
  const lasts = { pauses: [], lasting: [expect.any(String)] };
  expect(read(`rm ${scratchFile("report.txt", "kept")}`)).toMatchObject(lasts);
  expect(read("kill %1")).toMatchObject(lasts);
  expect(read("setfattr -n user.a -v b todo.txt")).toMatchObject(lasts);
  expect(read("echo > todo.txt", { cwdIsCertain: false })).toMatchObject(lasts);
  expect(read('d=$(mktemp -d); cp -r lib "$d"; rm -r "$d" todo.txt').lasting).toEqual([]);
});

test("git's bookkeeping puts only the repository at stake", () => {
  expect(read("GIT_EDITOR=true git commit -am x")).toMatchObject({ touches: [`${root}/.git`], opaque: [] });
  expect(read("git add . && git reset --hard").writesUnnamed).toBe(true);
});

test("a write somewhere in the project does not name all that is in it", () => {
  for (const command of ["git restore todo.txt", 'cp todo.txt "todo.$(date +%s)"', "find . -name '*.orig' -delete"]) {
    expect(read(command).touches).not.toContain(root);
    expect(read(command).writesUnnamed).toBe(true);
  }
});

test.each([
  ["sed -i.bak s/a/b/ todo.txt", "todo.txt.bak"],
  ["gzip todo.txt", "todo.txt.gz"],
  ["gunzip a.tgz", "a.tar"],
  ["zip -r all lib", "all.zip"],
])("%s is the author of %s", (command, file) => {
  expect(read(command).touches).toContain(`${root}/${file}`);
});
