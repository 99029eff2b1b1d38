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
import { FAILS_LIVE, inSqlite, mutation, startManifests, removal, statesOf } from "./scene.ts";

const RAISE = mutation("update account set balance = balance + 1");

test("a manifest over Postgres, files and SQLite is compensated in reverse when its last step fails", async () => {
  const shop = await startGateway("create table item (id int primary key); insert into item values (1), (2), (3)");
  onTestFinished(() => shop[Symbol.asyncDispose]());
  const scene = await startManifests({ shop });
  const before = await shop.state();
  const id = await scene.approved(
    { kind: "postgres", sql: "delete from item where id < 3" },
    removal("reports"),
    mutation(FAILS_LIVE),
  );
  const ended = await scene.manifests.commit(id);

  expect(ended).toMatchObject({ status: "compensated", reason: expect.stringMatching(/^effect 3 failed.*CHECK/) });
  expect(statesOf(ended)).toEqual(["compensated", "compensated", "not-applied"]);
  expect(await shop.state()).toEqual(before);
  expect([readFileSync(scene.at("reports/old/q0.csv"), "utf8"), scene.balances()]).toEqual(["zero", [10, 20]]);
  const reversed = inSqlite(
    join(scene.settings.home, "ledger.sqlite"),
    "select subject from entry where kind = 'reversal' order by seq",
  );
  expect(reversed).toEqual([ended.steps[1]?.action, ended.steps[0]?.action]);
});

test("a manifest whose images were forgotten is no longer automatic", async () => {
  const scene = await startManifests();
  const id = await scene.approved(removal("reports"));
  expect(await scene.manifests.commit(id)).toMatchObject({ band: "automatic" });
  await forgetRun(scene.ledger, await scene.parts.resources(), scene.run);
  const view = await viewOf(scene.ledger, (await scene.ledger.manifests.find(id))!);
  expect(view).toMatchObject({ status: "committed", band: "impossible", score: 0 });
});

test("one approval commits every part once, and the manifest is undone and redone as a whole", async () => {
  const scene = await startManifests();
  const prepared = await scene.prepare(removal("reports"), RAISE);
  const [approval, ...others] = await scene.ledger.pendingApprovals();
  expect([approval?.proofDigest, others]).toEqual([prepared.proofDigest, []]);
  expect(approval?.preview?.statements.map(({ text }) => text).join()).toMatch(
    /^1\. rm -r .*reports,2\. in SQLite.*balance \+ 1$/,
  );
  await expect(scene.manifests.commit(prepared.id)).rejects.toThrow(`held for approval ${prepared.approval.id}`);
  await scene.approve(prepared);
  await expect(scene.manifests.commit(prepared.steps[0]?.action ?? "")).rejects.toThrow("There is no manifest");
  await expect(scene.manifests.commit(prepared.id, { run: "run_other" })).rejects.toThrow("There is no manifest");

  const raced = await Promise.allSettled([scene.manifests.commit(prepared.id), scene.manifests.commit(prepared.id)]);
  expect(raced.map(({ status }) => status).toSorted()).toEqual(["fulfilled", "rejected"]);
  expect([existsSync(scene.at("reports")), scene.balances()]).toEqual([false, [11, 21]]);

  scene.write("reports", "in the way");
  expect(await scene.undo(prepared.id)).toMatchObject({ blocked: true, applied: false });
  expect(scene.balances()).toEqual([11, 21]);
  rmSync(scene.at("reports"));
  expect(await scene.undo(prepared.id)).toMatchObject({ applied: true, actions: 2 });
  expect([existsSync(scene.at("reports/q1.csv")), scene.balances()]).toEqual([true, [10, 20]]);
  expect((await scene.manifests.status(prepared.id)).status).toBe("undone");
  await scene.undo(prepared.id, { direction: "redo" });
  expect([existsSync(scene.at("reports")), scene.balances()]).toEqual([false, [11, 21]]);

  scene.write("reports", "in the way");
  await scene.undo(prepared.id, { onConflict: "skip" });
  expect([(await scene.manifests.status(prepared.id)).status, scene.balances()]).toEqual(["partly-undone", [10, 20]]);
});

test("drift between prepare and commit voids the approval, and no part runs", async () => {
  const scene = await startManifests();
  const id = await scene.approved(removal("reports"), RAISE);
  inSqlite(scene.at("app.db"), "insert into account (balance) values (5)");
  await expect(scene.manifests.commit(id)).rejects.toThrow("what effect 2 acts on has changed");
  expect(await scene.manifests.status(id)).toMatchObject({ status: "void", approval: { status: "void" } });
  expect([existsSync(scene.at("reports/q1.csv")), scene.balances()]).toEqual([true, [10, 20, 5]]);
});

