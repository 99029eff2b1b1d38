import fc from "fast-check";
import { expect, test } from "vitest";
import { actionPage, runPage, overallStatus } from "../../control/console/activity.ts";
import { approvalPage } from "../../control/console/decisions.ts";
import { openLedger } from "../../ledger/ledger.ts";
import { HAPPENED } from "../../ledger/actions/records.ts";
import { createDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/folder.ts";

const BLANK = { entry: "sql", band: "automatic", verdict: "allow", images: "none", proof: null, approval: null };
const LISTS = { statements: [], effects: [], hazards: [], reasons: [], grounds: [], rules: [] };
const at = (second) => new Date(second * 1000).toISOString();

/** Each even run is a root, and the next one its sub-agent. */
const runs = Array.from({ length: 50 }, (_, n) => ({
  id: `run_${n}`,
  name: null,
  parent: n % 2 ? `run_${n - 1}` : null,
  createdAt: at(n % 3),
}));
const action = fc.record({
  run: fc.constantFrom(...runs.map(({ id }) => id)),
  at: fc.nat(5).map(at),
  status: fc.constantFrom(...HAPPENED, "held", "blocked", "failed"),
  score: fc.constantFrom(0, 40, 89, 90, 100),
});
const actions = fc
  .sample(action, { seed: 7, numRuns: 200 })
  .map((one, n) => ({ ...BLANK, ...LISTS, ...one, id: `act_${n}` }));

async function everyPage(read) {
  const { items, older } = await read(undefined);
  for (let before = older; before;) {
    const page = await read(before);
    items.push(...page.items);
    before = page.older;
  }
  return items;
}

test.each(["SQLite", "Postgres"])("in %s, the pages agree with the whole ledger", async (store) => {
  await using database = store === "Postgres" ? await createDatabase() : undefined;
  const ledger = await openLedger(scratchFolder(), database?.url);
  await using _closing = { [Symbol.asyncDispose]: ledger.close };
  await ledger.absorb("test", { runs, actions, cursor: "" });

  const shown = await everyPage((before) => runPage(ledger, before));
  expect(shown).toHaveLength(runs.length);
  for (const summary of await ledger.runs()) {
    const place = shown.findIndex(({ id }) => id === summary.id);
    const { ceiling, depth } = shown[place];
    const { approved, denied, void: voided, ...counts } = shown[place].counts;
    expect(approved + denied + voided).toBe(0);
    expect(summary).toMatchObject({ ceiling, counts, parent: depth === 0 ? null : shown[place - 1].id });
  }

  const newestFirst = actions.toSorted((a, b) => a.at.localeCompare(b.at)).toReversed();
  const doubtful = newestFirst.filter(({ status, score }) => HAPPENED.includes(status) && score < 90);
  for (const [read, wanted] of [
    [ledger.consoleQueries.actions, newestFirst],
    [ledger.consoleQueries.doubtfulActions, doubtful],
  ]) {
    const lines = await everyPage((before) => actionPage(ledger, read, { limit: 30, before }));
    expect(lines.map(({ id }) => id)).toEqual(wanted.map(({ id }) => id));
  }
  expect((await overallStatus(ledger)).totals).toMatchObject({ runs: 50, approvals: 0 });
  expect((await approvalPage(ledger, "apr_none")).items).toEqual([]);
});
