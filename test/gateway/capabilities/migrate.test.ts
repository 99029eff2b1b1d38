import { expect, test } from "vitest";
import { scratchFile } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";
import { approver } from "./scene.ts";

const SETUP = `
  create table orders (id serial primary key, note text, total int);
  create table payments (id int primary key);
  insert into orders (note, total) values ('a', 1), ('b', 2);
  insert into payments values (1)`;

const rules = [
  { id: "review", match: { op: ["create", "alter", "update", "delete"] }, verdict: "require_approval" },
  { id: "builtin-drop", verdict: "require_approval" },
  { id: "builtin-no-where", verdict: "require_approval" },
];

async function guardedShop() {
  const policy = scratchFile("policy.json", JSON.stringify({ rules }));
  const shop = await startGateway(SETUP, { BELAY_GATE: "guarantee", BELAY_POLICY_FILE: policy });
  const person = await approver(shop.ledger);
  return { ...shop, grant: (terms = {}) => person.grant("sql.migrate", { run: shop.run, ...terms }) };
}

test("sql.migrate carries a whole migration past its holds, for one run and until it is revoked", async () => {
  await using shop = await guardedShop();
  const migration = [
    "begin",
    "alter table orders add column cents int",
    "update orders set cents = total * 100",
    "alter table orders drop column total",
    "commit",
    "select setval('orders_id_seq', 100)",
  ];
  await expect(shop.agent.query(migration[1])).rejects.toThrow("held for approval");
  const { id } = await shop.grant();
  for (const statement of migration) await shop.agent.query(statement);
  expect(await shop.direct.query("select * from orders order by id")).toEqual([
    { id: 1, note: "a", cents: 100 },
    { id: 2, note: "b", cents: 200 },
  ]);
  expect(await shop.actions()).toContainEqual(expect.objectContaining({ status: "committed", approval: id }));

  await expect(shop.agent.query("truncate payments")).rejects.toThrow("belay: blocked");
  await expect(shop.agent.query("alter system set work_mem = '4MB'")).rejects.toThrow("held for approval");
  await expect((await shop.newRun()).agent.query("delete from payments")).rejects.toThrow("held for approval");
  await shop.ledger.revokeGrant(id);
  await expect(shop.agent.query("delete from payments")).rejects.toThrow("held for approval");
  expect(await shop.ledger.verify()).toMatchObject({ intact: true });
});

test("a scope keeps it to its tables, and a budget to its count", async () => {
  await using shop = await guardedShop();
  await shop.grant({ scope: ["public.order*"], uses: 2 });
  await expect(shop.agent.query("delete from payments")).rejects.toThrow("held for approval");
  await shop.agent.query("alter table orders drop column note");
  await shop.agent.query("update orders set total = 0");
  await expect(shop.agent.query("update orders set total = 9")).rejects.toThrow("held for approval");
});
