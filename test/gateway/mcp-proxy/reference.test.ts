import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { confine } from "../../../gateway/shell/confinement.ts";
import { startShop } from "../path/held.ts";
import { commandLine } from "../../cli/belay.ts";
import { places, reference, startTools } from "./scene.ts";

const MAIN = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const person = (name, ...observations) => ({ name, entityType: "person", observations });
const knows = (from, to) => ({ from, to, relationType: "knows" });

async function memory(mode, declared = {}) {
  const at = places();
  const file = join(at.folder, "memory.jsonl");
  const seed = [person("ada", "counts", "writes"), person("bob", "bakes")].map((one) => ({ type: "entity", ...one }));
  writeFileSync(
    file,
    [...seed, { type: "relation", ...knows("bob", "ada") }].map((one) => JSON.stringify(one)).join("\n"),
  );
  const server = { command: reference("memory"), env: { MEMORY_FILE_PATH: file } };
  const scene = await startTools(at, { servers: { memory: { preset: "memory", ...server, ...declared } }, mode });
  const graph = () =>
    readFileSync(file, "utf8")
      .split("\n")
      .map((line) => JSON.parse(line))
      .map(({ observations = [], ...rest }) => JSON.stringify([rest, observations.toSorted()]))
      .toSorted();
  return { ...at, ...scene, server, file, graph };
}

test("every write of the memory server is undone and redone, and someone else's work is kept", async () => {
  const { connect, server, file, graph, undo, actions } = await memory("advise");
  const host = await connect(server);
  const before = graph();
  await Promise.all([
    host.call("create_entities", { entities: [person("cy", "sails"), person("bob", "ignored")] }),
    host.call("create_relations", { relations: [knows("cy", "bob")] }),
    host.call("add_observations", { observations: [{ entityName: "bob", contents: ["sings", "bakes"] }] }),
    host.call("delete_observations", { deletions: [{ entityName: "bob", observations: ["bakes"] }] }),
    host.call("delete_entities", { entityNames: ["ada"] }),
    host.call("create_relations", { relations: [knows("bob", "cy")] }),
    host.call("delete_relations", { relations: [knows("cy", "bob")] }),
  ]);
  const after = graph();
  expect(after).toHaveLength(3);
  expect((await actions()).map(({ status, band }) => `${status} ${band}`)).toEqual(
    Array(7).fill("committed automatic"),
  );
  expect(await undo()).toMatchObject({ applied: true });
  expect(graph()).toEqual(before);
  expect(await undo({ direction: "redo" })).toMatchObject({ applied: true });
  expect(graph()).toEqual(after);

  writeFileSync(file, readFileSync(file, "utf8").replace('"sails"', '"sails","by a colleague"'));
  expect(await undo()).toMatchObject({ applied: false, conflicts: [{ key: { name: "cy" } }] });
  await undo({ onConflict: "skip" });
  expect(graph()).toEqual(before.toSpliced(2, 0, expect.stringMatching(/"cy".*\["by a colleague"\]/)));
});

test("guarantee mode passes a memory write after a rehearsal, and holds one that goes to another store", async () => {
  const { connect, server, file, actions } = await memory("guarantee");
  const [host, stray] = await Promise.all([
    connect(server),
    connect({ ...server, env: { MEMORY_FILE_PATH: `${file}2` } }),
  ]);
  expect((await host.call("delete_entities", { entityNames: ["ada"] })).text).not.toContain("belay");
  expect((await actions())[0]).toMatchObject({ score: 100, proof: { drilled: true } });
  expect((await stray.call("create_entities", { entities: [person("cy")] })).text).toMatch(/held.*MEMORY_FILE_PATH/);
});

test("a rehearsal finds an inverse that does not work", async () => {
  const { records } = JSON.parse(readFileSync(new URL("../../../presets/tools/memory.json", import.meta.url), "utf8"));
  const entity = { ...records.entity, remove: { tool: "read_graph" } };
  const { connect, server, graph } = await memory("guarantee", { records: { entity } });
  const before = graph();
  const { text } = await (await connect(server)).call("create_entities", { entities: [person("cy")] });
  expect(text).toMatch(/held.*did not bring back the before-state/);
  expect(graph()).toEqual(before);
});

