import { expect, test } from "vitest";
import { FEWEST_UNTOUCHED_ROWS as MANY } from "../../../../capture/postgres/undo/untouched.ts";
import { conflictId } from "../../../../capture/undo-plan.ts";
import { application, expectBlocked, expectUndone, kinds } from "./scene.ts";
import { openShop, SHOP, trigger } from "./shop.ts";

const MISTAKE = "update product set price = price / 100 where id <= 4";

test.each(["owner", "superuser"])("for the %s, prices come back as a change that the shop hears of", async (roles) => {
  const shop = await openShop(SHOP, { roles });
  const listener = await application(shop);
  const heard: unknown[] = [];
  await listener.on("notification", ({ payload }) => heard.push(Number(payload))).query("listen price");
  await shop.agent.query(MISTAKE);
  await shop.asOwner("update product set stock = stock - 1 where id <= 2; update product set price = 777 where id = 4");
  expect(await expectBlocked(shop)).toMatchObject([{ key: { id: "4" } }]);

  const revert = {
    stamps: [{ table: "public.product", column: "touched", because: "trigger" }],
    logs: [{ table: "public.price_change", because: "drill", kept: 4, appended: 3 }],
    triggers: ["announce", "touch"].map((trigger) => ({ table: "public.product", trigger, silenced: null })),
    unannounced: [],
    locks: [],
  };
  const [{ now }] = await shop.direct.query("select now()::text");
  expect((await shop.planUndo({ onConflict: "skip" })).revert).toEqual(revert);
  expect((await shop.undo({ onConflict: "skip" })).revert).toEqual(revert);
  expect(
    await shop.rows(`select price, stock, touched > '${now}' as moved from product where id <= 4 order by id`),
  ).toEqual(["101,9,true", "102,9,true", "103,10,true", "777,10,false"]);
  await listener.query("select");
  expect(heard.toSorted((a, b) => Number(a) - Number(b))).toEqual([1.01, 1.02, 1.03, 1.04, 101, 102, 103, 777]);

  await expectUndone(shop, { direction: "redo" });
  expect(await shop.rows("select count(*), count(*) filter (where became < 2) as low from price_change")).toEqual([
    "11,7",
  ]);
  expect(await shop.statuses()).toEqual(["committed"]);
});

test.each([
  ["", "", 1],
  [
    " unless a trigger does more",
    trigger("spread", "after update", "product", "update account set balance = balance + 1 where id = 1; return null"),
    0,
  ],
])("many untouched rows are reverted without a plan for each%s", async (_, more, withoutPlan) => {
  const shop =
    await openShop(`${SHOP}; ${more}; insert into product select n, '', 100, 1 from generate_series(7, ${MANY}) n;
    do $$ begin execute format('alter database %I set timezone = %L', current_database(), 'Asia/Tokyo'); end $$`);
  const sums = () =>
    shop.rows(
      "select sum(price)::int, (select count(*) from price_change), (select max(balance) from account) from product",
    );
  await shop.agent.query("update product set price = 1");
  await shop.asOwner("delete from price_change");
  if (withoutPlan) await shop.direct.query("alter function belay.plan_keyed rename to out_of_reach");
  expect(await shop.undo()).toMatchObject({ revert: { logs: [{ kept: MANY, appended: MANY }] } });
  expect(await sums()).toEqual([`${100 * MANY + 21},${MANY},100`]);

  if (withoutPlan) await shop.direct.query("alter function belay.out_of_reach rename to plan_keyed");
  await expectUndone(shop, { direction: "redo", exact: true });
  expect(await sums()).toEqual([`${MANY},${MANY},${withoutPlan ? 100 : 100 + MANY}`]);
});

test("an exact undo leaves no trace, and a plain owner's plan says whom it blocks", async () => {
  const shop = await openShop();
  const before = await shop.state();
  await shop.agent.query(MISTAKE);
  const locks = [{ table: "public.product", blocks: "writers", reason: "its triggers are disabled" }];
  expect((await shop.planUndo({ exact: true })).revert).toMatchObject({ locks, unannounced: [{ rows: 4 }] });
  await expectUndone(shop, { exact: true });
  expect(await shop.state()).toEqual(before);
});

