import { expect, onTestFinished, test, vi } from "vitest";
import { createLogger } from "../../base/log.ts";
import { alertOnWorsening } from "../../recovery/alerts.ts";
import { monitorRounds } from "../../recovery/monitor-rounds.ts";
import { checkRuns } from "../../recovery/monitor.ts";
import { forgetRun } from "../../recovery/retention.ts";
import { inBackground } from "../../recovery/upkeep.ts";
import { startProject } from "../capture/files/project.ts";
import { startGateway } from "../support/gateway.ts";

const log = createLogger("silent");

function startMonitor(ledger, resource) {
  const planning = vi.spyOn(resource, "planUndo");
  const round = monitorRounds(ledger, [inBackground(resource, ledger)]);
  const alerts: string[] = [];
  const alert = (results) =>
    alertOnWorsening(results, { ledger, log, settings: { httpPort: 0 }, onAlert: ({ state }) => alerts.push(state) });
  /** Gives the rounds, counted from now, in which it planned. */
  async function rounds(count: number) {
    const planned: number[] = [];
    for (let at = 1; at <= count; at++) {
      planning.mockClear();
      await alert(await round());
      if (planning.mock.calls.length > 0) planned.push(at);
    }
    return planned;
  }
  return { rounds, planning, alerts, once: async () => alert(await checkRuns(ledger, resource)) };
}

/** A run that made so many files, and that the monitor has just planned for the first time since it became idle. */
async function idleRun(files: number) {
  const project = await startProject("echo old > a");
  await project.act(`echo agent > a; touch $(seq ${files - 1})`);
  const monitor = startMonitor(project.ledger, project.journal.get("project"));
  expect(await monitor.rounds(21)).toHaveLength(21);
  return { ...project, ...monitor };
}

test("a small run is planned in every round, however long it is idle", async () => {
  expect(await (await idleRun(5)).rounds(30)).toHaveLength(30);
});

test("a large idle run is planned less often, and its decay is still reported", async () => {
  const { rounds, alerts, sh } = await idleRun(110);
  expect(await rounds(6)).toEqual([3, 6]);
  sh("echo person > a");
  await rounds(3);
  expect(alerts).toEqual(["degraded"]);
});

test("it is planned at once when an hour has passed, or another monitor has found something", async () => {
  const { rounds, alerts, once, sh } = await idleRun(110);
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 3600e3);
  onTestFinished(() => clock.mockRestore());
  expect(await rounds(2)).toEqual([1]);
  sh("echo person > a");
  await once();
  expect(await rounds(4)).toEqual([1, 4]);
  expect(alerts).toEqual(["degraded"]);
});

test("a run that acts again is watched closely again, and one that is forgotten is lost at once", async () => {
  const { rounds, act, ledger, journal, run } = await idleRun(110);
  await act("echo again > a");
  expect(await rounds(22)).toHaveLength(21);
  await forgetRun(ledger, journal, run);
  await rounds(1);
  expect(await ledger.monitorState(run)).toBe("lost");
});

test("a plan that the resource knows to stand costs nothing, so it is asked for in every round", async () => {
  const { ledger, journal, act, run } = await startProject();
  await act("touch $(seq 110)");
  const files = journal.get("project")!;
  const standing = await files.planUndo({ direction: "undo", runs: [run], onConflict: "abort" });
  const { rounds, planning } = startMonitor(ledger, files);
  planning.mockResolvedValue(standing);
  expect(await rounds(30)).toHaveLength(30);
});

test("a table that is dropped while a large run is left out makes it lost at its next turn", async () => {
  await using shop = await startGateway("create table item as select generate_series(1, 5000) as id");
  await shop.agent.query("delete from item where id > 0");
  const { rounds, alerts } = startMonitor(shop.ledger, shop.database);
  await rounds(22);
  expect(await shop.ledger.monitorState(shop.run)).toBe("stable");
  await shop.direct.query("drop table item");
  await rounds(3);
  expect(alerts).toEqual(["lost"]);
});
