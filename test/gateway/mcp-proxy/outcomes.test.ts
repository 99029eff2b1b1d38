import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { installation } from "../../../gateway/shell/installation.ts";
import { readToolsFile } from "../../../capture/tool/declarations.ts";
import { confine } from "../../../gateway/shell/confinement.ts";
import { scratchFile } from "../../support/folder.ts";
import { places, SHOP, startTools } from "./scene.ts";

const order = {
  effect: "external",
  secrets: ["card"],
  idempotencyKey: "/key",
  compensate: { tool: "cancel", arguments: { number: { $: "/result/number" } } },
  verify: {
    tool: "status",
    arguments: { key: { $: "/arguments/key" } },
    applied: { at: "/found", equals: true },
    notApplied: { at: "/found", equals: false },
  },
};

async function shop({ mode = "advise", logIn = "folder", ...declared } = {} as Record<string, string>) {
  const at = places();
  const log = join(at[logIn], "log");
  const command = [...SHOP, log];
  const servers = { shop: { command, settlesWithin: "0", tools: { order }, ...declared } };
  const scene = await startTools(at, { servers, mode });
  const statuses = async () => (await scene.actions()).map(({ status }) => status);
  const cancelled = () => [...readFileSync(log, "utf8").matchAll(/"cancel".*"(no-\w+)"/g)].map(([, number]) => number);
  return { ...at, ...scene, statuses, cancelled, host: await scene.connect({ command }) };
}

test("a compensated call is assisted, and undo compensates each once, newest first", async () => {
  const { host, actions, undo, cancelled, statuses } = await shop();
  await host.call("order", { key: "a", card: "4242-4242" });
  await host.call("order", { key: "b" });
  await host.call("order", { key: "c", drops: true });
  expect(await statuses()).toEqual(["committed", "committed", "failed"]);
  expect((await actions())[0]).toMatchObject({ band: "assisted", statements: ['order {"key":"a"}'] });

  expect(await undo()).toMatchObject({ applied: true, places: [{ noun: "compensated call", removed: 2 }] });
  await undo().catch(() => {});
  expect(cancelled()).toEqual(["no-b", "no-a"]);
  expect(await undo({ direction: "redo" })).toMatchObject({ applied: false, blocked: true });
});

test("a call that goes on as a task is pending until its result comes, and undo compensates it", async () => {
  const compensate = {
    ...order.compensate,
    arguments: { task: "completed", key: "undo", ...order.compensate.arguments },
  };
  const { host, statuses, undo, cancelled } = await shop({ tools: { order: { effect: "external", compensate } } });
  const { taskId } = await host.call("order", { key: "polled", task: "completed", pauseMs: 30_000 });
  expect(await statuses()).toEqual(["pending"]);
  while ((await host.ask("tasks/get", { taskId })).result.status === "working");
  expect(await statuses()).toEqual(["committed"]);

  await host.call("order", { key: "forgotten", task: "completed" });
  await host.call("order", { key: "old", task: "completed", old: true });
  await host.call("order", { key: "failed", task: "failed" });
  await expect.poll(statuses, { timeout: 10_000 }).toEqual(["committed", "committed", "committed", "failed"]);
  expect(await undo()).toMatchObject({ applied: true });
  expect(cancelled()).toEqual(["no-old", "no-forgotten", "no-polled"]);

  await host.call("order", { key: "cancelled", task: "cancelled" });
  await host.call("order", { key: "endless", task: "working" });
  await expect.poll(async () => (await statuses()).slice(4), { timeout: 10_000 }).toEqual(["unknown", "pending"]);
  await host.close();
  expect((await statuses()).slice(4)).toEqual(["unknown", "unknown"]);
});

test("a timeout and a dead server leave a call unknown, until its verification tells", async () => {
  const { host, ledger, statuses, sync, undo, cancelled } = await shop({ timeout: "1s" });
  void host.call("order", { key: "lost", hangs: true, drops: true });
  await expect.poll(statuses).toEqual(["unknown"]);
  expect((await host.call("order", { key: "made", card: "4242", dies: true })).text).toContain("not known whether");
  expect(await statuses()).toEqual(["unknown", "unknown"]);
  const { intent } = (await ledger.journal.lapsed())[1]!;
  expect(intent).toMatchObject({ idempotencyKey: "made", digest: expect.stringMatching(/^\w{64}$/) });
  expect(JSON.stringify(intent)).not.toContain('"card"');

  await sync();
  expect(await statuses()).toEqual(["failed", "committed"]);
  await undo();
  expect(cancelled()).toEqual(["no-made"]);
});

test("an error that reports a timeout is no proof of failure", async () => {
  const { host, statuses } = await shop();
  await host.call("order", { key: "a", drops: true, fails: "Out of stock" });
  await host.call("order", { key: "b", drops: true, fails: "Request timed out" });
  expect(await statuses()).toEqual(["failed", "unknown"]);
});

test("a call's saved files vouch for nothing else that it writes, and Belay's own are refused", async () => {
  const at = places();
  const command = [...SHOP, join(at.folder, "log")];
  const note = { effect: "update", paths: [{ at: "/path", op: "put" }], sql: ["/sql"], capture: "files" };
  const { connect, actions } = await startTools(at, { servers: { shop: { command, tools: { note } } } });
  const host = await connect({ command });
  const path = join(at.root, "notes");
  await host.call("note", { path, sql: "select 1" });
  await host.call("note", { path, sql: "delete from t where id = 1" });
  expect((await actions()).map(({ band }) => band)).toEqual(["automatic", "impossible"]);
  for (const own of [join(at.home, "tools.json"), join(installation(), "new.js")])
    expect((await host.call("note", { path: own, drops: true })).text).toContain("belongs to Belay");
});

test("a rule can match every call that has no plainer operation", async () => {
  const at = places();
  const { connect } = await startTools(at, { rules: [{ id: "no-calls", match: { op: "call" }, verdict: "block" }] });
  const host = await connect({ command: [...SHOP, join(at.folder, "log")] });
  expect((await host.call("order", { key: "a" })).text).toContain("no-calls");
  expect((await host.call("status", { key: "a" })).text).toContain('"found":false');
});

test("guarantee mode holds a call that can only be compensated", async () => {
  const { host } = await shop({ mode: "guarantee" });
  expect((await host.call("order", { key: "a" })).text).toMatch(/held for approval.*compensated by cancel/);
});

test("Belay never starts a server that the sandbox can change", async () => {
  const { host, home, root, run, actions, undo, cancelled } = await shop({ logIn: "root" });
  confine(home, run, root);
  await host.call("order", { key: "a" });
  expect((await actions())[0]).toMatchObject({
    band: "impossible",
    reasons: [expect.stringContaining("sandbox can change")],
  });
  await undo().catch(() => {});
  expect(cancelled()).toEqual([]);
});

test.each([
  ['{"version": 2, "servers": {}}', "newer Belay"],
  ['{"version": 1,\r\n"servers": {"a": {"comand": ["x"]}}}', "line 2: servers.a: Unrecognized key"],
  ['{"version": 1, "servers": {"a": {}}}', '"command" or "url"'],
  ['{"version": 1, "servers": {"a": {"command": ["x"], "preset": "../x"}}}', "one of filesystem, memory"],
  [
    '{"version": 1, "servers": {"a": {"command": ["x"], "tools": {"t": {"effect": "delete", "capture": [{"record": "r", "where": {}}]}}}}}',
    'no record "r"',
  ],
])("a broken tools file is refused with its line and cause: %#", (text, cause) => {
  expect(() => readToolsFile(scratchFile("tools.json", `\uFEFF${text}`))).toThrow(cause);
});
