import { join } from "node:path";
import { expect, test } from "vitest";
import { createDatabase } from "../support/database.ts";
import { wholeDatabase } from "../support/dump.ts";
import { scratchFolder } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { runProgram } from "../support/programs.ts";
import { expectUndone, GUARANTEE } from "./scene.ts";

const SHOP = `
  create extension citext;
  create schema sales;
  create type stage as enum ('open', 'paid');
  create table customer (id serial primary key, email citext unique, updated_at timestamptz default '2024-01-01');
  create table sales.sale (id bigint generated always as identity, day date, customer int references customer,
    stage stage default 'open', cents int check (cents > 0)) partition by range (day);
  create table sales.sale_2024 partition of sales.sale for values from ('2024-01-01') to ('2025-01-01');
  create table audit_log (note text);
  create index on customer (updated_at);
  create function touch() returns trigger language plpgsql as $$ begin
    insert into public.audit_log values (tg_op); new.updated_at = now(); return new; end $$;
  create trigger touch before update on customer for each row execute function touch();
  create view debt as select customer, sum(cents) from sales.sale where stage = 'open' group by 1;
  comment on table customer is 'Who buys';
  insert into customer (email) values ('ann@example.com'), ('bo@example.com');
  insert into sales.sale (day, customer, cents) values ('2024-03-01', 1, 250), ('2024-04-01', 2, 990);
  insert into audit_log values ('UPDATE'), ('UPDATE');
  create materialized view takings as select sum(cents) from sales.sale;`;

/** An archive of the shop, and what a database holds once that is restored. */
async function archivedShop() {
  await using source = await createDatabase(SHOP);
  const archive = join(scratchFolder(), "shop.dump");
  await runProgram("pg_dump", ["-Fc", "-f", archive, source.url]);
  const restore = (url: string, ...words: string[]) =>
    runProgram("pg_restore", ["--no-owner", "-d", url, ...words, archive]);
  return { restore, contents: withoutOwners(await wholeDatabase(source)) };
}

const withoutOwners = ({ objects, rows }: Awaited<ReturnType<typeof wholeDatabase>>) => ({
  objects: objects.map((object) => object.replaceAll(/ OWNER TO \w+/g, "")),
  rows,
});

test("pg_restore runs in parallel, is undone, runs again, and --clean then loads no row twice", async () => {
  const { restore, contents } = await archivedShop();
  await using shop = await startGateway("", GUARANTEE);
  async function expectRestored(url: string, ...words: string[]) {
    expect(await restore(url, ...words)).toMatchObject({ status: 0 });
    expect(withoutOwners(await wholeDatabase(shop.direct))).toEqual(contents);
    expect(await shop.direct.query("select last_value from customer_id_seq")).toEqual([{ last_value: "2" }]);
  }
  await expectUndone(shop, (url) => expectRestored(url, "--jobs=2"));
  await expectRestored(shop.url);

  const before = await wholeDatabase(shop.direct);
  const { url, undo } = await shop.newRun();
  const { status, stderr } = await restore(url, "--clean", "--if-exists");
  expect([status, stderr]).toEqual([1, expect.stringContaining("still has its rows")]);
  expect((await wholeDatabase(shop.direct)).rows).toEqual(before.rows);
  expect((await undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});
