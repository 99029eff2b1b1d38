import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { classifyWrite } from "../../../gateway/shell/classify/classify.ts";
import { makeProject } from "./project.ts";

const { root, kinds, context } = makeProject();
const home = join(root, "var/belay");
mkdirSync(home, { recursive: true });
writeFileSync(join(home, "gateway.json"), "{}");
const inProject = { ownPaths: [home], secretPaths: [home] };
const paused = (commands: string[]) => commands.filter((command) => kinds(command, inProject).includes("belay"));

test("nothing removes a home that lies in the project, or commits it", () => {
  const always = [
    "git clean -fdx",
    "git clean -fdX var",
    "git stash --all",
    "git add -f var",
    "rm -r var",
    "mv var old",
    "find . -mtime +1 -delete",
    "fd -e json -x rm",
    "git ls-files -o | xargs rm",
    "rsync -a --delete out/ ./",
    "rclone sync remote:site .",
  ];
  const unlessIgnored = ["git clean -fd", "git stash -u", "git add -A", "rg word"];
  const never = [
    "git clean -fdx out",
    "git clean -fdx -e var",
    "git clean -ndx",
    "git stash",
    "find . -name '*.orig' -delete",
  ];
  expect(paused([...always, ...unlessIgnored, ...never])).toEqual([...always, ...unlessIgnored]);
  writeFileSync(join(root, ".gitignore"), "/var/\n");
  expect(paused([...always, ...unlessIgnored, ...never])).toEqual(always);
});

test("a worktree that is given by its name is judged where it lies", () => {
  expect(kinds("git worktree remove --force app-fix")).toEqual(["outside"]);
  expect(kinds("git worktree move app-fix here")).toEqual(["outside"]);
  expect(kinds("git worktree remove --force trees/other")).toEqual([]);
});

test("a file tool may list the project and read the policy, but not the gateway's record", () => {
  const policy = join(root, "todo.txt");
  const pauses = (path: string) =>
    classifyWrite(path, "select", { ...context, ownPaths: [home, policy], secretPaths: undefined }).pauses.length;
  expect([root, policy, join(home, "gateway.json")].map(pauses)).toEqual([0, 0, 1]);
});
