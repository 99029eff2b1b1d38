import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { classifyWrite } from "../../../gateway/shell/classify/classify.ts";
import { makeProject } from "./project.ts";

const { home, root, context, read, kinds } = makeProject();
const effects = (command: string) => read(command).effects.map(({ op, path }) => `${op} ${path?.replace(home, "~")}`);
const reasons = (command: string) => read(command).pauses.map(({ reason }) => reason.replaceAll(home, "~"));

test("effects name resolved paths, for reads too", () => {
  expect(effects("cat thesis .e* > near/x")).toEqual([
    "put ~/app/lib/deep/x",
    "select ~/papers/thesis.txt",
    "select ~/app/.env",
  ]);
  expect(effects("mv todo.txt out")).toEqual(["delete ~/app/todo.txt", "put ~/app/out/todo.txt"]);
});

test("deleting a folder lists the files in it, so that a rule on one of them applies", () => {
  expect(effects("rm -r out")).toEqual(["delete ~/app/out", "delete ~/app/out/bundle.js"]);
});

test("touches are what it names inside the root", () => {
  expect(read("rm -r node_modules .git/objects /tmp/x").touches).toEqual([
    join(root, "node_modules"),
    join(root, ".git/objects"),
  ]);
  expect(read("find out -name '*.map' -delete").touches).toEqual([join(root, "out")]);
  expect(read("npm test && ./job.sh")).toMatchObject({ touches: [], opaque: ["npm", "./job.sh"] });
});

test("a reason names the real cause", () => {
  expect(reasons("rm -r away/x 2>/dev/null")).toEqual([
    "rm deletes ~/papers/x, which is outside the working directory",
  ]);
  expect(reasons('rm -r "$OUT"/*')).toEqual(["rm deletes $OUT/*, whose value is not known or may be empty"]);
  expect(reasons("git push origin main")).toEqual(["git push changes the protected branch main"]);
});

test("a reason holds no password", () => {
  const text = reasons(
    'psql postgres://u:hunter2@db.example.com/a -c "drop table t"; curl -d a "$BELAY_GATEWAY_URL"',
  ).join();
  expect(text).toContain("db.example.com");
  expect(text).not.toMatch(/hunter2|run-secret/);
});

test("a pause carries the command's words without its wrappers, when all are known", () => {
  expect(read("v=apply; timeout 9 terraform $v").pauses[0]?.words).toEqual(["terraform", "apply"]);
  expect(read("terraform apply $FLAGS").pauses).toEqual([{ kind: "remote", reason: expect.any(String) }]);
});

test("nothing is run", () => {
  read("touch a $(touch b) `touch c` <(touch d)");
  expect(["a", "b", "c", "d"].filter((name) => existsSync(join(root, name)))).toEqual([]);
});

test("the allow list covers one simple command, and never an attack on Belay", () => {
  const allow = [/^terraform /g, /^belay /];
  expect(kinds("terraform apply && cd / && terraform apply", { allow })).toEqual([]);
  expect(read("terraform apply", { allow }).readOnly).toBe(false);
  for (const rest of ["; rm -r /srv", " $(rm -r /srv)", " > /etc/motd"])
    expect(kinds(`terraform apply${rest}`, { allow })).toEqual(["outside"]);
  expect(kinds("belay thaw", { allow })).toEqual(["belay"]);
});

test("where the host hides the folder, removing needs an absolute path", () => {
  const unsure = { cwdIsCertain: false };
  for (const command of [
    "rm -r out",
    'rm -r "$PWD/out"',
    "cd lib && rm one.js",
    "git reset --hard",
    "find . -name a -delete",
  ]) {
    expect(read(command, unsure).pauses[0]?.reason, command).toContain("give an absolute path");
  }
  for (const command of [
    `rm -r ${root}/out`,
    `cd ${root} && rm -r out`,
    `git -C ${root} reset --hard`,
    "npm test",
    "cat todo.txt",
  ]) {
    expect(kinds(command, unsure), command).toEqual([]);
  }
});

test("without a run's variables, database and store clients reach the real thing", () => {
  const env = { ...context.env, BELAY_RUN: undefined };
  expect(kinds("psql -c 'delete from t'", { env })).toEqual(["remote"]);
  expect(kinds("aws s3 rm s3://a/b", { env })).toEqual(["remote"]);
});

test("kill is judged by what the process is", async () => {
  const idle = (...words: string[]) => {
    const child = spawn(process.execPath, ["-e", "console.log(); setTimeout(() => {}, 60000)", ...words]);
    onTestFinished(() => void child.kill());
    return once(child.stdout, "data").then(() => child.pid);
  };
  expect(kinds(`kill -TERM ${await idle("belay", "protect")}`)).toEqual(["belay"]);
  expect(kinds(`kill -TERM ${await idle("server")}`)).toEqual([]);
});

test("a BOM or CRLF hides nothing", () => {
  expect(kinds("\uFEFFrm -r /srv")).toEqual(["outside"]);
  expect(kinds("cd ..\r\nrm -r papers\r\n")).toContain("outside");
  expect(kinds("cd lib\r\nrm one.js\r\n")).toEqual([]);
});

test.each([
  ["characters", `echo ${"a".repeat(500_000)}`],
  ["characters", `a=aaaaaaaa; ${"a=$a$a; ".repeat(40)}`],
  ["levels of nesting", `${"( ".repeat(100)}ls${" )".repeat(100)}`],
  ["levels of nesting", `${"nohup ".repeat(100)}ls`],
  ["commands", "ls;".repeat(20_000)],
  ["(words|characters)", `echo ${"{a,b}".repeat(40)}`],
])("input past the limit on %s is refused", (unit, command) => {
  expect(reasons(command).join()).toMatch(new RegExp(`past the limit of \\d+ ${unit}`));
});

test("the host's file tools follow the same rules", () => {
  const kindsOf = (path: string) => classifyWrite(path, "put", context).pauses.map(({ kind }) => kind);
  expect(classifyWrite("near/[id] $x*.js", "update", context)).toMatchObject({
    pauses: [],
    touches: [join(root, "lib/deep/[id] $x*.js")],
  });
  expect(["thesis", "~/.bashrc", ".claude/settings.json", "/tmp/note"].map(kindsOf)).toEqual([
    ["outside"],
    ["outside"],
    ["belay"],
    [],
  ]);
  expect(classifyWrite("/etc/hosts", "select", context).readOnly).toBe(true);
});
