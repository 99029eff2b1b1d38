import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { createLogger } from "../../base/log.ts";
import { loadSettings } from "../../base/settings.ts";
import { readScripts } from "../../gateway/sql/explain/files.ts";
import { explainScripts } from "../../gateway/sql/explain/scripts.ts";
import { loadPolicy } from "../../policy/policy.ts";
import { refuses } from "../../policy/verdict.ts";
import { wholeDatabase } from "../support/dump.ts";
import type { TestGateway } from "../support/gateway.ts";

export const GUARANTEE = { BELAY_GATE: "guarantee" };

const preset = loadSettings({ env: {}, configFile: join(import.meta.dirname, "../../presets/migrations.env") });
export const MIGRATIONS_PRESET = { BELAY_GATE: preset.gate.mode, BELAY_POLICY_FILE: preset.policyFile! };

/** Runs the Python module of that name in its project's folder. Debian's packages are for Debian's own Python. */
export const python =
  (tool: "django" | "alembic") =>
  async (url: string, ...words: string[]) => {
    const env = { DATABASE_URL: url, DJANGO_SETTINGS_MODULE: "settings", PYTHONDONTWRITEBYTECODE: "1" };
    const cwd = join(import.meta.dirname, tool);
    return (await promisify(execFile)("/usr/bin/python3", ["-m", tool, ...words], { cwd, env })).stdout;
  };

/** Gives `work` a run of its own. Nothing of it may be refused, and its undo has to leave all as it was. */
export async function expectUndone(shop: TestGateway, work: (url: string) => Promise<unknown>) {
  const before = await wholeDatabase(shop.direct);
  const run = await shop.newRun();
  await work(run.url);
  expect(await wholeDatabase(shop.direct)).not.toEqual(before);
  expect((await run.actions()).filter(({ verdict }) => verdict === "block" || verdict === "hold")).toEqual([]);
  expect((await run.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
}

/** The same, and then the work is done again. */
export async function expectUndoneAndRepeated(shop: TestGateway, work: (url: string) => Promise<unknown>) {
  await expectUndone(shop, work);
  await work((await shop.newRun()).url);
}

/** The statements for which `belay explain --file` would not exit 0. */
export async function refusalsIn({ settings, ledger, database }: TestGateway, path: string) {
  const parts = { settings, ledger, database, policy: { current: loadPolicy(settings) }, log: createLogger("silent") };
  const checked = await explainScripts(parts, readScripts(path).scripts);
  return checked
    .filter(({ decision, error }) => error || (decision && refuses(decision.verdict)))
    .map(({ statement }) => statement);
}