test("an ORM's stamp moves forward, unless the agent wiped or backdated it", async () => {
  const shop = await openShop();
  await shop.agent.query(`update account set due = null, "updatedAt" = now() where id = 1`);
  await shop.asOwner(`update account set balance = 7, "updatedAt" = now() where id = 1`);
  const [sold] = await shop.rows(`select "updatedAt"::text from account where id = 1`);
  await expectUndone(shop);
  expect(await shop.rows(`select balance, due::text, "updatedAt" > '${sold}' from account where id = 1`)).toEqual([
    "7,2030-01-01,true",
  ]);

  for (const value of ["null", "'2021-01-01'", "'2099-01-01'"]) {
    const [before, run] = [await shop.state(), await shop.newRun()];
    await run.agent.query(`update account set "updatedAt" = ${value} where id = 2`);
    await expectUndone(run);
    expect(await shop.state()).toEqual(before);
  }
});

const ITEM =
  "create table item (id int primary key, n int, at timestamptz, note text); insert into item values (1, 1), (2, 2)";
const on = (when, body) => `${ITEM}; create table other (n int); ${trigger("fire", when, "item", body)}`;

test.each([
  [
    "charges for a new row",
    on("after insert", "insert into other values (1); return null"),
    "delete from item where id = 1",
  ],
  [
    "hashes what it is given",
    on("before insert or update", "new.note = md5(concat(new.note)); return new"),
    "update item set n = 5",
  ],
  [
    "forbids going back",
    on("before update", "if new.n < old.n then raise 'no'; end if; return new"),
    "update item set n = 5",
  ],
  [
    "skips the update",
    on("before update", "return case when new.n > old.n then new end"),
    "update item set n = 5, at = now()",
  ],
  [
    "sets a time only once",
    on("before update", "new.at = coalesce(old.at, new.at); return new"),
    "update item set at = now()",
  ],
  [
    "makes a delete soft",
    on("before delete", "update item set at = now() where id = old.id; return null"),
    "delete from item",
  ],
  [
    "charges for the old value",
    on("after update", "insert into other select 1 where new.n = 1; return null"),
    "update item set n = 5",
  ],
  [
    "counts",
    `${on("after update", "update other set n = n + 1; return null")}; insert into other values (0)`,
    "update item set n = 5",
  ],
  [
    "adds up the size of each change",
    `${on("before update", "new.points = old.points + abs(new.n - old.n); return new")}; alter table item add points int default 0`,
    "update item set n = 50",
  ],
  ["sets an expiry", on("before update", "new.at = now() + '12 hours'; return new"), "update item set n = 5"],
  [
    "charges for the rows that enter a state",
    `${on("after update", "insert into charge select new.id where new.n = 1; return null")}; create table charge (item int)`,
    "update item set n = 3 - n",
  ],
])("a trigger that %s leaves nothing behind", async (_, setup, sql) => {
  const shop = await openShop(setup);
  const before = await shop.state();
  await shop.agent.query(sql);
  await expectUndone(shop);
  expect(await shop.state()).toEqual(before);
});

test("what triggers derived merges with later sales, and is announced once", async () => {
  const shop = await openShop(`${SHOP};
    ${trigger("sell", "after insert", "sale", "update product set stock = stock - 1 where id = new.product; return null")};
    create table stock_log (stock int);
    ${trigger("tally", "after update", "product", "insert into stock_log values (new.stock); return null")}`);
  await shop.agent.query("insert into sale (product) values (1), (1)");
  await shop.asOwner("insert into sale (product) values (1)");
  await expectUndone(shop);
  expect(await shop.rows("select stock, (select count(*) from sale) from product where id = 1")).toEqual(["9,1"]);
  expect(await shop.rows("select stock from stock_log order by stock")).toEqual(["7", "8", "9", "9"]);
});

