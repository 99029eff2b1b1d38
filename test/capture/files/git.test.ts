import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { APPLIED, kindsOf, startProject } from "./project.ts";

const repository = (options = "") => `
  git init -q -b main --template= ${options} . && mkdir src && echo 1 | tee src/a b && echo .env > .gitignore
  git add . && git commit -qm first && git checkout -qb topic/x && echo t > t && git add t && git commit -qm topic
  git checkout -q main && git tag -a v1 -m v1 && git pack-refs --all && echo 2 >> src/a && git commit -qam second
  echo older > b && git stash -q && echo newer > b && git stash -q
  echo staged >> src/a && git add src && echo unstaged >> src/a && echo draft > notes && echo KEY=1 > .env`;
const GC = "git reflog expire --expire-unreachable=now --all && git gc -q --prune=now";
const STATE = `git fsck --no-dangling --no-reflogs; git symbolic-ref -q HEAD || git rev-parse HEAD; git for-each-ref
  git stash list -p; git diff --cached; git log -p --all`;

test.each([
  ["reset and clean", "git reset -q --hard HEAD~1 && git clean -qfdx"],
  ["checkout and a dropped stash", "git checkout -- . && git stash drop -q stash@{1}"],
  [
    "a deleted branch, tag and stash, then a gc",
    `git branch -D topic/x; git tag -d v1; git stash clear; git reset -q --hard; ${GC}`,
  ],
  ["a branch in a deleted one's way", "git branch -D topic/x && git checkout -qb topic && git commit -qam third"],
  ["deleting .git", "rm -rf .git"],
  ["deleting the objects", "rm -rf .git/objects"],
])("%s is undone", async (_, command) => {
  const { act, undo, redo, sh, tree } = await startProject(repository());
  const before = [sh(STATE), tree()];
  expect(await act(command, { drill: true })).toMatchObject({ score: 100 });
  const after = tree();
  expect(await undo()).toMatchObject(APPLIED);
  expect([sh(STATE), tree()]).toEqual(before);
  expect(await redo()).toMatchObject(APPLIED);
  expect(tree()).toEqual(after);
  expect(await undo()).toMatchObject(APPLIED);
  expect([sh(STATE), tree()]).toEqual(before);
});

test.each([
  ["", 2],
  ["--object-format=sha256", 4],
])("a later git status and gc are no conflict (%s index version %i)", async (options, version) => {
  const { act, undo, sh } = await startProject(`${repository(options)}; git update-index --index-version ${version}`);
  const before = sh(STATE);
  await act("git branch -D topic/x; git stash clear; git reset -q --hard HEAD~1");
  sh(`touch -d 2020-01-01 b; git status; ${GC}`);
  expect(await undo()).toMatchObject(APPLIED);
  expect(sh(STATE)).toBe(before);
});

test("someone's later commit is a conflict on the same branch, and is kept on another", async () => {
  const { act, undo, sh } = await startProject(repository());
  await act("git commit -qam agent");
  sh("git branch theirs $(git commit-tree -p HEAD -m theirs HEAD^{tree}); git commit -q --allow-empty -m later");
  expect(kindsOf(await undo())).toEqual(["object-changed .git/refs/heads/main"]);
  sh("git reset -q --soft HEAD~1");
  expect(await undo()).toMatchObject(APPLIED);
  expect(sh("git fsck --no-dangling; git log --format=%s -1; git log --format=%s -2 theirs")).toBe(
    "second\ntheirs\nagent\n",
  );
});

test("a repository that the run made goes, unless someone has worked in it", async () => {
  const { act, undo, redo, sh, tree } = await startProject();
  await act("git init -q -b main nested");
  await act("cd nested; echo 1 > a; git add a; git commit -qm first");
  await act("cd nested; git gc -q");
  expect(await undo()).toMatchObject(APPLIED);
  expect(Object.keys(tree({ skip: [] }))).toEqual(["."]);
  expect(await redo()).toMatchObject(APPLIED);
  sh("cd nested; git branch theirs");
  await undo({ onConflict: "skip" });
  expect(sh("cd nested; git fsck; git show theirs:a")).toBe("1\n");
});

