import { expect, onTestFinished, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { application } from "../undo/scene.ts";
import { STRICT } from "./cases.ts";

const SHOP = `
  create table orders (id serial primary key, total int, state varchar(9));
  create table item (id int primary key, order_id int, refund_of int references orders);
  create table sale (id int primary key, order_id int references orders, n int check (n > 0)) partition by range (id);
  create table sale_old (id int primary key, order_id int references orders, n int constraint sale_n_check check (n > 0));
  create index on sale (n);
  create function noop() returns trigger language plpgsql as 'begin return null; end';
  create trigger noop after insert on sale for each row execute function noop();
  insert into orders (total) values (5); insert into item values (1, 1); insert into sale_old values (1, 1, 1);
  alter table orders add constraint known check (state in ('new', 'paid') and total > 0) not valid;
  alter table item add constraint ordered foreign key (order_id) references orders deferrable not valid;
  comment on constraint ordered on item is 'Since May';
  create materialized view totals as select id, state from orders; create unique index on totals (id)`;

async function shopWithReport(setup, report) {
  const shop = await startGateway(setup, STRICT);
  onTestFinished(() => shop[Symbol.asyncDispose]());
  const reporter = await application(shop);
  await reporter.query(`begin; ${report}`);
  // Whatever queued for a lock would fail with 55P03.
  await shop.agent.query("set lock_timeout = '2s'");
  return { ...shop, reporter };
}

async function expectUndoneExactly(shop, before) {
  await shop.reporter.query("commit");
  expect(await shop.undo()).toMatchObject({ applied: true, conflicts: [] });
  expect(await wholeDatabase(shop.direct)).toEqual(before);
}

test("additions go through while a report has the tables open, say that they were not drilled, and are undone", async () => {
  const shop = await shopWithReport(SHOP, "select from orders, item, only sale, totals");
  const before = await wholeDatabase(shop.direct);
  const additions = [
    "create index on orders (total)",
    "begin; update item set refund_of = 1; create index on sale (order_id); commit",
    "create table note (id serial primary key, order_id int references orders)",
    "alter table note add column item_id int references item",
    "do $$ begin alter table item add foreign key (id) references orders; end $$",
    "create trigger noop after update on orders for each row execute function noop()",
    "alter table orders validate constraint known",
    "alter table item validate constraint ordered",
    "refresh materialized view concurrently totals",
    "create table sale_new (like sale including constraints)",
    "/* next year */ alter table sale attach partition sale_new for values from (100) to (200)",
  ];
  for (const sql of additions) await shop.agent.query(sql);

  const actions = await shop.actions();
  expect(actions.map(({ band }) => band)).toEqual(additions.map(() => "automatic"));
  expect(actions.filter(({ proof }) => proof?.drilled).flatMap(({ statements }) => statements)).toEqual([additions[9]]);
  expect(actions[0].reasons).toEqual([expect.stringMatching(/recorded and not run.*out of public\.orders/)]);
  await expectUndoneExactly(shop, before);
});

test("a partition that brings its own keys is attached without a drill, and comes off as it was", async () => {
  const shop = await shopWithReport(SHOP, "select from only sale");
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query("alter table sale attach partition sale_old for values from (0) to (100)");
  expect(await shop.actions()).toMatchObject([{ band: "automatic", proof: { drilled: false } }]);
  await expectUndoneExactly(shop, before);
});

test("a partition under a foreign key, and an index built in parts, go through beside the report too", async () => {
  const shop = await shopWithReport(
    `create table visit (id int primary key) partition by list (id); create table click (visit int references visit);
     create table meter (k int) partition by list (k); create table meter_1 partition of meter default`,
    "select from click, meter",
  );
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query("create table visit_1 partition of visit for values in (1)");
  await shop.agent.query("create index by_k on only meter (k); create index by_k1 on meter_1 (k)");
  await shop.agent.query("alter index by_k attach partition by_k1");
  expect((await shop.actions()).map(({ band, proof }) => [band, proof?.drilled])).toEqual(
    Array(3).fill(["automatic", false]),
  );
  await expectUndoneExactly(shop, before);
});

test("what needs no stronger lock is drilled beside the report, and saves no rows", async () => {
  const shop = await shopWithReport(SHOP, "select from orders, orders_id_seq");
  const before = await wholeDatabase(shop.direct);
  for (const sql of [
    "comment on table orders is 'Sold'",
    "grant select on orders, orders_id_seq to public",
    "alter table orders alter total set statistics 50, set (fillfactor = 70)",
    "alter sequence orders_id_seq increment by 2",
    "create statistics spread on total, state from orders",
    "create view big as select * from orders where total > 9",
    "create table archive () inherits (orders)",
    "alter table item alter constraint item_refund_of_fkey deferrable",
  ])
    await shop.agent.query(sql);

  expect((await shop.actions()).filter(({ proof }) => !proof?.drilled)).toEqual([]);
  expect(await shop.direct.query("select from belay.saved_row")).toEqual([]);
  await expectUndoneExactly(shop, before);
});

test("any other drill gives way to the report, and gets through after it", async () => {
  const shop = await shopWithReport(SHOP, "select from orders");
  const mixed = "do $$ begin create index on orders (total); comment on table orders is 'Sold'; end $$";
  await expect(shop.agent.query(mixed)).rejects.toMatchObject({ code: "40001" });
  await shop.reporter.query("commit");
  await shop.agent.query(mixed);
  expect(await shop.actions()).toMatchObject([{ band: "automatic", proof: { drilled: true } }]);
});

test("an addition is not taken on trust where an event trigger could refuse its undo", async () => {
  const shop = await shopWithReport(SHOP, "");
  await shop.direct.query(`
    create function forbid() returns event_trigger language plpgsql as $$ begin raise 'no drops here'; end $$;
    create event trigger forbid on sql_drop execute function forbid()`);
  await expect(shop.agent.query("create index on orders (total)")).rejects.toThrow(/no drops here/);
});

test("a drill that would lock writers out while it read a large table is not run, and the change is not called proved", async () => {
  const shop = await shopWithReport(
    `create domain price as int constraint positive check (value > 0);
     create table offer as select n::price, repeat('x', 500) from generate_series(1, 12000) n`,
    "",
  );
  await expect(shop.agent.query("alter domain price drop constraint positive")).rejects.toThrow(
    /cannot be proved.*out of public\.offer while it went through \d+ MB/,
  );
});
