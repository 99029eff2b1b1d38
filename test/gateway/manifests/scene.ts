import { execFileSync } from "node:child_process";
import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { onTestFinished } from "vitest";
import { pendingApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { openResources } from "../../../capture/registry.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { Manifests } from "../../../gateway/manifests/manifests.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { compilePolicy } from "../../../policy/policy.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { scratchFolder } from "../../support/folder.ts";
import type { TestGateway } from "../../support/gateway.ts";

export const removal = (path) => ({ kind: "delete-file", path });
export const mutation = (sql, path = "app.db") => ({ kind: "sqlite", path, sql });
/** Passes its rehearsal, which is in a scratch folder, and breaks a constraint in the live database. */
export const FAILS_LIVE = `update account set balance = (select iif(file like '%scratch-%', 0, -1) from pragma_database_list)`;

export function inSqlite(file, sql) {
  const database = new Database(file);
  try {
    return sql.startsWith("select") ? database.prepare(sql).pluck().all() : void database.exec(sql);
  } finally {
    database.close();
  }
}

/** A project with two reports and a SQLite database. */
export function makeProject() {
  const root = realpathSync(scratchFolder());
  const at = (name) => join(root, name);
  function write(name, text) {
    mkdirSync(dirname(at(name)), { recursive: true });
    writeFileSync(at(name), text);
  }
  write("reports/q1.csv", "one");
  write("reports/old/q0.csv", "zero");
  inSqlite(
    at("app.db"),
    `pragma journal_mode = wal; create table account (id integer primary key, balance int check (balance >= 0), note text);
     insert into account (balance) values (10), (20)`,
  );
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  return {
    root,
    at,
    write,
    balances: () => inSqlite(at("app.db"), "select balance from account order by id"),
    git: (...words) =>
      execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.test", ...words], {
        cwd: root,
        env,
        encoding: "utf8",
      }).trim(),
  };
}

/** Manifests in this process, with a project, a run and an approver. */
export async function startManifests({
  shop,
  rules = [],
}: { shop?: TestGateway; rules?: Parameters<typeof compilePolicy>[0] } = {}) {
  const project = makeProject();
  const settings = shop?.settings ?? loadSettings({ env: { BELAY_HOME: scratchFolder(), BELAY_GATE: "guarantee" } });
  const signer = createKey(join(scratchFolder(), "key"));
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup[Symbol.asyncDispose]());
  const ledger = cleanup.closing(await openLedger(settings.home));
  await enrol(ledger, signer, signer.publicKey, "ann");
  const resources = cleanup.closing(openResources({ ledger, settings, databases: shop && [shop.database] }));
  const policy = { current: compilePolicy({ rules, tables: {} }, true) };
  /** `whenBegun` is called as each effect goes on record, just before it takes hold. */
  const hooks = { whenBegun() {} };
  const parts = {
    settings,
    ledger,
    policy,
    log: createLogger("silent"),
    onAction: ({ verdict }) => verdict === "allow" && hooks.whenBegun(),
    resource: shop?.database,
    resources: async () => resources,
    reachable: async () => settings,
    database: async () => shop?.database ?? Promise.reject(new Error("no database")),
  };
  const manifests = cleanup.closing(new Manifests(parts));
  const { run, password } = await ledger.startRun();
  const prepare = (...effects) => manifests.prepare({ effects }, { run: run.id, cwd: project.root });
  const approve = async ({ approval }) => signApproval(ledger, signer, await pendingApproval(ledger, approval.id));
  return {
    ...project,
    settings,
    ledger,
    policy,
    hooks,
    parts,
    manifests,
    run: run.id,
    password,
    signer,
    prepare,
    approve,
    async approved(...effects) {
      const manifest = await prepare(...effects);
      await approve(manifest);
      return manifest.id;
    },
    undo: (id, choices = {}) =>
      applyUndo(ledger, resources, { id, direction: "undo", onConflict: "abort", ...choices }),
  };
}

export const statesOf = ({ steps }) => steps.map(({ state }) => state);