test("a nested repository comes back after a commit and a deletion", async () => {
  const { act, undo, sh, tree } = await startProject(`git init -q; mkdir lib; cd lib; ${repository()}`);
  const before = [sh(`cd lib; ${STATE}; git reflog topic/x`), tree()];
  await act("cd lib; git commit -qam third");
  await act("rm -rf lib", { touches: ["lib"] });
  expect(await undo()).toMatchObject(APPLIED);
  expect([sh(`cd lib; ${STATE}; git reflog topic/x`), tree()]).toEqual(before);
});

test("a root below the top of its repository", async () => {
  const { act, undo, sh, tree, root } = await startProject(`${repository()}; echo edited > b`);
  const [before, below] = [[sh(STATE), tree()], join(root, "src")];
  await act("git reset -q --hard HEAD~1", { root: below, touches: [below] });
  expect(await undo()).toMatchObject(APPLIED);
  expect([sh(STATE), tree()]).toEqual(before);
});

test("a command that names one file, and has an effect on the working tree, is charged with both", async () => {
  const { act, undo, sh, tree, root } = await startProject(repository());
  const before = [sh(STATE), tree()];
  const effects = [{ tool: "shell", op: "update", subject: "files", path: root }];
  await act("rm notes; git reset -q --hard HEAD~1", { touches: ["notes"], effects });
  expect(await undo()).toMatchObject(APPLIED);
  expect([sh(STATE), tree()]).toEqual(before);
});

test("a linked worktree, whose replica does not lead back to the live repository", async () => {
  const { begin, undo, sh, base, checkpoints } = await startProject(
    `${repository()}; git worktree add -q ../linked topic/x`,
  );
  const [root, copy] = [join(base, "linked"), join(base, "copy")];
  const before = sh(`echo 2 >> t; git add t; ${STATE}; cat t`, root);
  const { action, finish, score } = await begin({ root, touches: [root], drill: true });
  expect(score).toBe(100);
  await checkpoints.restoreInto(action, copy);
  sh("git reset -q --hard HEAD~1", copy);
  expect(sh(`${STATE}; cat t`, root)).toBe(before);
  sh(`git reset -q --hard HEAD~1; ${GC}`, root);
  await finish();
  expect(await undo()).toMatchObject(APPLIED);
  expect(sh(`${STATE}; cat t`, root)).toBe(before);
});

test("the repository's hooks, filters and monitor never run, and its lock is respected", async () => {
  const { act, undo, sh, base, root } = await startProject(`${repository()}; mkdir .git/hooks
    printf '#!/bin/sh\\ntouch %s/../ran\\n' "$PWD" > .git/hooks/reference-transaction; chmod +x .git/hooks/*
    for key in core.fsmonitor filter.x.clean filter.x.smudge; do git config $key "$PWD/.git/hooks/reference-transaction"; done
    echo '* filter=x' > .gitattributes`);
  await act("rm .git/refs/heads/main .git/index b", { drill: true });
  sh("touch .git/index.lock");
  expect(kindsOf(await undo())).toEqual(["rejected .git/index"]);
  expect(existsSync(join(root, "b"))).toBe(false);
  sh("rm .git/index.lock");
  expect(await undo()).toMatchObject(APPLIED);
  expect(existsSync(join(base, "ran"))).toBe(false);
});

test("a stranger's file among git's objects keeps their deletion from being automatic", async () => {
  const { act, root } = await startProject("git init -q --template= . && echo mine > .git/objects/notes.txt");
  expect(await act("rm -rf .git", { touches: [join(root, ".git")] })).toMatchObject({ band: "assisted" });
});
