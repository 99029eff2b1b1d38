import pg from "pg";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { createHostedDatabase } from "../../../support/database.ts";

const SHOP = `
  create table item (id int primary key, n int); insert into item values (1, 10), (2, 20);
  create table note (id int primary key)`;

/** A database that a plain login owns, and that Belay has not touched. `adminSql` runs as a superuser. */
export async function hostedShop(adminSql = "") {
  const direct = await createHostedDatabase(SHOP);
  onTestFinished(() => direct[Symbol.asyncDispose]());
  const { owner } = direct;
  await direct.query(adminSql);
  const logged: string[] = [];
  return {
    direct,
    owner,
    logged,
    async open(backendUrl = owner.url, adminUrl?: string) {
      const log = pino({}, { write: (line) => logged.push(JSON.parse(line).msg) });
      const database = await ProtectedDatabase.open({ backendUrl, adminUrl }, log);
      onTestFinished(() => database.close());
      return database;
    },
    isInstalled: async () => (await direct.query("select from pg_namespace where nspname = 'belay'")).length > 0,
    armed: async () =>
      (
        await direct.query("select tgrelid::regclass::text from pg_trigger where tgname = 'belay_capture' order by 1")
      ).map(({ tgrelid }) => tgrelid),
  };
}

export async function application(url: string) {
  const client = new pg.Client({ connectionString: url, application_name: "billing" }).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

export const faultsOf = async (database) => (await database.diagnose()).filter(({ ok }) => !ok);
