import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import type { Cleanup } from "../../../cli/cleanup.ts";
import { startStack } from "../../../cli/protect/stack.ts";
import { runEnvironment } from "../../../cli/run-environment.ts";
import { createHostedDatabase } from "../../support/database.ts";

export const MAIN = new URL("../../../dist/cli/main.js", import.meta.url).pathname;
export const TOKEN = "the-operators-own-token";
export const HOSTILE = '<img src=x onerror="alert(1)">\u202e\u001b[2J';
export const HOSTILE_SHOWN = '<img src=x onerror="alert(1)">\\u202e\\u001b[2J';

const asking = (id, match, terms = {}) => ({ id, match, verdict: "require_approval", ...terms });
const RULES = [
  asking("ask-before-refunds", { op: "delete", table: "payments" }),
  asking("two-for-amounts", { op: "update", table: "payments" }, { approvers: 2 }),
  asking("terminal-for-payments", { op: "insert", table: "payments" }, { signWith: "command-line" }),
];

const SHOP = `
  create table customers (id int primary key, name text, plan text, fax text);
  create table orders (id int primary key, customer int references customers on delete cascade, status text);
  create table products (id int primary key, name text, price numeric(8, 2), updated_at timestamptz default now());
  create function stamp() returns trigger language plpgsql as 'begin new.updated_at := now(); return new; end';
  create trigger stamp before update on products for each row execute function stamp();
  create table payments (id int primary key, amount numeric(8, 2));
  insert into customers values (1, 'Amara Okafor', 'team', '555-0101'), (2, 'Bruno Keller', 'trial', null), (3, 'Chen Wei', 'team', null);
  insert into orders select n, 1 + n % 3, 'paid' from generate_series(1, 6) n;
  insert into products values (1, 'Rope, 60 m', 189), (2, 'Harness', 74.5), (3, 'Chalk bag', 18);
  insert into payments values (1, 189), (2, 74.5)`;

/** A whole gateway in this process, in front of a small shop. */
export async function startScene(cleanup: Cleanup, settings: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), "belay-test-"));
  cleanup.defer(() => rmSync(folder, { recursive: true }));
  const direct = await createHostedDatabase(SHOP, undefined, { isInstalled: true });
  cleanup.defer(() => direct[Symbol.asyncDispose]());
  writeFileSync(join(folder, "policy.json"), JSON.stringify({ rules: RULES }));
  const own = { BELAY_HOME: join(folder, "home"), BELAY_OPERATOR_TOKEN: TOKEN };
  const env = {
    ...own,
    BELAY_BACKEND_URL: direct.owner.url,
    BELAY_POLICY_FILE: join(folder, "policy.json"),
    BELAY_GATE: "guarantee",
    BELAY_SQL_PORT: "0",
    BELAY_HTTP_PORT: "0",
    BELAY_CONSOLE_HOSTS: "belay.example, other.example",
    ...settings,
  };
  const options = { sample: false, variables: env, log: createLogger("silent"), guest: false };
  const stack = await startStack(cleanup, { ...options, settings: loadSettings({ env }) });
  const signer = createKey(join(folder, "key"));
  await enrol(stack.ledger, signer, signer.publicKey, "ada");

  async function newAgent(name: string, parent?: string) {
    const { run, password } = await stack.ledger.startRun({ name, parent });
    const variables = runEnvironment(run, password, stack.endpoints);
    async function sql(text: string, values?: unknown[]) {
      const client = new pg.Client(variables.DATABASE_URL);
      await client.connect();
      await client.query(text, values).finally(() => client.end());
    }
    const held = (text: string, values?: unknown[]): Promise<string> =>
      sql(text, values).then(
        () => Promise.reject(new Error(`${text} was not held`)),
        ({ message }) => /held for approval (apr_\w+)/.exec(message)?.[1] ?? Promise.reject(new Error(message)),
      );
    return { run: run.id, password, variables, sql, held };
  }
  const url = `http://localhost:${stack.listening.httpPort}/console/`;
  const belay = async (...words: string[]) =>
    (
      await promisify(execFile)(process.execPath, [MAIN, ...words], {
        env: { ...own, BELAY_AUTHORITY_KEY: join(folder, "key"), USER: "ada" },
      })
    ).stdout;
  return { ...stack, direct, signer, newAgent, url, own, folder, belay };
}

export type Scene = Awaited<ReturnType<typeof startScene>>;
