import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, expect, test } from "vitest";
import { newId } from "../../../../base/ids.ts";
import { Dumps } from "../../../../capture/dump/dumps.ts";
import { dropDatabase } from "../../../../gateway/manifests/kinds/drop-database.ts";
import { createRole } from "../../../support/database.ts";
import { startGateway } from "../../../support/gateway.ts";
import { runProgram } from "../../../support/programs.ts";
import { failures, openKind } from "./support.ts";

const shop = await startGateway("", {}, { roles: "superuser" });
const drops = await openKind(dropDatabase, shop);
afterAll(() => shop[Symbol.asyncDispose]());

const ARCHIVE = readFileSync(new URL("archive.sql", import.meta.url), "utf8");
const SMALL = "create table t (id serial, n int); insert into t (n) values (1)";

async function otherDatabase(setup: string, name = newId("other"), options = "") {
  const quoted = pg.escapeIdentifier(name);
  const url = new URL(encodeURIComponent(name), shop.direct.url).href;
  async function connect() {
    const client = new pg.Client(url);
    await client.connect();
    return client;
  }
  async function query(sql: string) {
    const client = await connect();
    return [await client.query(sql).finally(() => client.end())].flat().at(-1)?.rows;
  }
  await shop.direct.query(`create database ${quoted} template template0 ${options}`);
  await query(setup);
  const exists = async () => (await shop.direct.query("select from pg_database where datname = $1", [name])).length > 0;
  return { name, quoted, url, connect, query, exists };
}

const folderOf = ({ action }: { action: string }) => join(shop.settings.home, "dumps", action);

