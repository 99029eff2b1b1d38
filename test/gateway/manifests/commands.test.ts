import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { manifestRoutes } from "../../../control/manifests.ts";
import { createMetrics } from "../../../control/metrics.ts";
import { startControlServer } from "../../../control/server.ts";
import { commandLine } from "../../cli/belay.ts";
import { inSqlite, mutation, startManifests, removal, statesOf } from "./scene.ts";

const MAIN = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));

test("an operator's commit is killed between two effects, and the next one takes the first back", async () => {
  const scene = await startManifests();
  const belay = commandLine({ BELAY_HOME: scene.settings.home });
  const effects = [removal(scene.at("reports")), mutation("delete from account", scene.at("app.db"))];
  scene.write("manifest.json", `\ufeff${JSON.stringify({ effects }, null, 2).replaceAll("\n", "\r\n")}`);
  const prepared = await belay.json("prepare", scene.at("manifest.json"));
  await scene.approve(prepared);

  const writer = new Database(scene.at("app.db")).exec("begin immediate");
  const child = spawn(process.execPath, [MAIN, "commit", prepared.id], { env: belay.env, stdio: "ignore" });
  const exited = once(child, "exit");
  const states = async () => statesOf(await scene.manifests.status(prepared.id));
  await vi
    .waitFor(async () => expect(await states()).toEqual(["applied", "sent"]), 30_000)
    .finally(() => child.kill("SIGKILL"));
  await exited;
  writer.close();
  expect(existsSync(scene.at("reports"))).toBe(false);
  // As it would lapse in a few seconds.
  inSqlite(join(scene.settings.home, "ledger.sqlite"), "delete from lease");

  const { status, stdout } = await belay.run("commit", prepared.id);
  expect([status, stdout]).toEqual([1, expect.stringContaining("interrupted. All that it had done was taken back")]);
  expect([existsSync(scene.at("reports/old/q0.csv")), scene.balances()]).toEqual([true, [10, 20]]);
});

test("an agent prepares and commits through the gateway, with no home of its own", async () => {
  const scene = await startManifests();
  const server = await startControlServer({
    settings: { host: "127.0.0.1", httpPort: 0 },
    metrics: createMetrics(() => ({})),
    routes: manifestRoutes(scene.ledger, () => scene.manifests),
    isReady: () => true,
  });
  onTestFinished(server.close);
  const agent = commandLine({ BELAY_GATEWAY_URL: `http://${scene.run}:${scene.password}@127.0.0.1:${server.port}` });
  const prepared = await agent.json("prepare", "--delete", scene.at("reports"));
  expect(await agent.run("commit", prepared.id)).toMatchObject({ status: 3, stderr: expect.stringContaining("held") });
  await scene.approve(prepared);
  expect(await agent.json("commit", prepared.id)).toMatchObject({ status: "committed", run: scene.run });
  expect([existsSync(scene.at("reports")), existsSync(agent.home)]).toEqual([false, false]);
});
