import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { signApproval, spendApproval } from "../../../authority/approvals.ts";
import { liveGrants } from "../../../authority/grants.ts";
import { expiryIn } from "../../../authority/token.ts";
import { ImageStore } from "../../../capture/files/store.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { readMembership } from "../../../ledger/storage/membership.ts";
import { unpack } from "../../../recovery/backup/archive.ts";
import { restore } from "../../../recovery/backup/restore.ts";
import { refuseIfDeferred } from "../../../recovery/fence/guard.ts";
import { reconcile, signPlan } from "../../../recovery/fence/reconcile.ts";
import { createDatabase } from "../../support/database.ts";
import { anAction, choosing, startHome } from "./scene.ts";

test.each(["SQLite", "Postgres"])("in %s, nothing that was spent or revoked comes back", async (kind) => {
  const database = kind === "Postgres" ? await createDatabase() : undefined;
  onTestFinished(() => database?.[Symbol.asyncDispose]());
  const s = await startHome([], database?.url);
  const { run, signer } = s;
  const asked = { digest: "d", request: "r", needed: 1, preview: { statements: [], rows: [] } };
  const { id } = await s.ledger.requestApproval({ ...asked, action: anAction(run, { images: "none" }) });
  await signApproval(s.ledger, signer, (await s.ledger.approval(id))!);
  const terms = { name: "npm.publish", run, role: null, scope: null, uses: 1, expiresAt: expiryIn(3600e3) };
  const grant = { version: 1, id: "grant_1", ...terms } as const;
  const signed = await signer.sign("grant", grant);
  await s.ledger.saveGrant(grant, signed, signer.keyId);
  const secrets = [signed, (await s.ledger.signatures(id))[0].token, (await s.ledger.run(run))!.verifier!];
  await s.backUp();
  for (const secret of secrets) expect(readFileSync(s.file, "utf8")).not.toContain(secret);
  expect(statSync(s.file).mode & 0o777).toBe(0o600);
  await expect(s.backUp()).rejects.toThrow("overwrites nothing");

  const spend = () => spendApproval(s.ledger, { run, proofDigest: "d", needed: 1 });
  expect(await spend()).toBe(id);
  const { setAside } = await s.restore();
  expect(await s.status()).toMatchObject({ fenced: true, voidedApprovals: [id] });
  await s.reconcile();
  expect(await s.status()).toMatchObject({ fenced: false, epoch: 2 });
  expect([await spend(), await liveGrants(s.ledger)]).toEqual([undefined, []]);
  expect(await s.ledger.run(run)).toMatchObject({ verifier: null, revokedAt: expect.any(String) });
  expect((await s.ledger.verify()).problems).toEqual([]);
  const replaced = await openLedger(setAside);
  expect(await replaced.approvalStatus(id).finally(() => replaced.close())).toBe("spent");
});

test("a damaged, cut, newer or foreign archive is refused, and the home stays as it was", async () => {
  const [s, other] = [await startHome(), await startHome()];
  await Promise.all([s.backUp(), other.backUp()]);
  const [bytes, bad, head] = [readFileSync(s.file), join(s.folder, "bad"), await s.ledger.marks.head()];
  for (const [at, cuts] of fc.sample(fc.tuple(fc.nat(bytes.length - 1), fc.boolean()), { seed: 9, numRuns: 60 })) {
    writeFileSync(bad, cuts ? bytes.subarray(0, at) : bytes.map((byte, index) => (index === at ? byte ^ 4 : byte)));
    await expect(unpack(bad, s.home)).rejects.toThrow("Nothing was changed");
  }
  writeFileSync(bad, bytes.toString().replace("belay-backup 1", "belay-backup 2"));
  await expect(s.restore(bad)).rejects.toThrow("newer Belay");
  await expect(s.restore(other.file)).rejects.toThrow("another installation");
  expect(await s.ledger.marks.head()).toEqual(head);
  expect(readdirSync(s.home).filter((name) => !name.startsWith("ledger."))).toEqual([]);
});

test("a ledger that is past reading is set aside, and a damaged marker is still a fence", async () => {
  const s = await startHome();
  await s.backUp();
  await s.ledger.close();
  const file = join(s.home, "ledger.sqlite");
  writeFileSync(file, "x".repeat(5000));
  const { setAside } = await s.restore();
  expect(existsSync(join(setAside, "damaged-ledger.sqlite"))).toBe(true);
  new Database(file)
    .exec("drop trigger entry_is_never_edited; update entry set kind = 'fence.cleared' where subject = 'fence'")
    .close();
  expect(await s.status()).toMatchObject({ fenced: true, causes: ["the fence's marker is damaged"] });
});

