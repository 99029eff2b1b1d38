import { writeFileSync } from "node:fs";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { openLedger } from "../../ledger/ledger.ts";
import { membershipFile, readMembership, writeMembership } from "../../ledger/storage/membership.ts";
import { moveLedger } from "../../ledger/storage/move.ts";
import { commandLine } from "../cli/belay.ts";
import { scratchFolder } from "../support/folder.ts";
import { action, bothStores, opened } from "./stores.ts";

const [sqlite, postgres] = bothStores();
const pagesOf = (ledger) => Readable.from(ledger.exportTables()).toArray();

async function used() {
  const made = await sqlite.place();
  const ledger = await made.open();
  const { run } = await ledger.startRun({ name: "nul\0" });
  await ledger.absorb("shop", { runs: [], actions: Array.from({ length: 600 }, () => action(run.id)), cursor: "7" });
  const preview = { statements: [], rows: [] };
  const approval = await ledger.requestApproval({
    digest: "a",
    request: "a",
    needed: 1,
    preview,
    action: action(run.id),
  });
  await ledger.closeApproval(approval.id, "spent");
  const changes = [{ target: "/a", before: 1, after: 2 }];
  await ledger.journal.begin(action(run.id), { kind: "project", intent: null, changes });
  await ledger.freeze("audit");
  const { url = "", direct } = await postgres.place();
  return {
    home: made.home,
    ledger,
    run: run.id,
    approval: approval.id,
    url,
    inSqlite: made.direct,
    inPostgres: direct,
  };
}

test("both stores have the same tables and columns", async () => {
  const { url, inSqlite, inPostgres } = await used();
  await opened(scratchFolder(), url);
  const named = (rows) => rows.map(({ name }) => name).toSorted();
  const here = await inSqlite(`select t.name || '.' || c.name as name from sqlite_schema t, pragma_table_info(t.name) c
    where t.type = 'table' and t.name not like 'sqlite%' and t.name not like 'action_search%'`);
  const there = await inPostgres(`select table_name || '.' || column_name as name from information_schema.columns
    where table_schema = 'belay_ledger' and table_name <> 'version'`);
  expect(named(there)).toEqual(named(here));
});

test("all tables go to the other store and back, over what was there", async () => {
  const { ledger, url, run } = await used();
  const [pages, shared] = [await pagesOf(ledger), await opened(scratchFolder(), url)];
  await shared.freeze("replaced");
  await shared.importTables(pages);
  await ledger.recordAction(action(run));
  await ledger.importTables(shared.exportTables());
  const copied = await pagesOf(ledger);
  expect(copied.filter(({ table }) => table !== "residence")).toEqual(pages);
  expect(copied.find(({ table }) => table === "residence")?.rows).toHaveLength(1);
  await expect(shared.importTables(pages.slice(1))).rejects.toThrow(/foreign key/);
  expect(await pagesOf(shared)).toEqual(copied);
});

test("migrate loses nothing, can be repeated, and leaves the old ledger unusable", async () => {
  const { home, ledger: old, url, run, approval } = await used();
  const [{ head }, runs] = [await old.verify(), await old.runs()];
  await expect(openLedger(home, url)).rejects.toThrow("belay ledger migrate");
  const belay = commandLine({ BELAY_HOME: home, BELAY_LEDGER_URL: url });
  expect(await belay.json("ledger", "migrate")).toMatchObject({ moved: true, intact: true, entries: head.seq + 1 });
  expect(await moveLedger(home, url)).toBe(false);

  const ledger = await opened(home, url);
  expect(await ledger.runs()).toEqual(runs);
  expect(await ledger.closeApproval(approval, "spent")).toBe(false);
  await ledger.recordAction(action(run));
  expect(await ledger.verify(head.hash)).toMatchObject({ intact: true });
  expect(await (await opened(scratchFolder(), url)).journal.actionsElsewhere({ runs: [run] })).toHaveLength(1);
  await expect(old.startRun()).rejects.toThrow("moved to Postgres");
  await expect(openLedger(home)).rejects.toThrow("Set BELAY_LEDGER_URL");

  writeMembership(home, { id: readMembership(home)!.id, isMoving: true });
  await expect(openLedger(home, url)).rejects.toThrow("interrupted");
  await moveLedger(home, url);
  expect((await (await opened(home, url)).runSummary(run))?.committedRows).toBe(602);

  writeFileSync(membershipFile(home), '{"version": 99}');
  await expect(openLedger(home, url)).rejects.toThrow("newer Belay");
});

test("a move that is refused, or fails, leaves both ledgers as they were", async () => {
  const { home, ledger, url, inSqlite } = await used();
  const shared = await opened(scratchFolder(), url);
  await inSqlite("update run set committed_rows = 1");
  await expect(moveLedger(home, url)).rejects.toThrow("copy differs");
  const { run } = await shared.startRun();
  await expect(moveLedger(home, url)).rejects.toThrow("another ledger");
  expect(await shared.runs()).toMatchObject([{ id: run.id }]);
  await ledger.startRun();
  expect(await (await opened(home)).runs()).toHaveLength(2);
});
