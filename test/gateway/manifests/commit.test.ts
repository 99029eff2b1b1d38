import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { denyApproval } from "../../../authority/approvals.ts";
import { OnFiles } from "../../../gateway/manifests/kinds/on-files.ts";
import { Manifests } from "../../../gateway/manifests/manifests.ts";
import { viewOf } from "../../../gateway/manifests/view.ts";
import { compilePolicy } from "../../../policy/policy.ts";
import { forgetRun } from "../../../recovery/retention.ts";
import { startGateway } from "../../support/gateway.ts";
import { FAILS_LIVE, inSqlite, mutation, openDesk, removal, statesOf } from "./desk.ts";

const RAISE = mutation("update account set balance = balance + 1");

test("a manifest over Postgres, files and SQLite is compensated in reverse when its last step fails", async () => {
  const shop = await startGateway("create table item (id int primary key); insert into item values (1), (2), (3)");
  onTestFinished(() => shop[Symbol.asyncDispose]());
  const desk = await openDesk({ shop });
  const before = await shop.state();
  const id = await desk.approved(
    { kind: "postgres", sql: "delete from item where id < 3" },
    removal("reports"),
    mutation(FAILS_LIVE),
  );
  const ended = await desk.manifests.commit(id);

  expect(ended).toMatchObject({ status: "compensated", reason: expect.stringMatching(/^effect 3 failed.*CHECK/) });
  expect(statesOf(ended)).toEqual(["compensated", "compensated", "not-applied"]);
  expect(await shop.state()).toEqual(before);
  expect([readFileSync(desk.at("reports/old/q0.csv"), "utf8"), desk.balances()]).toEqual(["zero", [10, 20]]);
  const reversed = inSqlite(
    join(desk.settings.home, "ledger.sqlite"),
    "select subject from entry where kind = 'reversal' order by seq",
  );
  expect(reversed).toEqual([ended.steps[1]?.action, ended.steps[0]?.action]);
});

test("a manifest whose images were forgotten is no longer automatic", async () => {
  const desk = await openDesk();
  const id = await desk.approved(removal("reports"));
  expect(await desk.manifests.commit(id)).toMatchObject({ band: "automatic" });
  await forgetRun(desk.ledger, await desk.parts.resources(), desk.run);
  const view = await viewOf(desk.ledger, (await desk.ledger.manifests.find(id))!);
  expect(view).toMatchObject({ status: "committed", band: "impossible", score: 0 });
});

test("one approval commits every part once, and the manifest is undone and redone as a whole", async () => {
  const desk = await openDesk();
  const prepared = await desk.prepare(removal("reports"), RAISE);
  const [approval, ...others] = await desk.ledger.pendingApprovals();
  expect([approval?.proofDigest, others]).toEqual([prepared.proofDigest, []]);
  expect(approval?.preview?.statements.map(({ text }) => text).join()).toMatch(
    /^1\. rm -r .*reports,2\. in SQLite.*balance \+ 1$/,
  );
  await expect(desk.manifests.commit(prepared.id)).rejects.toThrow(`held for approval ${prepared.approval.id}`);
  await desk.approve(prepared);
  await expect(desk.manifests.commit(prepared.steps[0]?.action ?? "")).rejects.toThrow("There is no manifest");
  await expect(desk.manifests.commit(prepared.id, { run: "run_other" })).rejects.toThrow("There is no manifest");

  const raced = await Promise.allSettled([desk.manifests.commit(prepared.id), desk.manifests.commit(prepared.id)]);
  expect(raced.map(({ status }) => status).toSorted()).toEqual(["fulfilled", "rejected"]);
  expect([existsSync(desk.at("reports")), desk.balances()]).toEqual([false, [11, 21]]);

  desk.write("reports", "in the way");
  expect(await desk.undo(prepared.id)).toMatchObject({ blocked: true, applied: false });
  expect(desk.balances()).toEqual([11, 21]);
  rmSync(desk.at("reports"));
  expect(await desk.undo(prepared.id)).toMatchObject({ applied: true, actions: 2 });
  expect([existsSync(desk.at("reports/q1.csv")), desk.balances()]).toEqual([true, [10, 20]]);
  expect((await desk.manifests.status(prepared.id)).status).toBe("undone");
  await desk.undo(prepared.id, { direction: "redo" });
  expect([existsSync(desk.at("reports")), desk.balances()]).toEqual([false, [11, 21]]);
});

test("drift between prepare and commit voids the approval, and no part runs", async () => {
  const desk = await openDesk();
  const id = await desk.approved(removal("reports"), RAISE);
  inSqlite(desk.at("app.db"), "insert into account (balance) values (5)");
  await expect(desk.manifests.commit(id)).rejects.toThrow("what effect 2 acts on has changed");
  expect(await desk.manifests.status(id)).toMatchObject({ status: "void", approval: { status: "void" } });
  expect([existsSync(desk.at("reports/q1.csv")), desk.balances()]).toEqual([true, [10, 20, 5]]);
});