test("each possibly-sent action needs a choice, and the signature covers it", async () => {
  const s = await startHome();
  const [first, second] = [anAction(s.run, { status: "pending" }), anAction(s.run, { status: "unknown" })];
  for (const action of [first, second])
    await s.ledger.journal.begin(action, { kind: "tool", intent: { digest: action.id }, changes: [] }, 0);
  await s.backUp();
  await s.restore();
  const status = await s.status();
  expect(status.possiblySent.map(({ id }) => id)).toEqual([first.id, second.id]);
  expect(JSON.stringify(status)).not.toContain("secret");
  await expect(s.reconcile({ defer: [second.id] })).rejects.toThrow(`${first.id} was possibly sent`);

  const choices = (finding) => choosing({ outcomes: [{ id: first.id, finding, evidence: "log" }], defer: [second.id] });
  const token = await signPlan(s.signer, await s.plan(choices("applied")));
  await expect(reconcile(s, choices("not-applied"), token)).rejects.toThrow("signature is void");
  await reconcile(s, choices("applied"), token);
  expect((await s.ledger.action(first.id))?.status).toBe("committed");
  expect([await s.ledger.journal.lapsed(), await s.ledger.machines.due(["s3"])]).toEqual([[], []]);
  await expect(refuseIfDeferred(s.ledger, { runs: [s.run] }, "No")).rejects.toThrow("is deferred");

  await s.reconcile({ outcomes: [{ id: second.id, finding: "not-applied", evidence: "ticket 7" }] });
  expect((await s.ledger.action(second.id))?.status).toBe("failed");
  expect(await s.status()).toMatchObject({ fenced: false, deferred: [] });
});

test("a missing image store is rebuilt from the archive, and one that disagrees is never overwritten", async () => {
  const s = await startHome();
  const [store, action] = [new ImageStore(s.home), anAction(s.run, { entry: "shell" })];
  const content = store.put("b", Buffer.from("the old text"));
  store.commit(() => store.sql("insert into hold values (?, ?)").run(action.id, content));
  await store.close();
  const changes = [{ target: "a.txt", before: { content }, after: {} }];
  await s.ledger.journal.begin(action, { kind: "project", intent: null, changes });
  await s.ledger.journal.settle(action, { outcome: "applied", changes });
  await s.backUp();
  await s.restore();
  await using archive = await unpack(s.file, s.home);

  new Database(join(s.home, "files/images.sqlite")).exec("update blob set bytes = x'00'").close();
  expect((await s.status()).stores[0]).toMatchObject({ state: "damaged", damaged: [action.id] });
  await expect(s.reconcile({ rebuild: ["files"], archive })).rejects.toThrow("exists, so it is not rebuilt");
  rmSync(join(s.home, "files"), { recursive: true });
  await expect(s.reconcile()).rejects.toThrow("the files store is missing");
  await s.reconcile({ rebuild: ["files"], archive });
  const rebuilt = new ImageStore(s.home);
  expect(rebuilt.bytes(content).toString()).toBe("the old text");
  await rebuilt.close();
});

test("a lost identity comes back from the snapshot", async () => {
  const s = await startHome();
  const { manifest } = await s.backUp();
  await s.restore();
  new Database(join(s.home, "ledger.sqlite")).exec("delete from installation").close();
  await expect(s.reconcile()).rejects.toThrow("has no identity");
  await s.reconcile({ rebuild: ["identity"] });
  expect(await s.status()).toMatchObject({ fenced: false, installation: manifest.installation });
});

test("text that spells a credential stays out of the archive, and the restored chain still verifies", async () => {
  const s = await startHome();
  const texts = [
    "alter role app PASSWORD\n'hunter2'",
    "create role app password $$hunter2$$",
    "psql postgres://app:hunter2@db/shop",
    'curl -H "Authorization: Bearer hunter2" x',
    "NPM_TOKEN=hunter2 npm ci",
    'login {"apiKey":"hunter2"}',
  ];
  for (const text of [...texts, "delete from password_resets"])
    await s.ledger.recordAction(anAction(s.run, { statements: [text], images: "none" }));
  const held = {
    digest: "d",
    request: "r",
    needed: 1,
    preview: { statements: texts.map((text) => ({ text, parameters: [] })), rows: [] },
  };
  await s.ledger.requestApproval({ ...held, action: anAction(s.run, { statements: texts, images: "none" }) });
  mkdirSync(join(s.home, "dumps"));
  writeFileSync(join(s.home, "dumps/.DS_Store"), "");
  await s.backUp();
  expect(readFileSync(s.file, "utf8")).not.toContain("hunter2");
  expect(readFileSync(s.file, "utf8")).toContain("password_resets");
  await s.restore();
  expect((await s.ledger.verify()).problems).toEqual([]);
});

test("on a shared ledger, a new home takes over the actions of the archive's home", async () => {
  const database = await createDatabase();
  onTestFinished(() => database[Symbol.asyncDispose]());
  const s = await startHome([], database.url);
  await s.ledger.journal.begin(anAction(s.run, { entry: "shell" }), { kind: "project", intent: null, changes: [] });
  await s.backUp();
  const successor = join(s.folder, "successor");
  await using archive = await unpack(s.file, successor);
  await restore(archive, { ...s.settings, home: successor });
  expect(await database.query("select home from belay_ledger.residence")).toEqual([
    { home: readMembership(successor)!.id },
  ]);
});

test("a manifest that was caught mid-commit needs an outcome", async () => {
  const s = await startHome();
  const asked = { digest: "d", request: "r", needed: 1, preview: { statements: [], rows: [] } };
  const { id: approval } = await s.ledger.requestApproval({ ...asked, action: anAction(s.run, { images: "none" }) });
  const manifest = { id: "man_1", run: s.run, approval, createdAt: new Date().toISOString(), parts: [], detail: {} };
  await s.ledger.manifests.save({ ...manifest, status: "committing" });
  await s.backUp();
  await s.restore();
  await expect(s.reconcile()).rejects.toThrow("man_1 was possibly sent");
  await s.reconcile({ outcomes: [{ id: "man_1", finding: "applied", evidence: "the log" }] });
  expect((await s.ledger.manifests.find("man_1"))?.status).toBe("committed");
});
