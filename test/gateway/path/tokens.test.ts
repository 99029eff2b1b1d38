import { expect, test } from "vitest";
import { denyApproval, pendingApproval } from "../../../authority/approvals.ts";
import { enrol, enrolledKeys, removeKey } from "../../../authority/approvers.ts";
import { expiryIn } from "../../../authority/token.ts";
import { ASK, DELETE, newKey, startShop } from "./held.ts";

const REFILL = "insert into item select g, 'item ' || g from generate_series(1, 5) g";

test("a token that is altered, expired, a stranger's or for something else releases nothing", async () => {
  await using shop = await startShop();
  const id = await shop.held(DELETE);
  const approval = await pendingApproval(shop.ledger, id);
  const claims = { approval: id, run: shop.run, digest: approval.proofDigest, expiresAt: expiryIn(60_000) };
  const expired = await shop.signer.sign("approval", { ...claims, expiresAt: expiryIn(-1) });
  const good = await shop.signer.sign("approval", claims);
  const store = (token) => shop.ledger.addSignature(approval, { keyId: shop.signer.keyId, token, ...claims });

  for (const token of [
    expired,
    expired
      .split(".")
      .with(2, good.split(".")[2] ?? "")
      .join("."),
    await newKey().sign("approval", claims),
    await shop.signer.sign("thaw", claims),
    await shop.signer.sign("approval", { ...claims, digest: "0".repeat(64) }),
    await shop.signer.sign("approval", { ...claims, approval: "apr_other" }),
    "nonsense",
  ]) {
    await store(token);
    expect(await shop.held(DELETE)).toBe(id);
  }
  await store(good);
  expect((await shop.agent.query(DELETE)).rowCount).toBe(5);
});

test("an approval is spent once, even if its row is set back or its token is copied", async () => {
  await using shop = await startShop();
  const id = await shop.approved(DELETE);
  await shop.agent.query(DELETE);
  await shop.direct.query(REFILL);

  shop.editLedger("update approval set status = 'pending' where id = ?", id);
  const next = await shop.held(DELETE);
  expect(next).not.toBe(id);
  shop.editLedger("update signature set approval = ?", next);
  await shop.held(DELETE);
  expect(await shop.count()).toBe(20);
});

test("of retries that race, one commits", async () => {
  const rule = { id: "ask", match: { op: "insert" }, verdict: "require_approval" };
  await using shop = await startShop({ rules: [rule] });
  const insert = "insert into note (body) values ('once')";
  await shop.approved(insert);
  const clients = await Promise.all([1, 2, 3, 4].map(() => shop.connect()));
  const results = await Promise.allSettled(clients.map((client) => client.query(insert)));
  expect(results.filter(({ status }) => status === "fulfilled")).toHaveLength(1);
  expect(await shop.count("note")).toBe(1);
  expect(await shop.ledger.pendingApprovals()).toHaveLength(1);
});

test("a denial withdraws a signature, and the same request is then blocked", async () => {
  await using shop = await startShop();
  const id = await shop.approved(DELETE);
  await denyApproval(shop.ledger, id);
  await expect(shop.agent.query(DELETE)).rejects.toThrow(`a person denied approval ${id}`);
  await expect(shop.approve(id)).rejects.toThrow("was denied");
  expect(await shop.ledger.pendingApprovals()).toEqual([]);
});

test("a rule can ask for two approvers, both enrolled when the approval is spent", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, approvers: 2 }] });
  const [bob, cat] = [newKey(), newKey()];
  await enrol(shop.ledger, shop.signer, bob.publicKey, "bob");
  await enrol(shop.ledger, bob, cat.publicKey, "cat");
  const id = await shop.approved(DELETE);
  await shop.approve(id);
  shop.editLedger("update approval set needed = 1");
  shop.editLedger("insert into signature select approval, 'key_copy', token from signature");
  await shop.held(DELETE);

  await shop.approve(id, bob);
  await removeKey(shop.ledger, shop.signer, bob.keyId);
  await shop.held(DELETE);
  await shop.approve(id, cat);
  expect((await shop.agent.query(DELETE)).rowCount).toBe(5);
});

test("a key is enrolled only by an enrolled key's signature", async () => {
  await using shop = await startShop();
  const stranger = newKey();
  await expect(enrol(shop.ledger, stranger, stranger.publicKey, "eve")).rejects.toThrow("is not enrolled");
  await expect(removeKey(shop.ledger, shop.signer, shop.signer.keyId)).rejects.toThrow("the only key");

  const change = { position: 2, change: "add", publicKey: stranger.publicKey, name: "eve" } as const;
  const token = await stranger.sign("key", { ...change, expiresAt: expiryIn(0) });
  await shop.ledger.addKeyChange({ ...change, token }, { keyId: stranger.keyId, by: shop.signer.keyId });
  expect([...(await enrolledKeys(shop.ledger)).keys()]).toEqual([shop.signer.keyId]);

  await enrol(shop.ledger, shop.signer, stranger.publicKey, "eve");
  await removeKey(shop.ledger, shop.signer, stranger.keyId);
  shop.editLedger(
    "insert into key_change select 9, change, public_key, name, at, token from key_change where position = 3",
  );
  expect([...(await enrolledKeys(shop.ledger)).keys()]).toEqual([shop.signer.keyId]);
});
