import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { Failure } from "../../base/errors.ts";
import { createLogger } from "../../base/log.ts";
import { loadSettings } from "../../base/settings.ts";
import { Cleanup } from "../../cli/cleanup.ts";
import { table } from "../../cli/output.ts";
import { startStack } from "../../cli/protect/stack.ts";
import type { Action } from "../../ledger/actions/records.ts";
import type { Rig } from "../rig.ts";
import { interleave, median, type Part, ratio, whole } from "../rounds.ts";

const TOKEN = "the-benchmarks-own-token";
const REQUESTS = 40;

/** A gateway whose ledger has so many actions, of a run and its sub-agent. They are recorded, and never executed. */
async function gatewayWith(rig: Rig, cleanup: Cleanup, size: number) {
  const env = { BELAY_HOME: mkdtempSync(join(rig.folder, "home-")), BELAY_OPERATOR_TOKEN: TOKEN, BELAY_HTTP_PORT: "0" };
  const options = { sample: false, variables: env, log: createLogger("silent"), guest: false };
  const { ledger, listening } = await startStack(cleanup, { ...options, settings: loadSettings({ env }) });
  const { run } = await ledger.startRun();
  const { run: child } = await ledger.startRun({ parent: run.id });
  const start = Date.now() - size;
  const actions = Array.from({ length: size }, (_, n): Action => ({
    id: `act_${n}`,
    run: n % 4 === 0 ? child.id : run.id,
    at: new Date(start + n).toISOString(),
    statements: [`update account set balance = balance + 1 where id = ${n}`],
    effects: [
      {
        tool: "sql",
        op: "update",
        subject: "table public.account",
        table: { schema: "public", name: "account" },
        rows: 1,
      },
    ],
    ...(n < 10 ? { band: "impossible", score: 0 } : { band: "automatic", score: 100 }),
    entry: "sql",
    status: "committed",
    verdict: "allow",
    images: "none",
    proof: null,
    approval: null,
    hazards: [],
    reasons: [],
    grounds: [],
    rules: [],
  }));
  await ledger.absorb("postgres", { runs: [], actions, cursor: "" });

  const pages = {
    overview: ["status", "runs", "actions"],
    "a run, newest": ["status", `run?id=${run.id}`, `actions?run=${run.id}`],
    "a run, halfway back": ["status", `run?id=${run.id}`, `actions?run=${run.id}&before=act_${Math.floor(size / 2)}`],
    graph: ["status", `run?id=${run.id}`, `graph?id=${run.id}`],
    "search, a word that all have": ["status", "actions?text=balance"],
    "search, a word that one has": ["status", "actions?text=17"],
    "search, a table and a verdict": ["status", "actions?table=account&verdict=allow"],
    "search, a word in a run's first second": [
      "status",
      `actions?text=balance&run=${run.id}&until=${new Date(start + 999).toISOString()}`,
    ],
    capabilities: ["status", "capabilities", "irreversible"],
  };
  return Object.entries(pages).map(([name, paths]) => {
    return { name, urls: paths.map((path) => `http://127.0.0.1:${listening.httpPort}/console/api/${path}`) };
  });
}

async function pageMs(urls: string[]): Promise<number> {
  const times = [];
  for (let count = 0; count < REQUESTS; count++) {
    const started = performance.now();
    for (const url of urls) {
      const response = await fetch(url, { headers: { authorization: `Bearer ${TOKEN}` } });
      const body = await response.text();
      if (!response.ok) throw new Failure(`${url} answered ${body}`);
    }
    times.push(performance.now() - started);
  }
  return median(times);
}

export const consolePages: Part = async (rig, options) => {
  await using cleanup = new Cleanup();
  const [few, many] = [Math.ceil(1000 / options.shrink), Math.ceil(100_000 / options.shrink)];
  const [small, large] = [await gatewayWith(rig, cleanup, few), await gatewayWith(rig, cleanup, many)];
  const rows = [];
  for (const [at, { name, urls }] of small.entries()) {
    const [short = [], long = []] = await interleave(options, [urls, large[at]?.urls ?? []], pageMs);
    rows.push([name, median(short).toFixed(1), median(long).toFixed(1), ratio(long, short)]);
  }
  const headings = ["PAGE", `${whole(few)} ACTIONS`, whole(many), "RATIO"];
  return ["The console: all of a page's requests, in milliseconds", ...table(headings, rows)];
};
