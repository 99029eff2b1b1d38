import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Controller } from "../../../recovery/machines/controller.ts";
import { Registry } from "../../../recovery/machines/registry.ts";
import { forgetRun } from "../../../recovery/retention.ts";
import { places, SHOP, startTools } from "../../gateway/mcp-proxy/scene.ts";
import { log, preset, registryFile, startWebhook } from "./scene.ts";

const note = { effect: "update", paths: [{ at: "/path", op: "put" }], capture: "files" };
const keyed = { effect: "external", idempotencyKey: "/key" };
const verify = {
  tool: "status",
  arguments: { key: { $: "/arguments/key" } },
  applied: { at: "/found", equals: true },
  notApplied: { at: "/found", equals: false },
};

async function shop(order, file?: string, timeout = "300ms") {
  const at = places();
  const command = [...SHOP, join(at.folder, "log")];
  const scene = await startTools(at, {
    servers: { shop: { command, timeout, settlesWithin: "0", tools: { order, note } } },
  });
  const { ledger, resources } = scene;
  const controller = new Controller(new Registry(file), {
    ledger,
    resources: async () => resources,
    log,
    settings: { httpPort: 0 },
  }).start();
  onTestFinished(() => controller.close());
  const host = await scene.connect({ command });
  return {
    ...scene,
    host,
    path: join(at.root, "notes"),
    order: (given) => host.call("order", given),
    received: () => readFileSync(join(at.folder, "log"), "utf8").split('"name":"order"').length - 1,
    latest: async () => (await ledger.machines.current()).at(-1),
  };
}

test("a tool call that times out is verified: its retry is told, or goes ahead", async () => {
  const { order, received, latest } = await shop({ ...keyed, verify });
  const [made, lost] = [
    { key: "made", hangs: true },
    { key: "lost", hangs: true, drops: true },
  ];
  void order(made);
  await expect.poll(latest, { timeout: 5000 }).toMatchObject({ state: "done", retry: "applied" });
  expect(await order({ hangs: true, key: "made" })).toMatchObject({
    isError: true,
    text: expect.stringContaining("which was applied"),
  });
  void order(lost);
  await expect.poll(latest, { timeout: 5000 }).toMatchObject({ state: "done", retry: "free" });
  void order(lost);
  await expect.poll(received).toBe(3);
});

test("a host that gives up before Belay does has its retry held back all the same", async () => {
  const { order, received, host, path } = await shop({ ...keyed, verify }, undefined, "1m");
  void order({ key: "slow", hangs: true });
  void host.call("note", { path, hangs: true });
  await expect.poll(() => existsSync(path)).toBe(true);
  await expect.poll(received).toBe(1);
  await sleep(1000);
  expect((await order({ key: "slow", hangs: true })).text).toContain("whose outcome is not known yet");
  expect(received()).toBe(1);
  expect((await host.call("note", { path, hangs: true })).text).toContain("which was applied");
  expect(readFileSync(path, "utf8")).toBe("noted\n");
});

test("the files of a call that times out show whether it was applied, and undo covers a late write", async () => {
  const { host, path, latest, actions, undo } = await shop(keyed);
  const late = host.call("note", { path, hangs: true, drops: true, lateMs: 1200 });
  await expect.poll(latest, { timeout: 5000 }).toMatchObject({ state: "done", retry: "free" });
  await late;
  expect(await actions()).toMatchObject([{ status: "committed" }]);

  void host.call("note", { path, hangs: true, drops: true });
  await expect.poll(async () => (await actions())[1]?.status, { timeout: 5000 }).toBe("failed");
  await host.close();
  expect(await undo()).toMatchObject({ applied: true });
  expect(existsSync(path)).toBe(false);
  expect(await actions()).toMatchObject([{ status: "undone" }, { status: "failed" }]);
});

test("a server that dies with no verification declared leaves the run contained", async () => {
  const { order, latest, connect } = await shop(keyed, registryFile(preset("tool-call", "mcp.call")));
  await order({ key: "a", dies: true });
  await expect.poll(latest, { timeout: 5000 }).toMatchObject({ state: "with-a-person", contained: true });
  const host = await connect({ command: [...SHOP, join(places().folder, "log")] });
  expect((await host.call("order", { key: "b" })).text).toContain("the run is contained");
});

test("a machine's own retry bears the same key, and its success is not taken on trust", async () => {
  const hook = await startWebhook({ verify: ["not-applied", "not-applied", "applied"] });
  const file = registryFile(preset("purchase-request", "shop.order"), {
    tools: { "shop.order": "order" },
    handlers: { "purchasing.look-up": hook.handler("verify"), "purchasing.file-again": hook.handler("retry") },
  });
  const { order, latest, received, ledger, resources, run } = await shop(keyed, file);
  const given = { key: "po-17", hangs: true, drops: true };
  void order(given);
  await expect.poll(latest, { timeout: 5000 }).toMatchObject({ state: "done", retry: "applied" });
  expect(hook.calls("retry")).toMatchObject([{ idempotencyKey: "po-17" }, { idempotencyKey: "po-17" }]);
  expect([(await order(given)).text, received()]).toEqual([expect.stringContaining("which was applied"), 1]);

  async function remembered() {
    const { id, keys } = (await latest())!;
    const steps = (await ledger.machines.history(id)).filter(({ producer }) => producer === "handler");
    return [keys.idempotencyKey, steps.some(({ notes }) => notes.length > 0)];
  }
  expect(await remembered()).toEqual(["po-17", true]);
  await forgetRun(ledger, resources, run);
  expect(await remembered()).toEqual([undefined, false]);
});
