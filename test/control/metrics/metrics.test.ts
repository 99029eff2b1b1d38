import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { addLedgerMetrics } from "../../../control/metrics-ledger.ts";
import { createMetrics } from "../../../control/metrics.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { proofFrom, UNREHEARSED } from "../../../oracle/proof.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { commandLine, query } from "../../cli/belay.ts";
import { createHostedDatabase } from "../../support/database.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";
import { promtool } from "./promtool.ts";

const inProject = (path) => join(import.meta.dirname, "../../..", path);
const read = (path) => readFileSync(inProject(path), "utf8");
const namesIn = (text: string) => [...new Set(text.match(/\bbelay_\w+/g))];

const samplesOf = (text: string) =>
  Object.fromEntries([...text.matchAll(/^(belay_\S+) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]));

function expectPromtoolToAccept(words, input = "") {
  const { status, stdout, stderr } = promtool(words, input);
  expect(status, stdout + stderr).toBe(0);
}

test("the metrics follow an agent, and an operator in other processes", async () => {
  await using database = await createHostedDatabase(
    "create table notes (id int primary key, text text); insert into notes values (1, 'a')",
  );
  const belay = commandLine({ BELAY_BACKEND_URL: database.owner.url });
  const gateway = await belay.protect("--guarantee", "--json");
  const scrape = async () => (await fetch(`http://127.0.0.1:${JSON.parse(gateway.banner).httpPort}/metrics`)).text();
  const { id, env } = await belay.json("run", "start");

  await query(env.DATABASE_URL, "update notes set text = 'b' where id = 1");
  await expect(query(env.DATABASE_URL, "delete from notes")).rejects.toThrow("blocked");
  await expect(query(env.DATABASE_URL, "select lo_create(0)")).rejects.toThrow("held");
  await database.query("update notes set text = 'c'");
  expect((await belay.run("undo", id, "--yes")).status).toBe(3);
  await belay.json("undo", id, "--yes", "--on-conflict", "overwrite");

  const [text, beside] = await Promise.all([scrape(), scrape()]);
  const undos = {
    'belay_undos_total{direction="undo",outcome="conflict"}': 1,
    'belay_undos_total{direction="undo",outcome="applied"}': 1,
    'belay_undos_total{direction="undo",outcome="failed"}': 0,
  };
  expect(samplesOf(beside)).toMatchObject(undos);
  expect(samplesOf(text)).toMatchObject({
    ...undos,
    'belay_actions_total{entry="sql",verdict="allow",band="automatic"}': 1,
    'belay_proofs_total{entry="sql",result="proved"}': 1,
    belay_approvals_pending: 1,
    belay_ledger_up: 1,
    belay_fenced: 0,
    belay_frozen: 0,
  });
  for (const series of [
    'belay_added_seconds_sum{entry="sql",stage="proof"}',
    'belay_capture_bytes_total{kind="postgres"}',
    "belay_oldest_approval_age_seconds",
  ])
    expect(samplesOf(text)[series], series).toBeGreaterThan(0);

  expectPromtoolToAccept(["check", "metrics"], text);
  expect(text).not.toMatch(/run_[0-9a-f]|notes/);
  for (const file of ["deploy/alerts.yml", "deploy/grafana-dashboard.json", "docs/reference/metrics.md"])
    expect(namesIn(text), file).toEqual(expect.arrayContaining(namesIn(read(file))));
  const families = [...text.matchAll(/^# TYPE (belay_\w+)/gm)].map(([, name]) => name);
  expect(namesIn(read("docs/reference/metrics.md"))).toEqual(expect.arrayContaining(families));

  const logged = (await gateway.stop()).stderr.trim().split("\n");
  expect(logged.map((line) => JSON.parse(line).msg)).toContain("Shutting down.");
});

test("a proof counts under each obligation that failed, and a skipped drill is no failure", async () => {
  const { registry, onAction } = createMetrics(() => ({}));
  const holds = [true, ""];
  const all = { capture: holds, invertible: holds, retention: holds, compensation: holds, executor: holds };
  for (const findings of [{ invertible: [false, UNREHEARSED] }, { invertible: [false, "x"], executor: [false, "y"] }])
    onAction({ entry: "s3", verdict: "allow", band: "automatic", proof: proofFrom({ ...all, ...findings }, false) });

  expect(samplesOf(await registry.metrics())).toMatchObject({
    'belay_proofs_total{entry="s3",result="unrehearsed"}': 1,
    'belay_proofs_total{entry="s3",result="failed"}': 1,
    'belay_proof_failures_total{obligation="invertible"}': 1,
    'belay_proof_failures_total{obligation="executor"}': 1,
    'belay_proof_failures_total{obligation="capture"}': 0,
  });
});

test("a failed undo and a freeze are seen, and a scrape outlives the ledger", async () => {
  const ledger = await openLedger(scratchFolder());
  const { registry } = createMetrics(() => ({}));
  await addLedgerMetrics(registry, ledger);
  const { run } = await ledger.startRun({});
  const gone = { sync: async () => {}, disconnect: async () => {}, applyUndo: () => Promise.reject(new Error("gone")) };
  await expect(applyUndo(ledger, gone, { id: run.id, direction: "undo", onConflict: "abort" })).rejects.toThrow("gone");
  await ledger.freeze();

  const seen = { 'belay_undos_total{direction="undo",outcome="failed"}': 1, belay_frozen: 1 };
  expect(samplesOf(await registry.metrics())).toMatchObject({ ...seen, belay_ledger_up: 1 });
  await ledger.close();
  expect(samplesOf(await registry.metrics())).toMatchObject({ ...seen, belay_ledger_up: 0 });
});

test("every alert fires on its cause, and the dashboard's queries parse", () => {
  expectPromtoolToAccept(["test", "rules", inProject("test/control/metrics/alerts.test.yml")]);
  const dashboard = JSON.parse(read("deploy/grafana-dashboard.json").replaceAll("$__rate_interval", "1m"));
  const rules = dashboard.panels.map(({ id, targets }) => ({ record: `panel:${id}`, expr: targets[0].expr }));
  const panels = scratchFile("panels.yml", JSON.stringify({ groups: [{ name: "panels", rules }] }));
  expectPromtoolToAccept(["check", "rules", inProject("deploy/alerts.yml"), panels]);
});