test("an optimistic lock is a stamp, and a history of versions a log", async () => {
  const shop = await openShop(`${ITEM}; alter table item add version int default 1;
    create table item_history (n int, valid_to timestamptz);
    ${trigger("guard", "before update", "item", "if new.version <> old.version then raise 'stale'; end if; new.version = old.version + 1; return new")};
    ${trigger("close", "after update", "item", "update item_history set valid_to = now() where valid_to is null; insert into item_history values (new.n); return null")}`);
  await shop.asOwner("update item set n = 3 where id = 1");
  await shop.agent.query("update item set n = 5 where id = 1");
  await shop.asOwner("update item set note = 'sold' where id = 1");
  await expectUndone(shop);
  expect(await shop.rows("select n, version from item where id = 1")).toEqual(["3,5"]);
  expect(await shop.rows("select n, valid_to is null from item_history order by valid_to")).toEqual([
    "3,false",
    "5,false",
    "5,false",
    "3,true",
  ]);
});

test("a total that a person keeps is worked out anew by its trigger", async () => {
  const shop =
    await openShop(`${ITEM}; create table basket (id int primary key, total int); insert into basket values (1, 3);
    ${trigger("add_up", "after insert or update", "item", "update basket set total = (select sum(n) from item); return null")}`);
  await shop.agent.query("update item set n = n * 100");
  await shop.asOwner("insert into item values (3, 50)");
  const [conflict] = await expectBlocked(shop);
  await expectUndone(shop, { resolutions: new Map([[conflictId(conflict), "keep"]]) });
  expect(await shop.rows("select total from basket")).toEqual(["53"]);
});

test("a selection does not get past a constraint trigger", async () => {
  const shop = await openShop(`${ITEM};
    create function balanced() returns trigger language plpgsql as $$ begin
      if (select sum(n) from item) <> 3 then raise 'unbalanced'; end if; return null; end $$;
    create constraint trigger balanced after update on item initially deferred for each row execute function balanced()`);
  await shop.agent.query("update item set n = 3 - n");
  expect(await shop.undo({ selection: { tables: ["item"], where: "id = 1" } })).toMatchObject({
    applied: false,
    conflicts: [{ kind: "rejected", reason: expect.stringContaining("unbalanced") }],
  });
  await expectUndone(shop);
});

test("the plan names a parent's trigger that cannot fire, and a table that was put right in silence", async () => {
  const shop = await openShop(`
    create table event (id int primary key, n int) partition by list (id); create table event_1 partition of event default;
    insert into event values (1, 1); create table queue (id int primary key);
    ${trigger("enqueue", "after update", "event", "insert into queue values (new.id) on conflict do nothing; return null")};
    create function nothing() returns trigger language plpgsql as 'begin return null; end';
    create trigger summary after update on event execute function nothing()`);
  await shop.agent.query("update event set n = 2");
  await shop.asOwner("delete from queue");
  const { revert, notes } = await shop.undo();
  expect(revert?.triggers).toContainEqual({
    table: "public.event_1",
    trigger: "summary",
    silenced: expect.stringContaining("partition"),
  });
  expect(notes).toEqual([expect.stringContaining("public.queue")]);
});

test("a trigger on one column fires only for the rows in which that column goes back", async () => {
  const shop = await openShop(on("after update of note", "insert into other values (new.id); return null"));
  await shop.agent.query("update item set n = 5; update item set note = 'new' where id = 2");
  await expectUndone(shop);
  expect(await shop.state()).toEqual({ item: ["(1,1,,)", "(2,2,,)"], other: ["(2)", "(2)"] });
});

test("a trigger that needs the agent's settings is silenced, while another table's fire", async () => {
  const shop = await openShop(`${SHOP}; ${on("after update", "perform current_setting('app.who'); return null")}`);
  await shop.agent.query(`set app.who = 'agent'; update item set n = 5; ${MISTAKE}`);
  const { revert } = await shop.undo();
  expect(revert?.triggers).toContainEqual({
    table: "public.item",
    trigger: "fire",
    silenced: expect.stringContaining("app.who"),
  });
  expect(await shop.rows("select sum(n), (select count(*) from price_change) from item")).toEqual(["3,8"]);
});

