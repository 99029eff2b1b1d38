import { expect, test } from "vitest";
import { application } from "../undo/scene.ts";
import { openShop, SHOP, trigger } from "../undo/shop.ts";
import { impactOf, sell } from "./scene.ts";

test("it finds the edits, the sales and the log rows of the time in which each price was wrong", async () => {
  const shop = await openShop();
  await shop.asOwner(sell("true"));
  await shop.agent.query("update product set price = price / 100 where id <= 3");
  await shop.asOwner(sell("id >= 3"));
  await shop.agent.query("update product set price = 1, name = 'x' where id = 4");
  await shop.agent.query(`begin; savepoint own; ${sell("id = 1")}; commit`);
  await (await shop.newRun()).agent.query(sell("id = 4"));
  await shop.asOwner(`update product set stock = 9 where id = 1; update product set price = 7 where id = 2`);
  const [first, second] = await shop.actions();
  const before = await shop.state();

  const standing = await impactOf(shop);
  expect(standing).toMatchObject({
    since: first.at,
    until: null,
    announced: [{ to: "public.price_change", count: 4 }],
  });
  expect([standing.edits, standing.references]).toEqual([{ product: 2 }, { sale: 2 }]);
  expect(standing.edited[0].sample[1]).toMatchObject({ key: { id: "2" }, to: { price: "7" } });
  expect(standing.blind).toMatch(/plain reads[^]*trigger announce on public.product sent on channel price/);
  expect(await shop.state()).toEqual(before);

  for (const [narrowed, edits, sales] of [
    [{ id: first.id }, 2, 1],
    [{ since: new Date(second.at) }, undefined, 1],
    [{ selection: { columns: ["name"] } }, undefined, 1],
    [{ selection: { tables: ["product"], where: "price in (101, 103)" } }, 1, 1],
  ] as const) {
    const part = await impactOf(shop, narrowed);
    expect([part.edits.product, part.references.sale], JSON.stringify(narrowed)).toEqual([edits, sales]);
  }
  await expect(impactOf(shop, { selection: { tables: ["prodcut"] } })).rejects.toThrow("called prodcut");
  const smuggled = { tables: ["product"], where: "true); delete from account where (true" };
  await expect(impactOf(shop, { selection: smuggled })).rejects.toThrow("--where must be a condition");

  // Product 3 is repaired, 4 only in part, and 2 is left to its editor.
  await shop.undo({ selection: { tables: ["product"], columns: ["price"], where: "id >= 3" } });
  await shop.asOwner(`${sell("id in (3, 4)")}; update product set stock = 1 where id = 3`);
  expect(await impactOf(shop)).toMatchObject({ until: null, edits: { product: 2 }, references: { sale: 3 } });

  expect(await shop.undo({ onConflict: "overwrite" })).toMatchObject({ applied: true });
  await shop.asOwner(`${sell("true")}; update product set stock = 0`);
  const undone = await impactOf(shop);
  expect([undone.edits, undone.references, undone.announced]).toEqual([
    { product: 2 },
    { sale: 3 },
    standing.announced,
  ]);
  expect(Date.parse(undone.until!)).toBeGreaterThan(Date.parse(second.at));

  expect(await shop.undo({ direction: "redo", onConflict: "overwrite" })).toMatchObject({ applied: true });
  await shop.asOwner(sell("id in (3, 6)"));
  expect(await impactOf(shop)).toMatchObject({ until: null, references: { sale: 4 } });
});

test("a row goes by when it was committed, not by when its transaction got an id", async () => {
  const shop = await openShop();
  const [early, nested] = [await application(shop), await application(shop)];
  await early.query("begin; select pg_current_xact_id()");
  await shop.agent.query("begin; update product set price = 1 where id = 1");
  await shop.asOwner("insert into sale (product, paid) values (1, 101)");
  await shop.agent.query("commit");
  await early.query(`${sell("id = 1")}; commit`);

  const found = await impactOf(shop);
  expect(found.referencing).toMatchObject([{ rows: 1, overlapping: 1, sample: [{ to: { paid: "1" } }] }]);

  const other = await shop.newRun();
  await nested.query("begin; savepoint inner_one; update account set balance = 1");
  await other.agent.query("update product set price = 2 where id = 2");
  await nested.query(`${sell("id = 2")}; commit`);
  const doubtful = await impactOf(shop, { id: other.run });
  expect([doubtful.references, doubtful.doubts]).toEqual([{}, { sale: 1 }]);
  expect(doubtful.blind).toContain("savepoint");

  await shop.direct.query("vacuum (full, freeze) sale");
  expect((await impactOf(shop)).references).toEqual({ sale: 1 });
  await shop.asOwner("alter table sale alter paid type float8");
  const rewritten = await impactOf(shop);
  expect([rewritten.references, rewritten.doubts]).toEqual([{}, { sale: 2 }]);
  expect(rewritten.blind).toContain("ALTER TABLE has rewritten");
});