test("in a sandbox, the filesystem server's writes are saved only in the project", async () => {
  const at = places();
  const { connect, run } = await startTools(at, {
    mode: "guarantee",
    rules: [{ id: "env", match: { path: ".env" }, verdict: "block" }],
  });
  confine(at.home, run, at.root);
  symlinkSync(at.folder, join(at.root, "up"));
  const host = await connect({ command: [...reference("filesystem"), at.folder] });
  const write = async (path) => (await host.call("write_file", { path, content: "x" })).text;
  expect(await write(join(at.root, "a"))).toContain("Successfully");
  for (const path of [join(at.folder, "b"), join(at.root, "up/b"), "b"])
    expect(await write(path)).toContain("held for approval");
  expect(await write(join(at.home, "tools.json"))).toMatch(/blocked.*belongs to Belay/);
  expect((await host.call("read_multiple_files", { paths: ["a", ".env"] })).text).toContain("rule env");
  expect(existsSync(join(at.folder, "b"))).toBe(false);
});

test("with no gateway, a stock client's writes through the filesystem server are proved, and belay undo takes them back", async () => {
  const { root } = places();
  const at = (name) => join(root, name);
  const bytes = Buffer.from([0xff, 0, 13, 10]);
  writeFileSync(at("data.bin"), bytes);
  for (const name of ["notes.md", "caf\u00e9"]) writeFileSync(at(name), "draft\n");
  const belay = commandLine({ BELAY_GATE: "guarantee" });
  const client = new Client({ name: "test", version: "1" });
  const args = [MAIN, "mcp", "--", ...reference("filesystem"), root];
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args, cwd: root, env: belay.env, stderr: "ignore" }),
  );
  onTestFinished(() => client.close());
  for (const [name, given] of [
    ["write_file", { path: at("data.bin"), content: "text" }],
    ["write_file", { path: at("cafe\u0301"), content: "text" }],
    ["edit_file", { path: at("notes.md"), edits: [{ oldText: "draft", newText: "final" }] }],
    ["create_directory", { path: at("old/2030") }],
    ["move_file", { source: at("notes.md"), destination: at("old/2030/notes.md") }],
  ] as const)
    expect(await client.callTool({ name, arguments: given })).not.toHaveProperty("isError");
  expect(readFileSync(at("old/2030/notes.md"), "utf8")).toBe("final\n");

  const listed = await belay.json("runs");
  await belay.json("undo", (listed.runs ?? listed)[0].id, "--yes");
  expect(readdirSync(root).toSorted()).toEqual(["caf\u00e9", "data.bin", "notes.md"]);
  expect(readFileSync(at("data.bin"))).toEqual(bytes);
  for (const name of ["notes.md", "caf\u00e9"]) expect(readFileSync(at(name), "utf8")).toBe("draft\n");
});

test("an approval lets one exact call through, and one undo covers rows and records", async () => {
  await using shop = await startShop();
  const [at, { home }] = [places(), shop.settings];
  const file = join(at.folder, "memory.jsonl");
  const server = { command: reference("memory"), env: { MEMORY_FILE_PATH: file } };
  const servers = { memory: { preset: "memory", ...server } };
  const rules = [{ id: "new", match: { tool: "create_*" }, verdict: "require_approval" }];
  const { connect, undo } = await startTools(
    { ...at, home },
    { servers, rules, database: shop.database, parent: shop.run },
  );
  const host = await connect(server);
  const create = async (name) => (await host.call("create_entities", { entities: [person(name)] })).text;
  await shop.agent.query("insert into item values (21, 'new')");
  await shop.approve(/apr_\w+/.exec(await create("cy"))?.[0]);
  expect(await create("di")).toContain("held for approval");
  expect(await create("cy")).not.toContain("belay");
  expect(await create("cy")).toContain("held for approval");
  expect(readFileSync(file, "utf8")).toContain("cy");

  expect(await undo({ id: shop.run })).toMatchObject({ applied: true });
  expect([await shop.count(), readFileSync(file, "utf8")]).toEqual([20, ""]);
});

test("an undo starts no other server than the one that was changed", async () => {
  const { connect, server, undo, home, graph } = await memory("advise");
  await (await connect(server)).call("delete_entities", { entityNames: ["ada"] });
  const after = graph();
  const servers = {
    memory: { preset: "memory", command: server.command, env: { MEMORY_FILE_PATH: join(home, "other") } },
  };
  writeFileSync(join(home, "tools.json"), JSON.stringify({ version: 1, servers }));
  const { applied, conflicts } = await undo();
  expect([applied, conflicts[0]?.reason]).toEqual([false, expect.stringContaining("reaches it in another way")]);
  expect(graph()).toEqual(after);
});
