import { expect, test } from "vitest";
import { scratchFile } from "../../../support/folder.ts";
import { startGateway } from "../../../support/gateway.ts";
import { MOVE_FUNCTION } from "../../../support/outside-effect.ts";

const SHOP = `
  create table customer (id int primary key, n int check (n > 0));
  create table payment (id int, customer int references customer on delete cascade) partition by range (id);
  create table payment_all partition of payment default;
  create table legacy (n int); insert into legacy values (-1), (-2); alter table legacy add check (n > 0) not valid;
  create sequence tickets; ${MOVE_FUNCTION}
  insert into customer select g, 1 from generate_series(1, 20) g; insert into payment values (1, 1);`;

/** What an agent is told about a query. */
async function answerTo({ agent, warnings }, sql) {
  warnings.length = 0;
  const error = await agent.query(sql).then(
    () => undefined,
    ({ message }) => message,
  );
  return error ? (/^belay: (blocked|held)/.exec(error)?.[1] ?? error) : warnings.length > 0 ? "warned" : "ran";
}

const withRules = (...rules) =>
  startGateway(SHOP, { BELAY_POLICY_FILE: scratchFile("policy.json", JSON.stringify({ rules })) });

test.each([
  [{ BELAY_GATE: "off" }, ["ran", "ran", "ran", "ran"]],
  [{ BELAY_GATE: "advise" }, ["ran", "blocked", "warned", "warned"]],
  [{ BELAY_GATE: "block" }, ["ran", "blocked", "blocked", "blocked"]],
  [{ BELAY_GATE: "block", BELAY_GATE_FLOOR: "impossible" }, ["ran", "blocked", "warned", "blocked"]],
  [{ BELAY_GATE: "guarantee" }, ["ran", "blocked", "held", "held"]],
  [{ BELAY_GATE: "guarantee", BELAY_GATE_GUARANTEE_UNPROVABLE: "block" }, ["ran", "blocked", "blocked", "blocked"]],
])("%o answers a safe write, a missing WHERE, a failed drill and an outside effect with %o", async (env, answers) => {
  await using shop = await startGateway(SHOP, env);
  const queries = [
    "delete from customer where id = 2",
    "delete from payment",
    "delete from legacy where n = -1",
    "select move('tickets', 50)",
  ];
  const given: string[] = [];
  for (const sql of queries) given.push(await answerTo(shop, sql));
  expect(given).toEqual(answers);

  const moved = ["ran", "warned"].includes(answers[3] ?? "");
  expect(await shop.direct.query("select is_called from tickets")).toEqual([{ is_called: moved }]);
  expect((await shop.actions())[0]).toMatchObject({ band: "automatic", images: "kept" });
});

test("a hold rolls back, keeps no lock, and leaves one approval however often it is retried", async () => {
  await using shop = await startGateway(SHOP, { BELAY_GATE: "guarantee" });
  await shop.agent.query("delete from customer where id = 2");
  const attempt = () => shop.agent.query("begin; delete from legacy where n = -1; commit").catch((error) => error);
  const [first, second] = [await attempt(), await attempt()];

  expect(first).toMatchObject({
    code: "42501",
    detail: expect.stringMatching(/^1 earlier action/),
    hint: expect.stringContaining("belay approvals"),
  });
  expect(second.message).toBe(first.message);
  await shop.direct.query("begin; lock table legacy nowait; commit");
  expect((await shop.agent.query("table legacy")).rowCount).toBe(2);
});

test("a rule on a table and an operation catches a cascade into a partition", async () => {
  await using shop = await withRules({
    id: "keep",
    match: { tool: "sql", op: "delete", table: "public.payment" },
    verdict: "block",
  });
  expect(await answerTo(shop, "delete from customer where id = 1")).toBe("blocked");
  expect(await answerTo(shop, "delete from customer where id = 2")).toBe("ran");
  expect(await answerTo(shop, "update payment set id = 5 where id = 1")).toBe("ran");
});

test("minRows counts what a transaction really changed", async () => {
  await using shop = await withRules({ id: "big", match: { minRows: 5 }, verdict: "require_approval" });
  expect(await answerTo(shop, "update customer set n = 2 where id < 5")).toBe("ran");
  expect(await answerTo(shop, "update customer set n = 3 where id < 4; update customer set n = 3 where id > 18")).toBe(
    "held",
  );
  expect(await answerTo(shop, "delete from customer where id < 5")).toBe("held");
  expect(await answerTo(shop, "begin; savepoint s; delete from customer where id > 0; rollback to s; commit")).toBe(
    "ran",
  );
});

test("minRunRows adds up one run's actions", async () => {
  await using shop = await withRules({ id: "budget", match: { minRunRows: 5 }, verdict: "block" });
  const update = "update customer set n = n + 1 where id < 4";
  expect([await answerTo(shop, update), await answerTo(shop, update)]).toEqual(["ran", "blocked"]);
  expect(await answerTo(await shop.newRun(), update)).toBe("ran");
});

test("noWhere and minRows hold together, and a rule can guard reads", async () => {
  await using shop = await withRules(
    { id: "builtin-no-where", verdict: "allow" },
    { id: "sweep", match: { noWhere: true, minRows: 5 }, verdict: "warn" },
    { id: "private", match: { op: "select", table: "legacy" }, verdict: "block" },
    { id: "objects", match: { bucket: "*", key: "*" }, verdict: "block" },
    { id: "files", match: { path: "**" }, verdict: "block" },
  );
  expect(await answerTo(shop, "update customer set n = 2")).toBe("warned");
  expect(await answerTo(shop, "update customer set n = 3 where id > 0")).toBe("ran");
  expect(await answerTo(shop, "delete from payment")).toBe("ran");
  expect([await answerTo(shop, "table legacy"), await answerTo(shop, "table legacy")]).toEqual(["blocked", "blocked"]);
});
