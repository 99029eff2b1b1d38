import { expect, test } from "vitest";
import { differingParts } from "../../../base/text.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { actionPage, runTree } from "../../../control/console/activity.ts";
import { operations } from "../../../control/console/decisions.ts";
import { httpPort } from "../../../control/routes.ts";
import { startGateway } from "../../../gateway/server.ts";
import { startProject } from "../../capture/files/project.ts";
import { action } from "../../ledger/stores.ts";
import { scratchFolder } from "../../support/folder.ts";
import fc from "fast-check";

test("a run's changes are counted by kind, with its sub-agents', and an overwritten text shows its lines", async () => {
  const project = await startProject("seq 1 500 > numbers.txt; touch old.csv; printf 'a\\0' > data.bin");
  const { ledger, run } = project;
  const { id } = await project.act("sed -i 's/^499$/changed/' numbers.txt; rm old.csv; printf 'b\\0' > data.bin");
  const child = (await ledger.startRun({ parent: run })).run.id;
  await ledger.recordAction(action(child, { resource: "postgres", rows: 4, images: "none" }));
  const changes = ["a", "b"].map((target) => ({ target, before: {}, after: {} }));
  const objects = action(child, { entry: "s3", resource: "s3", rows: 2, status: "committed" });
  await ledger.journal.begin(objects, { kind: "s3", intent: {}, changes });
  expect((await runTree(ledger, run)).standing).toMatch(/sub-agents included: 4 rows, 2 objects, and 3 files\.$/);

  const patches = (await project.journal.rowsOf(id!, 10)).flatMap(({ patch }) => patch ?? []);
  expect(patches).toEqual(["@@ line 497", " 497", " 498", "-499", "+changed", " 500"]);
  await project.undo({ id });
  expect((await runTree(ledger, run)).standing).toMatch(/: 4 rows and 2 objects\.$/);
});

test("a list keeps the name at the end of a long path, and says how an unknown outcome was settled", async () => {
  const { ledger, run } = await startProject();
  const path = `/home/ada/${"deep/".repeat(80)}reports/march.csv`;
  const lost = action(run, { status: "unknown", images: "none", statements: [`rm ${path}`] });
  await ledger.machines.open(lost, "digest", {});
  const operation = (await ledger.machines.operation(lost.id))!;
  await ledger.machines.save({ ...operation, state: "checking", retry: "applied", closedAt: new Date().toISOString() });
  const text = "rm /…/reports/march.csv";
  expect((await operations(ledger)).items).toMatchObject([{ text, stage: "settled", outcome: "applied" }]);
  expect((await actionPage(ledger, ledger.consoleQueries.actions, { limit: 1 })).items).toMatchObject([
    { text, state: "applied" },
  ]);
});

test("texts that differ are never cut to the same part", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "😀"), maxLength: 60, size: "max" });
  fc.assert(
    fc.property(text, text, text, (start, one, other) => {
      const parts = differingParts([start + one, start + other], 12);
      expect(parts[0] === parts[1]).toBe(one === other);
      expect(parts.every((part) => part.isWellFormed() && Array.from(part).length <= 14)).toBe(true);
    }),
    { seed: 21 },
  );
});

test("while the gateway starts, the console says so, and still shows what the ledger has", async () => {
  await using cleanup = new Cleanup();
  const env = { BELAY_HOME: scratchFolder(), BELAY_OPERATOR_TOKEN: "the-operators-own-token", BELAY_HTTP_PORT: "0" };
  const http = httpPort(env, "belay ")!;
  let port;
  const listen = (parts) => http.listen(parts).then((server) => (({ port } = server), server));
  const read = (name) =>
    fetch(`http://127.0.0.1:${port}/console/api/${name}`, {
      headers: { authorization: `Bearer ${env.BELAY_OPERATOR_TOKEN}` },
    });
  async function resuming() {
    expect(await (await read("status")).json()).toMatchObject({ phase: "starting" });
    expect([(await read("runs")).status, (await read("plan?id=x")).status]).toEqual([200, 503]);
    expect(await (await read("coverage")).json()).toContainEqual(
      expect.objectContaining({ check: "database", ok: false }),
    );
    return {};
  }
  const options = { settings: loadSettings({ env }), log: createLogger("silent"), background: false };
  await startGateway(cleanup, { ...options, samples: { postgres: resuming }, http: { ...http, listen } });
  expect(await (await read("status")).json()).toMatchObject({ phase: "serving" });
});