test("a trigger with an outside effect that was added since is silenced, and named", async () => {
  const shop = await openShop();
  await shop.agent.query(MISTAKE);
  await shop.asOwner(
    `create sequence calls; ${trigger("call", "after update", "product", "perform setval('calls', 9); return null")}`,
  );
  const { revert } = await shop.undo();
  expect(revert?.triggers).toContainEqual(
    expect.objectContaining({ trigger: "call", silenced: expect.stringContaining("setval") }),
  );
  expect(await shop.rows("select is_called, (select count(*) from price_change) from calls")).toEqual(["false,8"]);
  expect(await shop.rows("select tgenabled from pg_trigger where tgname = 'call'")).toEqual(["O"]);
});

test("a log's row that refers to a row that would go is a conflict, which an exact undo is not", async () => {
  const shop = await openShop(`${ITEM}; create table item_history (item int references item on delete cascade);
    ${trigger("note", "after insert", "item", "insert into item_history values (new.id); return null")}`);
  const before = await shop.state();
  await shop.agent.query("insert into item values (3)");
  expect(await expectBlocked(shop)).toMatchObject([
    { kind: "child-gained", reason: expect.stringContaining("--exact") },
  ]);
  await expectUndone(shop, { exact: true });
  expect(await shop.state()).toEqual(before);
});

test("an audit table that the run itself made goes with it", async () => {
  const shop = await openShop(ITEM);
  const before = await shop.state();
  await shop.agent.query(
    `create table audit (n int); ${trigger("note", "after update", "item", "insert into audit values (new.n); return null")}`,
  );
  await shop.agent.query("update item set n = 5");
  await expectUndone(shop);
  expect(await shop.state()).toEqual(before);
});

test("rows that the agent deleted from a log come back", async () => {
  const shop = await openShop();
  await shop.asOwner("update product set price = 1 where id = 6");
  await shop.agent.query(`delete from price_change; ${MISTAKE}`);
  await expectUndone(shop);
  expect(await shop.rows("select count(*), count(*) filter (where product = 6) as old from price_change")).toEqual([
    "9,1",
  ]);
});

test("the policy file overrides each guess", async () => {
  const tables = {
    "price_*": { role: "data" },
    "public.sale": { role: "log" },
    product: { stamps: [] },
    account: { stamps: ["balance"], replay: false },
    item: { replay: true },
    other: { role: "log" },
  };
  const shop = await openShop(`${SHOP}; ${on("after insert", "insert into other values (new.id); return null")}`, {
    tables,
  });
  const before = await shop.state();
  await shop.agent.query(`${MISTAKE}; insert into sale (paid) values (1); delete from item where id = 2`);
  await shop.agent.query("update account set due = null, balance = 200 where id = 1");
  await expectUndone(shop);
  const account = [expect.stringMatching(/^\(1,201,2030-01-01/), ...before.account.slice(1)];
  expect(await shop.state()).toEqual({ ...before, account, sale: ["(1,,1)"], other: ["(2)"] });
});

test("under a lesser role, triggers fire with that role's rights", async () => {
  const shop = await openShop(
    `${ITEM}; create table item_log (who text); ${trigger("note", "after update", "item", "insert into item_log values (current_user); return null")}`,
    { roles: "separate" },
  );
  await shop.direct.query(`grant ${shop.backend.name} to ${shop.owner.name}`);
  await shop.agent.query("update item set n = 5 where id = 1");
  await expectUndone(shop);
  expect(await shop.rows("select who from item_log")).toEqual([shop.backend.name, shop.backend.name]);
});

test.each([
  ["was set back by a person", "stock = stock + 500", (shop) => shop.asOwner("update product set stock = 10")],
  [
    "was assigned by another run",
    "stock = stock + 500",
    async (shop) => (await shop.newRun()).agent.query("update product set stock = 7"),
  ],
  [
    "is a time",
    "touched = touched + '1 day'",
    (shop) => shop.asOwner("update product set touched = touched + '1 hour'"),
  ],
])("a delta that %s is a conflict", async (_, change, others) => {
  const shop = await openShop(`${SHOP}; drop trigger touch on product`);
  await shop.agent.query(`update product set ${change} where id = 1`);
  await others(shop);
  expect(kinds(await expectBlocked(shop))).toEqual(["cell-rewritten"]);
});
