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
import { inSqlite, mutation, openDesk, removal, statesOf } from "./desk.ts";

const MAIN = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));

test("an operator's commit is killed between two effects, and the next one takes the first back", async () => {
  const desk = await openDesk();
  const belay = commandLine({ BELAY_HOME: desk.settings.home });
  const effects = [removal(desk.at("reports")), mutation("delete from account", desk.at("app.db"))];
  desk.write("manifest.json", `\ufeff${JSON.stringify({ effects }, null, 2).replaceAll("\n", "\r\n")}`);
  const prepared = await belay.json("prepare", desk.at("manifest.json"));
  await desk.approve(prepared);

  const writer = new Database(desk.at("app.db")).exec("begin immediate");
  const child = spawn(process.execPath, [MAIN, "commit", prepared.id], { env: belay.env, stdio: "ignore" });
  const exited = once(child, "exit");
  const states = async () => statesOf(await desk.manifests.status(prepared.id));
  await vi
    .waitFor(async () => expect(await states()).toEqual(["applied", "sent"]), 30_000)
    .finally(() => child.kill("SIGKILL"));
  await exited;
  writer.close();
  expect(existsSync(desk.at("reports"))).toBe(false);
  // As it would lapse in a few seconds.
  inSqlite(join(desk.settings.home, "ledger.sqlite"), "delete from lease");

  const { status, stdout } = await belay.run("commit", prepared.id);
  expect([status, stdout]).toEqual([1, expect.stringContaining("interrupted. All that it had done was taken back")]);
  expect([existsSync(desk.at("reports/old/q0.csv")), desk.balances()]).toEqual([true, [10, 20]]);
});

test("an agent prepares and commits through the gateway, with no home of its own", async () => {
  const desk = await openDesk();
  const server = await startControlServer({
    settings: { host: "127.0.0.1", httpPort: 0 },
    metrics: createMetrics(() => ({})),
    routes: manifestRoutes(desk.ledger, () => desk.manifests),
    isReady: () => true,
  });
  onTestFinished(server.close);
  const agent = commandLine({ BELAY_GATEWAY_URL: `http://${desk.run}:${desk.password}@127.0.0.1:${server.port}` });
  const prepared = await agent.json("prepare", "--delete", desk.at("reports"));
  expect(await agent.run("commit", prepared.id)).toMatchObject({ status: 3, stderr: expect.stringContaining("held") });
  await desk.approve(prepared);
  expect(await agent.json("commit", prepared.id)).toMatchObject({ status: "committed", run: desk.run });
  expect([existsSync(desk.at("reports")), existsSync(agent.home)]).toEqual([false, false]);
});
