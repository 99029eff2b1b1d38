import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, describe, expect, test } from "vitest";
import { nextSteps, type Outcome } from "../../cli/commands/undo/conclusion.ts";
import { readResolutions } from "../../cli/commands/undo/resolve-file.ts";
import { scopeFrom } from "../../cli/commands/undo/scope-options.ts";
import { checkRuns } from "../../recovery/monitor.ts";
import { scratchFile } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { commandLine, onTerminal } from "./belay.ts";

const shop = await startGateway(
  `create table product (id int primary key, name text, price int, updated_at timestamptz default '2020-01-01');
   create table audit (product int, price int);
   create table label (id int primary key, body text, uses int);
   insert into product select n, 'p' || n, 100 from generate_series(1, 6) n;
   insert into label select n, 'old', 10 from generate_series(1, 1210) n;
   create function touch() returns trigger language plpgsql as $$ begin new.updated_at = now(); return new; end $$;
   create function announce() returns trigger language plpgsql as $$ begin insert into audit values (new.id, new.price); return null; end $$;
   create trigger touch before update on product for each row execute function touch();
   create trigger announce after update on product for each row execute function announce()`,
  { BELAY_GATE: "guarantee", BELAY_GUARD_DEFAULTS: "off" },
);
afterAll(() => shop[Symbol.asyncDispose]());

const env = { PATH: process.env.PATH, BELAY_HOME: shop.settings.home, BELAY_BACKEND_URL: shop.owner.url };
const rows = async (sql) => (await shop.direct.query(sql)).map((row) => Object.values(row).join());

/** Runs the command that the output gives under a heading, as a person would paste it. */
async function follow(output: string, heading: string) {
  const command = output.split(heading)[1].split("\n")[1];
  return (await promisify(execFile)("sh", ["-c", command], { env })).stdout;
}

const converse = (words: string[], answers: string[]) => onTerminal(env, words, /\? \[[a-zN/]+\] /g, answers);

test("once images that are lost have been skipped, no further undo is offered", () => {
  const request = { id: "run_1", direction: "undo", onConflict: "skip" } as const;
  const after = (...kinds) => {
    const conflicts = kinds.map((kind) => ({ kind }));
    const outcome = { applied: true, actionsLeft: 1, conflicts, conflictCount: kinds.length } as Outcome;
    return nextSteps(outcome, request, () => "").map(({ purpose }) => purpose);
  };
  expect(after("images-gone", "record-lost")).toEqual([]);
  expect(after("images-gone", "row-edited")).toContain("To undo that too");
});