test("a damaged image stops the commit", async () => {
  const desk = await openDesk();
  const id = await desk.approved(removal("reports"));
  inSqlite(
    join(desk.settings.home, "files/images.sqlite"),
    "update blob set bytes = x'00' where bytes = cast('zero' as blob)",
  );
  await expect(desk.manifests.commit(id)).rejects.toThrow("image of effect 1 cannot be relied on");
  expect(existsSync(desk.at("reports/old/q0.csv"))).toBe(true);
});

test("a spec that is edited in the ledger is not covered by the signature", async () => {
  const desk = await openDesk();
  const id = await desk.approved(RAISE);
  inSqlite(join(desk.settings.home, "ledger.sqlite"), "update manifest set detail = replace(detail, '+ 1', '+ 9')");
  await expect(desk.manifests.commit(id)).rejects.toThrow("Prepare it again");
  expect(desk.balances()).toEqual([10, 20]);
});

test("rules, denials, a freeze and revocation apply", async () => {
  const desk = await openDesk();
  const id = await desk.approved(removal("reports"));
  const usual = desk.policy.current;
  desk.policy.current = compilePolicy([{ id: "old", match: { path: ["**/q0.csv"] }, verdict: "block" }], true);
  await expect(desk.prepare(removal("reports"))).rejects.toThrow(/^blocked.*rule old/);
  await expect(desk.manifests.commit(id)).rejects.toThrow(/^blocked.*rule old/);
  desk.policy.current = usual;

  const denied = await desk.prepare(RAISE);
  await denyApproval(desk.ledger, denied.approval.id);
  await desk.manifests.reconcile();
  await expect(desk.manifests.commit(denied.id)).rejects.toThrow("a person denied it");
  await expect(desk.prepare(RAISE)).rejects.toThrow("a person denied approval");

  await desk.ledger.freeze("audit");
  await vi.waitFor(() => expect(desk.prepare(removal("app.db"))).rejects.toThrow("frozen"));
  await expect(desk.manifests.commit(id)).rejects.toThrow("frozen");
  await desk.ledger.revokeRun(desk.run);
  await expect(desk.manifests.commit(id)).rejects.toThrow("revoked");
  expect(existsSync(desk.at("reports/q1.csv"))).toBe(true);
});

test("a compensation that would bury someone's work says what is outstanding, and can be repeated", async () => {
  const desk = await openDesk();
  const id = await desk.approved(removal("reports/q1.csv"), removal("reports/old"), mutation(FAILS_LIVE));
  let begun = 0;
  desk.hooks.whenBegun = () => {
    if (++begun === 2) desk.write("reports/q1.csv", "someone else's");
  };
  const ended = await desk.manifests.commit(id);
  expect([ended.status, ...statesOf(ended)]).toEqual(["outstanding", "applied", "compensated", "not-applied"]);
  expect(ended.steps.map(({ outstanding }) => outstanding)).toEqual([true, false, false]);
  expect(ended.steps[0]?.obstacles).toEqual([expect.stringContaining("q1.csv")]);
  expect(readFileSync(desk.at("reports/q1.csv"), "utf8")).toBe("someone else's");

  rmSync(desk.at("reports/q1.csv"));
  expect((await desk.manifests.commit(id)).status).toBe("compensated");
  expect(readFileSync(desk.at("reports/q1.csv"), "utf8")).toBe("one");
});

test.each([
  ["its last effect", [RAISE], "committed", [11, 21]],
  ["an earlier effect", [RAISE, removal("reports")], "compensated", [10, 20]],
])("a commit that stops dead just after %s is settled from the witnesses", async (_, effects, status, balances) => {
  const desk = await openDesk();
  const id = await desk.approved(...effects);
  await new Promise<void>((stopped) => {
    vi.spyOn(OnFiles.prototype, "outcome").mockImplementationOnce(() => new Promise(() => stopped()));
    void new Manifests(desk.parts).commit(id);
  });
  inSqlite(join(desk.settings.home, "ledger.sqlite"), "delete from lease");
  expect([statesOf(await desk.manifests.status(id))[0], desk.balances()]).toEqual(["sent", [11, 21]]);

  await desk.manifests.reconcile();
  expect([(await desk.manifests.status(id)).status, desk.balances()]).toEqual([status, balances]);
  await desk.undo(id);
  expect([existsSync(desk.at("reports")), desk.balances()]).toEqual([true, [10, 20]]);
});
