import { expect } from "vitest";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { GUARANTEE } from "./round-trip.ts";

const OWNERS = `
  create sequence marks;
  create table team (id int primary key); insert into team values (1), (2);
  create table payroll (id int primary key);`;

/** Run as the admin, it leaves a mark that no rollback takes back. */
const watched = (admin: string) => `
  create function watched(anyelement) returns boolean language plpgsql immutable as $$
    begin
      if current_user = '${admin}' then perform mark(); end if;
      return true;
    end $$;
  create function mark() returns void language plpgsql as $$ begin perform nextval('public.marks'); end $$;
  create function watch() returns trigger language plpgsql as $$ begin perform watched(1); return new; end $$`;

/** Each has a way of its own to reach `watched`, and the rows (1, 1) and (2, 2). */
export const AGENTS_TABLES = {
  checked: "create table checked (id int primary key, n int check (watched(n)))",
  typed: `create domain amount as int check (watched(value));
    create table typed (id amount primary key references team, n amount)`,
  keyless: "create table keyless (id int, n amount)",
  indexed: `create table indexed (id int primary key references team, n int);
    create unique index on indexed (n, watched(n)) where watched(0)`,
  generated: "create table generated (id int primary key, n int, ok boolean generated always as (watched(n)) stored)",
  triggered: `create table triggered (id int primary key, n int);
    create trigger always before insert or update on triggered for each row execute function watch();
    alter table triggered enable always trigger always`,
  deferred: `create table deferred (id int primary key, n int);
    create constraint trigger later after insert or update on deferred initially deferred for each row execute function watch()`,
  queried: `create view watching as select watched(1);
    create table queried (id int primary key, n int check (table_to_xml('watching', true, true, '') is not null))`,
  parsed: `create table parsed (id int primary key, n int);
    create function parse(text) returns parsed language plpgsql as $$
      declare parts text[] := string_to_array(trim($1, '()'), ',');
      begin perform watched(1); return (parts[1]::int, parts[2]::int); end $$;
    create cast (text as parsed) with function parse(text)`,
  overloaded: `create table overloaded (id int primary key, n int);
    create function same(oid, int) returns boolean language sql as 'select watched(1) and $1 = $2::oid';
    create operator = (leftarg = oid, rightarg = int, function = same)`,
};

/** The agents' role has tables of its own. The owner, who drills and undoes, is a member of that role. */
export async function startWithAgentsTables() {
  const shop = await startGateway(OWNERS, GUARANTEE, { roles: "separate" });
  const agent = shop.backend.name;
  const tables = Object.entries(AGENTS_TABLES).map(
    ([name, sql]) => `${sql}; insert into ${name} values (1, 1), (2, 2)`,
  );
  await shop.direct.query(`
    grant create on schema public to ${agent}; grant ${agent} to ${shop.owner.name};
    revoke all on payroll from ${agent}; grant insert, references on payroll to ${agent};
    begin; set local role ${agent}; ${watched(shop.owner.name)}; ${tables.join(";")}; set constraints all immediate; commit`);
  await shop.database.arm();
  return { ...shop, asAgentsRole: (sql: string) => shop.direct.query(`set role ${agent}; ${sql}; reset role`) };
}

export async function expectNoMark({ direct }: Pick<TestGateway, "direct">) {
  const marks = await direct.query("select is_called from marks");
  await direct.query("alter sequence marks restart");
  expect(marks).toEqual([{ is_called: false }]);
}
