import { join } from "node:path";
import Database from "better-sqlite3";
import { expect } from "vitest";
import { pendingApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";
import { MOVE_FUNCTION } from "../../support/outside-effect.ts";

export const SHOP = `
  create table item (id int primary key, name text);
  insert into item select g, 'item ' || g from generate_series(1, 20) g;
  create table note (id serial primary key, at timestamptz default clock_timestamp(), body text);
  create sequence tickets; ${MOVE_FUNCTION}`;

export const DELETE = "delete from item where id <= 5";
export const ASK = { id: "ask", match: { op: "delete", table: "item" }, verdict: "require_approval" };

export const newKey = () => createKey(join(scratchFolder(), "key"));

/** The id of the approval that a query is held for. */
export async function heldFor(query: Promise<unknown>) {
  const message = await query.then(
    () => "it ran",
    (error) => error.message,
  );
  expect(message).toMatch(/^belay: held for approval apr_/);
  return /apr_\w+/.exec(message)?.[0] ?? "";
}

/** A gateway in guarantee mode with these rules, and one approver. */
export async function startShop({ rules = [ASK] as object[], env = {}, setup = "" } = {}) {
  const policyFile = scratchFile("policy.json", JSON.stringify({ rules }));
  const shop = await startGateway(SHOP + setup, { BELAY_GATE: "guarantee", BELAY_POLICY_FILE: policyFile, ...env });
  const { ledger } = shop;
  const keyFile = join(scratchFolder(), "key");
  const signer = createKey(keyFile);
  await enrol(ledger, signer, signer.publicKey, "ann");
  const approve = async (id, by = signer) => signApproval(ledger, by, await pendingApproval(ledger, id));
  return {
    ...shop,
    policyFile,
    keyFile,
    signer,
    approve,
    held: (sql, values?) => heldFor(shop.agent.query(sql, values)),
    /** Sends it, sees it held, and signs. */
    async approved(sql, values?) {
      const id = await heldFor(shop.agent.query(sql, values));
      await approve(id);
      return id;
    },
    count: async (table = "item") => (await shop.direct.query(`select count(*)::int from ${table}`))[0].count,
    editLedger(sql, ...values) {
      const file = new Database(join(shop.settings.home, "ledger.sqlite"));
      file.prepare(sql).run(...values);
      file.close();
    },
  };
}
