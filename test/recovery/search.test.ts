import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Search, searchActions } from "../../recovery/search.ts";
import { action, bothStores } from "../ledger/stores.ts";

const TABLES = ["orders", "order_lines", "Maße"];
const TEXTS = ["delete from\nORDERS", "rm C:\\new\\report.csv", "select 'größe\0', \"a b\"", "lone \ud800 half"];
const at = (second) => new Date(Date.UTC(2030, 0, 1, 0, 0, second));

async function found(ledger, search: Search, limit = 7, byKey = async () => [] as string[]) {
  const ids: string[] = [];
  let before;
  do {
    const page = await searchActions(ledger, byKey, search, { limit, before });
    ids.push(...page.items.map(({ id }) => id));
    before = page.older;
  } while (before);
  return ids;
}

describe.each(bothStores())("in $store", ({ place }) => {
  test("any filter finds, page by page, just the actions that were made to fit it", async () => {
    const ledger = await (await place()).open();
    const lead = (await ledger.startRun()).run.id;
    const runs = [lead, (await ledger.startRun({ parent: lead })).run.id, (await ledger.startRun()).run.id];
    const made = Array.from(
      { length: 120 },
      (_, n) =>
        ({
          n,
          table: TABLES[n % 3]!,
          text: n % 4,
          run: runs[n % 5] ?? lead,
          verdict: n % 7 ? "allow" : "warn",
        }) as const,
    );
    const actions = made.map(({ n, table, text, run, verdict }) =>
      action(run, {
        id: `act_${n}`,
        at: at(n).toISOString(),
        verdict,
        statements: [TEXTS[text]!],
        effects: [
          { tool: "sql", op: "update", subject: `table public.${table}`, table: { schema: "public", name: table } },
          { tool: "sql", op: "select", subject: "table public.orders", table: { schema: "public", name: "orders" } },
          { tool: "s3", op: "put", subject: "object", key: `invoices/${n % 2}/${n}.pdf`, path: `/srv/${n % 6}/a.txt` },
        ],
      }),
    );
    await ledger.absorb("test", { runs: [], actions, cursor: "" });

    const oneOf = <const T>(...values: T[]) => fc.option(fc.constantFrom(...values), { nil: undefined, freq: 2 });
    const words = { "FROM delete": 0, "new\\report.csv": 1, "'größe": 2, half: 3, "report.new": -1 };
    const searches = fc.record({
      table: oneOf(...TABLES, "public.orders"),
      key: oneOf("invoices/1/", "invoices/0"),
      path: oneOf("/srv/2/a.txt"),
      text: oneOf(...Object.keys(words)),
      run: oneOf(...runs),
      verdict: oneOf("allow", "warn"),
      since: oneOf(at(30)),
      until: oneOf(at(90)),
    });
    await fc.assert(
      fc.asyncProperty(searches, async (search) => {
        const { table, key, path, text, run, verdict, since, until } = search;
        const fitting = made.filter(
          (one) =>
            (!table || one.table === table.replace("public.", "")) &&
            (!key || key.includes(`${one.n % 2}`)) &&
            (!path || one.n % 6 === 2) &&
            (!text || one.text === words[text]) &&
            (!run || one.run === run || (run === lead && one.run === runs[1])) &&
            (!verdict || one.verdict === verdict) &&
            (!since || one.n >= 30) &&
            (!until || one.n <= 90),
        );
        expect(await found(ledger, search)).toEqual(fitting.map(({ n }) => `act_${n}`).toReversed());
      }),
      { seed: 21, numRuns: 80 },
    );
  });

  test("a match behind more near misses than one call reads is still found, as are all who wrote one row", async () => {
    const ledger = await (await place()).open();
    const { run } = await ledger.startRun();
    const actions = Array.from({ length: 600 }, (_, n) =>
      action(run.id, { id: `act_${n}`, statements: [n === 3 ? "a.b" : "b.a"] }),
    );
    await ledger.absorb("test", { runs: [], actions, cursor: "" });
    expect(await found(ledger, { text: "a.b" })).toEqual(["act_3"]);
    const ids = actions.map(({ id }) => id);
    expect(await found(ledger, { table: "orders", key: "1" }, 70, async () => ids)).toEqual(ids.toReversed());
  });

  test("an erased statement is no longer found, and its words leave the files", async () => {
    const { open, home } = await place();
    const ledger = await open();
    const { run } = await ledger.startRun();
    await ledger.recordAction(action(run.id, { statements: ["update people set name = 'zzyzxqq'"] }));
    expect(await found(ledger, { text: "zzyzxqq" })).toHaveLength(1);
    await ledger.eraseStatements({ runs: [run.id] });
    expect(await found(ledger, { text: "zzyzxqq" })).toEqual([]);
    expect(await found(ledger, { text: "orders" })).toHaveLength(1);
    expect(
      readdirSync(home)
        .map((file) => readFileSync(join(home, file), "latin1"))
        .join(),
    ).not.toContain("zyzxqq");
  });
});