test("a damaged image stops the commit", async () => {
  const scene = await startManifests();
  const id = await scene.approved(removal("reports"));
  inSqlite(
    join(scene.settings.home, "files/images.sqlite"),
    "update blob set bytes = x'00' where bytes = cast('zero' as blob)",
  );
  await expect(scene.manifests.commit(id)).rejects.toThrow("image of effect 1 cannot be relied on");
  expect(existsSync(scene.at("reports/old/q0.csv"))).toBe(true);
});

test("a spec that is edited in the ledger is not covered by the signature", async () => {
  const scene = await startManifests();
  const id = await scene.approved(RAISE);
  inSqlite(join(scene.settings.home, "ledger.sqlite"), "update manifest set detail = replace(detail, '+ 1', '+ 9')");
  await expect(scene.manifests.commit(id)).rejects.toThrow("Prepare it again");
  expect(scene.balances()).toEqual([10, 20]);
});

test("rules, denials, a freeze and revocation apply", async () => {
  const scene = await startManifests();
  const id = await scene.approved(removal("reports"));
  const usual = scene.policy.current;
  scene.policy.current = compilePolicy(
    { rules: [{ id: "old", match: { path: ["**/q0.csv"] }, verdict: "block" }], tables: {} },
    true,
  );
  await expect(scene.prepare(removal("reports"))).rejects.toThrow(/^blocked.*rule old/);
  await expect(scene.manifests.commit(id)).rejects.toThrow(/^blocked.*rule old/);
  scene.policy.current = usual;

  const denied = await scene.prepare(RAISE);
  await denyApproval(scene.ledger, denied.approval.id);
  await scene.manifests.reconcile();
  await expect(scene.manifests.commit(denied.id)).rejects.toThrow("a person denied it");
  expect(await scene.manifests.status(denied.id)).toMatchObject({ status: "void", state: "denied" });
  await expect(scene.prepare(RAISE)).rejects.toThrow("a person denied approval");

  await scene.ledger.freeze("audit");
  await vi.waitFor(() => expect(scene.prepare(removal("app.db"))).rejects.toThrow("frozen"));
  await expect(scene.manifests.commit(id)).rejects.toThrow("frozen");
  await scene.ledger.revokeRun(scene.run);
  await expect(scene.manifests.commit(id)).rejects.toThrow("revoked");
  expect(existsSync(scene.at("reports/q1.csv"))).toBe(true);
});

test("a compensation that would bury someone's work says what is outstanding, and can be repeated", async () => {
  const scene = await startManifests();
  const id = await scene.approved(removal("reports/q1.csv"), removal("reports/old"), mutation(FAILS_LIVE));
  let begun = 0;
  scene.hooks.whenBegun = () => {
    if (++begun === 2) scene.write("reports/q1.csv", "someone else's");
  };
  const ended = await scene.manifests.commit(id);
  expect([ended.status, ...statesOf(ended)]).toEqual(["outstanding", "applied", "compensated", "not-applied"]);
  expect(ended.steps.map(({ outstanding }) => outstanding)).toEqual([true, false, false]);
  expect(ended.steps[0]?.obstacles).toEqual([expect.stringContaining("q1.csv")]);
  expect(readFileSync(scene.at("reports/q1.csv"), "utf8")).toBe("someone else's");

  rmSync(scene.at("reports/q1.csv"));
  expect((await scene.manifests.commit(id)).status).toBe("compensated");
  expect(readFileSync(scene.at("reports/q1.csv"), "utf8")).toBe("one");
});

test.each([
  ["its last effect", [RAISE], "committed", [11, 21]],
  ["an earlier effect", [RAISE, removal("reports")], "compensated", [10, 20]],
])("a commit that stops dead just after %s is settled from the live state", async (_, effects, status, balances) => {
  const scene = await startManifests();
  const id = await scene.approved(...effects);
  await new Promise<void>((stopped) => {
    vi.spyOn(OnFiles.prototype, "outcome").mockImplementationOnce(() => new Promise(() => stopped()));
    void new Manifests(scene.parts).commit(id);
  });
  inSqlite(join(scene.settings.home, "ledger.sqlite"), "delete from lease");
  expect([statesOf(await scene.manifests.status(id))[0], scene.balances()]).toEqual(["sent", [11, 21]]);

  await scene.manifests.reconcile();
  expect([(await scene.manifests.status(id)).status, scene.balances()]).toEqual([status, balances]);
  await scene.undo(id);
  expect([existsSync(scene.at("reports")), scene.balances()]).toEqual([true, [10, 20]]);
});