test("a dropped database comes back with all that pg_dump --create shows of it, and redo drops it again", async () => {
  const [owner, reader] = [await createRole(shop.direct, "owner"), await createRole(shop.direct, "reader")];
  const other = await otherDatabase(
    ARCHIVE,
    `it's ${newId("odd")}`,
    `owner ${owner.name} encoding 'LATIN1' locale 'C'`,
  );
  await shop.direct.query(`
    alter database ${other.quoted} connection limit 7;
    alter database ${other.quoted} set search_path = "$user", "Odd ""one""", public;
    alter database ${other.quoted} set default_transaction_read_only = on;
    alter role ${reader.name} in database ${other.quoted} set work_mem = 5000;
    comment on database ${other.quoted} is 'the archive';
    revoke connect on database ${other.quoted} from public;
    grant connect on database ${other.quoted} to ${reader.name} with grant option`);
  async function dumped() {
    const { stdout } = await runProgram("pg_dump", ["--create", other.url]);
    return stdout
      .split("\n")
      .filter((line) => !/restrict |ARRAY\[|VALUE/.test(line))
      .toSorted();
  }
  const before = await dumped();
  expect(before.join()).toContain("the archive");

  const prepared = await drops.prepare({ database: other.name });
  expect(prepared.evidence.proof?.evidence.invertible).toContain("same fingerprint");
  expect(failures(prepared)).toEqual([]);
  expect(await drops.kind.imageFault(prepared)).toBeUndefined();
  await drops.execute(prepared);
  expect(await other.exists()).toBe(false);
  expect(await drops.outcome(prepared)).toBe("applied");

  expect(await drops.undo(prepared)).toMatchObject({ applied: true });
  expect(await dumped()).toEqual(before);
  expect(await drops.undo(prepared, { direction: "redo" })).toMatchObject({ applied: true });
  expect(await other.exists()).toBe(false);
  expect(await shop.direct.query("select from pg_database where datname ~ '^belay_copy'")).toEqual([]);
});

test("the fingerprint moves with every kind of change, and not with housekeeping", async () => {
  const other = await otherDatabase(ARCHIVE);
  const dumps = Dumps.of(shop.settings);
  const seen = new Set([(await dumps.fingerprint(other.name)).exact]);
  await other.query("vacuum analyze");
  expect(seen).toContain((await dumps.fingerprint(other.name)).exact);
  for (const change of [
    "insert into twins values (1), (1)",
    "select nextval('people_id_seq')",
    "select lo_put(70001, 0, 'A')",
    "alter table twins alter n set default 3",
    "grant update (email) on people to public",
    "alter type mood rename value 'sad' to 'low'",
    "create cast (mood as price) with inout",
    `alter database ${other.quoted} set work_mem = '9MB'`,
  ]) {
    await other.query(change);
    const { exact } = await dumps.fingerprint(other.name);
    expect(seen, change).not.toContain(exact);
    seen.add(exact);
  }
});

test("a database that does not come back the same is not called recoverable", async () => {
  const other = await otherDatabase(`${SMALL}; create materialized view stale as table t; delete from t`);
  const prepared = await drops.prepare({ database: other.name });
  expect(failures(prepared)).toContain("invertible");
  expect(prepared.evidence.proof?.evidence.invertible).toContain("the rows of public.stale");
  await drops.discard(prepared);
  expect(existsSync(folderOf(prepared))).toBe(false);
});

test("what would restore today and not tomorrow is refused, until it is mended as the message says", async () => {
  const other = await otherDatabase(`
    create table offers (ends timestamptz constraint open check (ends > now()), price int check (price > 0));
    create view current as select * from offers where ends > current_date;
    create materialized view report as table current;
    create function rate() returns int stable language sql return 1;
    create domain rated as int constraint fair check (value > rate());
    create materialized view monthly as select date_trunc('month', ends) from offers`);
  await expect(drops.prepare({ database: other.name })).rejects.toThrow(
    "immutable: domain constraint fair on public.rated, materialized view public.report, table constraint open on public.offers. Refresh",
  );
  await other.query(`refresh materialized view report with no data; drop domain rated;
    alter table offers drop constraint open, add check (ends > now()) not valid`);
  expect(failures(await drops.prepare({ database: other.name }))).toEqual([]);
});

test("a write that is still open, or has landed, stops the drop and leaves the database open", async () => {
  const other = await otherDatabase(`drop schema public; create schema public; ${SMALL}`);
  const prepared = await drops.prepare({ database: other.name });
  expect(failures(prepared)).toEqual([]);
  const writer = await other.connect();
  await writer.query("begin; update t set n = 2");
  expect(await drops.kind.liveState(prepared)).toBe(prepared.before);
  const stopped = drops.execute(prepared).catch(String);
  const isOpen = () => shop.direct.query("select from pg_database where datname = $1 and datallowconn", [other.name]);
  await expect.poll(isOpen, { timeout: 10_000 }).toEqual([]);
  await writer.query("commit");
  await writer.end();
  expect(await stopped).toContain("has changed since it was dumped");
  expect(await drops.outcome(prepared)).toBe("not-applied");
  expect(await other.query("select n from t")).toEqual([{ n: 2 }]);

  const file = join(folderOf(prepared), readdirSync(folderOf(prepared)).find((name) => name.endsWith(".dump")) ?? "");
  expect(statSync(file).mode & 0o077).toBe(0);
  writeFileSync(file, readFileSync(file).toReversed());
  expect(await drops.kind.imageFault(prepared)).toContain("is damaged");
});

test("a database that a killed commit left closed is opened again", async () => {
  const other = await otherDatabase(SMALL);
  const [{ oid }] = await shop.direct.query("select oid::text from pg_database where datname = $1", [other.name]);
  const record = {
    ...(await drops.gatekeeper.preview({ changesData: true, hazards: [], effects: [] })),
    approval: null,
  };
  const changes = [{ target: other.name, before: { database: null }, after: null }];
  const intent = { action: newId("act"), kind: "dump", intent: { oid }, changes };
  const pending = await drops.gatekeeper.begin(
    { ...record, statements: [], effects: [], hazards: [], proof: null },
    intent,
  );
  await shop.direct.query(`alter database ${other.quoted} allow_connections false`);
  await pending.unknown();
  await drops.resources.sync(shop.ledger);
  expect(await shop.ledger.action(intent.action)).toMatchObject({ status: "failed" });
  expect(await other.query("select n from t")).toEqual([{ n: 1 }]);
});

test.each([
  [shop.direct.name, "it is the protected database"],
  ["template1", "it is a template"],
  ["no such", "There is no database"],
])("a database that cannot be dropped is refused", async (database, why) => {
  await expect(drops.prepare({ database })).rejects.toThrow(why);
});
