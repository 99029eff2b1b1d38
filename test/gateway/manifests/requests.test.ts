import { existsSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { command as prepare } from "../../../cli/commands/manifests/prepare.ts";
import { readManifest } from "../../../cli/manifest-file.ts";
import { Manifests } from "../../../gateway/manifests/manifests.ts";
import { makeProject, mutation, startManifests, removal } from "./scene.ts";

const drop = { kind: "drop-database", database: "archive" };

test("a manifest file may have comments, and a mistake in it is named by its line", () => {
  const { write, at } = makeProject();
  function read(text) {
    write("m.json", text);
    return readManifest(at("m.json"));
  }
  const saved = '\ufeff// why\r\n{"effects": [\r\n{"kind": "delete-file", "path": "a//b"}, /* last */\r\n]}';
  expect(read(saved)).toEqual({ effects: [removal("a//b")] });
  expect(() => read('{"effects": [{"path": "a",\n"path": "b"}]}')).toThrow('line 2: the key "path" is given twice');
  expect(() => read('{"effects": [{}\n{}]}')).toThrow("line 2: it is not valid JSON");
  expect(() => read("")).toThrow("holds no JSON");
});

test.each(["--sql", "--sqlite", "--git-reset", "--drop-database"])("a repeated %s is refused", (flag) => {
  prepare.configureOutput({ writeErr() {} });
  expect(() => prepare.parse([flag, "a", flag, "b"], { from: "user" })).toThrow("given twice");
});

test("a path that goes up from a link names the file that the shell would", async () => {
  const scene = await startManifests();
  scene.write("q1.csv", "another");
  symlinkSync("reports/old", scene.at("latest"));
  await scene.manifests.commit(await scene.approved(removal("latest/../q1.csv")));
  expect([existsSync(scene.at("reports/q1.csv")), existsSync(scene.at("q1.csv"))]).toEqual([false, true]);
});

test("a blocked DROP DATABASE reaches no server, and the refusal says how to allow it", async () => {
  const scene = await startManifests();
  await expect(scene.prepare(drop)).rejects.toThrow(/"builtin-drop", "verdict": "require_approval".*BELAY_POLICY_FILE/);
});

test("a SQLite database that a rule protects is not rehearsed on, so no error quotes it", async () => {
  const scene = await startManifests({ rules: [{ id: "private", match: { path: ["**/app.db"] }, verdict: "block" }] });
  const quoting = mutation("update account set note = json_extract('{}', 'balance ' || balance)");
  await expect(scene.prepare(quoting)).rejects.toThrow("(rule private)");
});

test("an agent cannot have a database dumped and restored by a role other than its own", async () => {
  const { parts, run } = await startManifests({ rules: [{ id: "builtin-drop", verdict: "require_approval" }] });
  function prepare(admin, isOperator) {
    const urls = { backendUrl: "postgresql://app@127.0.0.1/shop", adminUrl: `postgresql://${admin}@127.0.0.1/shop` };
    const reachable = () => Promise.reject(new Error("it went on to the server"));
    const manifests = new Manifests({ ...parts, settings: { ...parts.settings, ...urls }, reachable });
    return manifests.prepare({ effects: [drop] }, { run, isOperator });
  }
  await expect(prepare("owner", false)).rejects.toThrow("Only an operator");
  await expect(prepare("owner", true)).rejects.toThrow("went on to the server");
  await expect(prepare("app", false)).rejects.toThrow("went on to the server");
});