const KEYS = `
  create type size as enum ('s', 'm');
  create table item (region int, id int, code text collate "C" not null, fit size, v int, parent int,
    primary key (region, id), unique (region, code, fit), foreign key (region, parent) references item) partition by list (region);
  create table item_1 partition of item for values in (1);
  create table item_2 (v int, parent int, fit size, code text collate "C" not null, id int not null, region int not null);
  alter table item attach partition item_2 for values in (2);
  create table "Order Line" (region int, a int, b int, "after" text,
    foreign key (region, a) references item, foreign key (region, b) references item) partition by list (region);
  create table line_1 partition of "Order Line" for values in (1);
  create table line_2 partition of "Order Line" for values in (2);
  create table label (region int, code varchar(9) collate "POSIX", fit size);
  alter table label add foreign key (region, code, fit) references item (region, code, fit);
  create table tag (name text unique, v int, unused int);
  create table tagged (tag text references tag (name));
  insert into item select r, n, 'c' || n, 's', 0 from generate_series(1, 2) r, generate_series(1, 3) n;
  insert into tag values ('a', 0), ('b', 0), ('c', 0);
  insert into "Order Line" values (1, 1, 1), (2, 1, 1);
  analyze`;

test("it follows every kind of foreign key, counts a row once, and scans each table once", async () => {
  const shop = await openShop(KEYS);
  await shop.agent.query("update item set v = 1 where id <= 2; update tag set v = 1 where name < 'c'");
  await shop.asOwner(`
    insert into "Order Line" values (1, 1, 2), (2, null, 1), (2, 3, 3), (1, null, null);
    insert into label values (2, 'c1', 's'), (2, 'c3', 's');
    insert into item values (2, 4, 'c4', 'm', 0, 2);
    insert into tagged values ('a'), ('c');
    delete from tag where name = 'b';
    alter table item add note text default 'added since';
    alter table tag drop unused`);
  const scans = async () => {
    await shop.direct.query("select pg_stat_force_next_flush()");
    return (await shop.rows("select seq_scan from pg_stat_user_tables where relname ~ '^line_' order by relname")).map(
      Number,
    );
  };
  const before = await scans();

  const found = await impactOf(shop);
  expect(found.references).toEqual({ '"Order Line"': 2, item: 1, label: 1, tagged: 1 });
  expect(found.edits).toEqual({ tag: 1 });
  expect(found.blind).toContain("column unused of public.tag");
  await expect.poll(scans).toEqual(before.map((count) => count + 1));
});

test("it names the tables that it may not read, and waits for no migration and no writer", async () => {
  const shop = await openShop(`${SHOP};
    create table secret (product int references product);
    alter table secret enable row level security, force row level security`);
  await shop.agent.query("update product set price = 1 where id = 1");
  await shop.direct.query(`
    create table theirs (product int references product);
    insert into secret values (1); insert into theirs values (1); ${sell("id = 1")}`);
  const app = await application(shop);
  await app.query("begin; update product set stock = 0; lock sale in exclusive mode");

  const found = await impactOf(shop);
  expect([found.edits, found.references]).toEqual([{}, { sale: 1 }]);
  expect(found.blind).toMatch(/public.secret, which could not be read: .*row-level security[^]*public.theirs.*denied/);
  await app.query("lock sale");
  await expect(impactOf(shop)).rejects.toThrow("locked against readers");
  await app.query("rollback");

  await shop.asOwner("alter table product enable row level security, force row level security");
  const hidden = { references: { sale: 1 }, blind: expect.stringContaining("the latest edits of public.product") };
  expect(await impactOf(shop)).toMatchObject(hidden);

  await shop.database.forget([shop.run]);
  const forgotten = { since: found.since, blind: expect.stringContaining("1 action whose images have expired") };
  expect(await impactOf(shop)).toMatchObject(forgotten);
});

test("with a separate admin role, a check of the agent's making runs with the agent's rights only", async () => {
  const shop = await openShop(`${SHOP}; ${trigger("noop", "after insert", "sale", "return null")}`, {
    roles: "separate",
  });
  await shop.direct.query(`
    create function own_rights(int) returns boolean language plpgsql immutable as $$ begin
      if current_user = session_user and current_user = '${shop.owner.name}' then raise 'ran as the admin'; end if; return true; end $$;
    alter function own_rights owner to ${shop.backend.name}; grant ${shop.backend.name} to ${shop.owner.name}`);
  await shop.allowSilencing();
  await shop.agent.query("update product set name = 'x' where id <= 2");
  await shop.direct.query(`
    create index on sale (paid) where own_rights(1); create index on product (stock) where own_rights(1);
    ${sell("true")}; update product set stock = 0 where id = 1`);

  const found = await impactOf(shop, { selection: { tables: ["product"], where: "id < 5" } });
  expect([found.edits, found.references]).toEqual([{ product: 1 }, { sale: 2 }]);
  expect(found.blind).not.toContain("could not be read");
});
