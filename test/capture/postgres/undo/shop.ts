import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { scratchFolder } from "../../../support/folder.ts";
import { startGateway } from "../../../support/gateway.ts";

/** Its log has no telling name, and neither has one of its stamps. */
export const SHOP = `
  create table product (id int primary key, name text, price numeric, stock int, touched timestamptz default '2020-01-01');
  create table sale (id serial primary key, product int references product, paid numeric);
  create table price_change (product int, was numeric, became numeric);
  create table account (id int primary key, balance int check (balance >= 0), due date, "updatedAt" timestamptz default '2020-01-01');
  insert into product select n, 'p' || n, 100 + n, 10 from generate_series(1, 6) n;
  insert into account select n, 100, '2030-01-01' from generate_series(1, 4) n;
  ${trigger("touch", "before update", "product", "new.touched = now(); return new")};
  ${trigger(
    "announce",
    "after update",
    "product",
    `if old.price <> new.price then
       insert into price_change values (new.id, old.price, new.price); perform pg_notify('price', new.price::text);
     end if; return null`,
  )}`;

export function trigger(name, when, table, body) {
  return `create function ${name}() returns trigger language plpgsql as $$ begin ${body}; end $$;
    create trigger ${name} ${when} on ${table} for each row execute function ${name}()`;
}

/** A plain owner's database in guarantee mode. `tables` is the policy file's. */
export async function openShop(setup = SHOP, { tables = undefined as object | undefined, ...options } = {}) {
  const file = join(scratchFolder(), "policy.json");
  writeFileSync(file, JSON.stringify({ rules: [], tables }));
  const env = { BELAY_GATE: "guarantee", BELAY_GUARD_DEFAULTS: "off", BELAY_POLICY_FILE: file };
  const shop = await startGateway(setup, env, options);
  onTestFinished(() => shop[Symbol.asyncDispose]());
  return {
    ...shop,
    /** The query's rows, each as its values joined by commas. */
    rows: async (sql) => (await shop.direct.query(sql)).map((row) => Object.values(row).join()),
    statuses: async () => (await shop.actions()).map(({ status }) => status),
  };
}