test("a refused undo gives the command that goes on, and what a skip and a selection leave is finished later", async () => {
  const [belay, { run, agent }] = [commandLine(env), await shop.newRun()];
  await agent.query("update product set price = 1, name = 'it''s' where id <= 5");
  await shop.direct.query("update product set price = 777 where id = 2");

  const part = ["--table", "product", "--column", "price", "--where", "name = 'it''s' and id < 5", "--since", "1h"];
  const refused = await belay.run("undo", run, "--yes", ...part);
  expect(refused.status).toBe(3);
  expect(refused.stdout).toMatch(/price was set again since \[cf_\w+\]/);

  const skipped = await follow(refused.stdout, "undo the rest:");
  expect(await rows("select price from product order by id")).toEqual(["100", "777", "100", "100", "1", "100"]);
  expect(skipped).toMatch(/stamps.*\n +public.product.updated_at \(it is named like one/);
  expect(skipped).toMatch(/logs.*\n +public.audit .* keeps the run's 5 rows, and 3 rows were appended/);
  expect(skipped).toContain("announce on public.product fires");
  expect(skipped).toContain("the rows that it changes");
  expect(skipped).toContain("skipped 1 conflict. 1 action is only partly undone.");
  expect((await belay.run("log")).stdout).toContain("partly-undone");
  // Taking back one row must not give an agent its whole allowance of rows again.
  expect([await shop.ledger.committedRows(run), (await shop.ledger.runSummary(run))!.committedRows]).toEqual([10, 10]);
  expect(await checkRuns(shop.ledger, shop.resources)).toContainEqual(
    expect.objectContaining({ run, state: "degraded" }),
  );

  const listed = await follow(skipped, "with its conflicts:").catch((error) => error.stdout);
  const [, id] = /\[(cf_\w+)\]/.exec(listed)!;
  const file = scratchFile("choices.json", JSON.stringify({ [id]: "keep", cf_stale: "keep" }));
  expect(await belay.json("undo", run, "--yes", "--resolve", file)).toMatchObject({ unusedResolutions: ["cf_stale"] });
  expect(await rows("select count(*) filter (where name = 'p' || id), sum(price) from product")).toEqual(["6,1277"]);
  expect(await shop.ledger.actions(run)).toMatchObject([{ status: "undone" }]);
  expect(await shop.ledger.verify()).toMatchObject({ intact: true });
});

test("on a terminal a person decides conflicts by group or one by one, and a group's choice reaches past the first thousand", async () => {
  const { run, agent } = await shop.newRun();
  await agent.query("update label set body = 'agent' where id > 10; update label set uses = 50 where id <= 3");
  await shop.direct.query("update label set body = 'person' where id > 10; update label set uses = 55 where id <= 3");

  const few = ["undo", run, "--column", "uses"];
  expect(await converse(few, ["stop"])).toMatchObject({
    status: 3,
    screen: expect.stringContaining("--on-conflict skip"),
  });
  const each = await converse(few, ["each", "k", "s", "su", "restore", "y"]);
  expect(each).toMatchObject({ status: 0, answered: 6 });
  expect(await rows("select uses from label where id <= 3 order by uses")).toEqual(["10", "15", "55"]);

  const all = await converse(["undo", run], ["restore", "y"]);
  expect(all).toMatchObject({ status: 0, answered: 2 });
  expect(all.screen).toMatch(
    /1,200 conflicts[^]*At least 1,000 in public.label: body was set again since[^]*997 more like/,
  );
  expect(await rows("select distinct body from label")).toEqual(["old"]);
});

test("a choice that misses its conflict, or that the conflict does not offer, changes nothing", async () => {
  const { agent, undo } = await shop.newRun();
  await agent.query("update label set body = 'agent' where id in (4, 5)");
  await shop.direct.query("update label set body = 'person' where id = 4");
  const [{ id }] = (await undo()).conflicts;

  await expect(undo({ onConflict: "overwrite", resolutions: new Map([[`${id}0`, "keep"]]) })).rejects.toThrow(
    `no conflict has the id ${id}0`,
  );
  for (const onConflict of ["abort", "skip"] as const)
    await expect(undo({ onConflict, resolutions: new Map([[id, "subtract"]]) })).rejects.toThrow(
      'does not offer "subtract", so nothing was changed. Choose "keep" or "restore".',
    );
  await expect(undo({ selection: { tables: ["label", "lable"] } })).rejects.toThrow("project called lable");
  expect(await rows("select body from label where id in (4, 5) order by id")).toEqual(["person", "agent"]);

  await undo({ onConflict: "overwrite", resolutions: new Map([[id, "keep"]]) });
  expect(await rows("select body from label where id in (4, 5) order by id")).toEqual(["person", "old"]);
  await expect(undo({ direction: "redo", selection: { tables: ["label"] } })).rejects.toThrow("whole actions");
  await expect(undo({ direction: "redo", resolutions: new Map([[id, "keep"]]) })).rejects.toThrow('"restore" in place');
});

test("a selection does not list the lasting effects of what it leaves alone", async () => {
  const { run, agent, planUndo } = await shop.newRun();
  await agent.query("update label set body = 'agent' where id = 6");
  await shop.resources.sync(shop.ledger);
  const [action] = await shop.ledger.actions(run);
  const effects = [{ tool: "shell", op: "exec", subject: "mail" }];
  const mail = { id: "act_mail", run, entry: "shell", images: "none", score: 0, reasons: ["it sent a mail"], effects };
  await shop.ledger.recordAction({ ...action, ...mail, resource: "project", at: "2040-01-01" } as never);

  expect((await planUndo()).irreversible).toEqual([{ action: "act_mail", reasons: ["it sent a mail"] }]);
  for (const part of [
    { selection: { tables: ["label"] } },
    { selection: { columns: ["body"] } },
    { until: new Date("2039") },
  ])
    expect(await planUndo(part)).toMatchObject({ actions: 1, irreversible: [] });
});

test("flags that contradict each other are wrong usage", () => {
  expect(() => scopeFrom({ where: "id = 1" })).toThrow("exactly one --table");
  expect(() => scopeFrom({ where: "id = 1", table: ["a", "b"] })).toThrow("exactly one --table");
  expect(() => scopeFrom({ since: new Date(2000), until: new Date(1000) })).toThrow("is later than --until");
});

describe("a resolve file", () => {
  const read = (content) => Object.fromEntries(readResolutions(scratchFile("choices.json", content)));
  const TYPED =
    '\uFEFF{\r\n  // agreed with Ann\r\n  "cf_1": "Keep",\r\n  "cf_2 ": "subtract",\r\n  "cf_1": "keep",\r\n}\r\n';

  test.each([
    ["UTF-8", Buffer.from(TYPED)],
    ["UTF-16", Buffer.from(TYPED, "utf16le")],
    ["big-endian UTF-16", Buffer.from(TYPED, "utf16le").swap16()],
  ])("is read as an editor saves it, in %s", (_, bytes) => {
    expect(read(bytes)).toEqual({ cf_1: "keep", cf_2: "subtract" });
  });

  test.each([
    ['{\n"cf_1": "keep",\n"cf_1": "restore"}', 'line 3: "cf_1" is given twice, as "keep" and as "restore"'],
    ['{\r\n"cf_1": "kepp"}', 'line 2: "kepp" is no choice for "cf_1"'],
    ['{"cf_1": true}', "true is no choice"],
    ['["cf_1"]', "not a JSON object"],
    ["cf_1: keep", "JSON"],
    ["", "holds no JSON"],
  ])("is refused as %j", (text, problem) => {
    expect(() => read(text)).toThrow(problem);
  });
});
