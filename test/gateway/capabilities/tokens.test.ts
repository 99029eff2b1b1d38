import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { enrol, removeKey } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { issueToken, redeemToken } from "../../../authority/tokens.ts";
import { ask } from "../../../client/gateway.ts";
import { scratchFolder } from "../../support/folder.ts";
import { startBroker } from "./scene.ts";

const NAME = "git.push.protected";

async function granted(terms = {}) {
  const scene = await startBroker();
  const grant = await scene.grant(NAME, terms);
  const obtain = (context = ["origin:main"], url = scene.url) => ask("token", { name: NAME, context }, url);
  const redeem = (token, branch = "main", url = scene.url) =>
    ask("redeem", { name: NAME, token, command: ["git", "push", "origin", branch] }, url);
  async function otherRun(options = {}) {
    const { run, password } = await scene.ledger.startRun(options);
    return scene.url.replace(/\/\/.*@/, `//${run.id}:${password}@`);
  }
  return { ...scene, id: grant.id, expiresAt: grant.expiresAt, obtain, redeem, otherRun };
}

test("a token works once, and is stored only as a digest", async () => {
  const { obtain, redeem, onDisk, ledger, run, id } = await granted();
  const { token } = await obtain();
  await redeem(token);
  await expect(redeem(token)).rejects.toThrow("already been used");
  expect(onDisk()).not.toContain(token);
  expect(await ledger.actions(run)).toMatchObject([
    { status: "committed", entry: "shell", band: "impossible", approval: id },
    { status: "blocked" },
  ]);
  expect(await ledger.verify()).toMatchObject({ intact: true });
});

test("a token that is altered, or used for another context, capability or run, is refused and stays good", async () => {
  const { obtain, redeem, otherRun, grant, url } = await granted();
  await grant("git.push.force");
  const { token } = await obtain();
  await expect(redeem(token.slice(0, -1))).rejects.toThrow("not issued to this run");
  await expect(redeem(token, "master")).rejects.toThrow("another context");
  await expect(redeem(token, "+main")).rejects.toThrow("not a command that git.push.protected covers");
  const forced = { name: "git.push.force", token, command: ["git", "push", "origin", "+main"] };
  await expect(ask("redeem", forced, url)).rejects.toThrow("no grant of git.push.force stands behind");
  await expect(redeem(token, "main", await otherRun())).rejects.toThrow("not issued to this run");
  await redeem(token);
});

test("a token lasts five minutes, and never longer than its grant", async () => {
  const { obtain, redeem, expiresAt } = await granted();
  const { token } = await obtain();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 301e3 });
  onTestFinished(() => void vi.useRealTimers());
  await expect(redeem(token)).rejects.toThrow("has expired");
  vi.setSystemTime(Date.parse(expiresAt) - 1000);
  expect(await obtain()).toMatchObject({ expiresAt });
  vi.setSystemTime(Date.parse(expiresAt));
  await expect(obtain()).rejects.toThrow("holds no grant");
});

test("racing requests neither overdraw a budget nor spend a token twice", async () => {
  const { ledger, run, obtain } = await granted({ uses: 3 });
  const claim = { run, name: NAME, context: ["origin:main"] };
  const winners = async (attempt) =>
    (await Promise.allSettled(Array.from({ length: 8 }, attempt))).flatMap(({ value }) => value ?? []);

  const tokens = await winners(() => issueToken(ledger, claim, 60e3));
  expect(tokens).toHaveLength(3);
  await expect(obtain()).rejects.toThrow("used up its grant");
  expect(await winners(() => redeemToken(ledger, tokens[0].token, claim))).toHaveLength(1);
});

test("the scope is an allowlist for every target", async () => {
  const { obtain } = await granted({ scope: ["origin:release/*", "origin:main"] });
  await obtain(["origin:main", "origin:release/2"]);
  for (const context of [["origin:master"], ["origin:main", "fork:main"], ["origin:*"], []])
    await expect(obtain(context)).rejects.toThrow("outside the scope");
});

test("a role's grant gives each of its runs a budget, and a sub-agent nothing", async () => {
  const { obtain, otherRun, run } = await granted({ run: null, role: "releaser", uses: 1 });
  await obtain();
  await expect(obtain()).rejects.toThrow("used up");
  await obtain(undefined, await otherRun({ role: "releaser" }));
  await expect(obtain(undefined, await otherRun({ parent: run }))).rejects.toThrow("holds no grant");
});

test("a token dies with its grant, its signer's key or its run", async () => {
  const { obtain, redeem, ledger, id, grant, signer, run } = await granted();
  const first = await obtain();
  await ledger.revokeGrant(id);
  await expect(redeem(first.token)).rejects.toThrow("no grant");

  await grant(NAME);
  const second = await obtain();
  const successor = createKey(join(scratchFolder(), "key"));
  await enrol(ledger, signer, successor.publicKey, "grace");
  await removeKey(ledger, successor, signer.keyId);
  await expect(redeem(second.token)).rejects.toThrow("no grant");

  await ledger.revokeRun(run);
  await expect(obtain()).rejects.toThrow("not the credentials of a live run");
});

test("a grant that is widened or copied in the ledger's file gives nothing", async () => {
  const { obtain, ledger, home, id } = await granted({ scope: ["origin:main"] });
  const file = new Database(join(home, "ledger.sqlite"));
  onTestFinished(() => void file.close());
  const { signed } = await ledger.storedGrant(id);
  const [header, claims, signature] = signed.split(".");
  const widened = Buffer.from(claims, "base64url").toString().replace("origin:main", "*");
  const forged = [header, Buffer.from(widened).toString("base64url"), signature].join(".");
  file.prepare("update standing_grant set signed = ?").run(forged);
  await expect(obtain(["origin:master"])).rejects.toThrow("holds no grant");

  await ledger.revokeGrant(id);
  file.prepare("update standing_grant set id = 'grant_copy', signed = ?").run(signed);
  await expect(obtain()).rejects.toThrow("holds no grant");
});

test("a wrong password, a malformed request and an unknown name are told apart", async () => {
  const { obtain, url } = await granted();
  await expect(obtain([], url.replace("@", "x@"))).rejects.toMatchObject({ exitStatus: 3 });
  await expect(obtain("origin:main")).rejects.toThrow("malformed");
  await expect(ask("token", { name: "nope", context: [] }, url)).rejects.toMatchObject({ exitStatus: 2 });
});
