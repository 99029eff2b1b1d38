import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { enrol, enrolledKeys, enrolment, removeKey, saveKeyChange } from "../../../authority/approvers.ts";
import { challengeOf, packAssertion } from "../../../authority/passkey.ts";
import { keyIdOf } from "../../../authority/public-key.ts";
import { createKey } from "../../../authority/signer.ts";
import { expiryIn, payloadOf, tokenOf } from "../../../authority/token.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { ACTS } from "../../../control/console/acts.ts";
import { softPasskey } from "./authenticator.ts";
import { type Scene, startScene, TOKEN } from "./scene.ts";

const ORIGIN = "https://belay.example";
const cleanup = new Cleanup();
const [phone, tablet] = [softPasskey(ORIGIN), softPasskey(ORIGIN)];
let scene: Scene;

async function post(path, body, pass = TOKEN) {
  const headers = { authorization: `Bearer ${pass}`, "content-type": "application/json", origin: ORIGIN };
  const response = await fetch(scene.url + path, { method: "POST", headers, body: JSON.stringify(body) });
  return { ...JSON.parse((await response.text()).trim().split("\n").at(-1)!), status: response.status };
}

async function signed(act, request, { key = phone, ...how } = {}) {
  const { askedAt, options, error } = await post(`acts/${act}/challenge`, request);
  if (error) throw new Error(error);
  return { request, askedAt, assertion: key.answer(options.challenge, how) };
}

const perform = async (act, request, how?) => post(`acts/${act}`, await signed(act, request, how));
const approving = async (id) => ({ id, digest: (await scene.ledger.approval(id))!.proofDigest, minutes: 5 });
const stateOf = (id) => post("api/approval", { id });

/** As a gateway that was taken over could get it signed. */
function tokenFor(kind, claims) {
  const payload = payloadOf(claims);
  return tokenOf(keyIdOf(phone.publicKey), payload, packAssertion(phone.answer(challengeOf(kind, payload)).response));
}

beforeAll(async () => {
  scene = await startScene(cleanup, { BELAY_PUBLIC_URL: "belay.example/console" });
  await enrol(scene.ledger, scene.signer, phone.publicKey, "ada's phone");
  await enrol(scene.ledger, scene.signer, tablet.publicKey, "bruno's tablet");
});
afterAll(() => cleanup[Symbol.asyncDispose]());

const REFUND = "delete from payments where id = 99";

test("a passkey releases a held statement once, and the same assertion never again", async () => {
  const agent = await scene.newAgent("refunds");
  const id = await agent.held(REFUND);
  const answer = await signed("approve", await approving(id));
  expect(await post("acts/approve", answer)).toEqual({ status: 200, outcome: null });
  expect(await stateOf(id)).toMatchObject({ state: "approved", by: ["ada's phone"], deadline: expect.any(String) });
  expect((await post("acts/approve", answer)).error).toContain("has been used");
  await agent.sql(REFUND);
  expect(await stateOf(id)).toMatchObject({ state: "used", by: ["ada's phone"] });

  const again = await agent.held(REFUND);
  expect((await approving(again)).digest).toBe(answer.request.digest);
  expect((await post("acts/approve", answer)).status).toBe(403);
  expect((await post("acts/approve", { ...answer, request: await approving(again) })).status).toBe(403);
  expect(await agent.held(REFUND)).toBe(again);
});

test.each([
  ["from another origin", { at: "https://belay.example:8443" }],
  ["without its user verified", { isVerified: false }],
  ["of a passkey that is not enrolled", { key: softPasskey(ORIGIN) }],
])("an assertion %s releases nothing", async (_, how) => {
  const agent = await scene.newAgent("refunds");
  const id = await agent.held(REFUND);
  expect((await perform("approve", await approving(id), how)).status).toBe(403);
  expect(await agent.held(REFUND)).toBe(id);
});

test("an assertion serves no other approval, no other act and no longer time", async () => {
  const agent = await scene.newAgent("refunds");
  const [id, other] = [await agent.held(REFUND), await agent.held(`${REFUND}0`)];
  const answer = await signed("approve", await approving(id));
  const changes = [
    { request: await approving(other) },
    { request: { ...answer.request, minutes: 60 } },
    { askedAt: answer.askedAt + 1 },
  ];
  for (const change of changes) expect((await post("acts/approve", { ...answer, ...change })).status).toBe(403);
  expect((await post("acts/deny", answer)).status).toBe(403);
  expect([await agent.held(REFUND), await agent.held(`${REFUND}0`)]).toEqual([id, other]);
});

test("a signature expires, says so, and cannot be presented again", async () => {
  const agent = await scene.newAgent("slow");
  const id = await agent.held(REFUND);
  const answer = await signed("approve", await approving(id));
  await post("acts/approve", answer);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 6 * 60_000, shouldAdvanceTime: true });
  try {
    expect(await stateOf(id)).toMatchObject({ state: "expired", by: ["ada's phone"], signed: 0 });
    expect((await post("acts/approve", answer)).error).toContain("too late");
    expect(await agent.held(REFUND)).toBe(id);
  } finally {
    vi.useRealTimers();
  }
});

test("two approvers are two passkeys, and the rows are checked again before it runs", async () => {
  const agent = await scene.newAgent("amounts");
  const change = "update payments set amount = 1 where id = 2";
  const id = await agent.held(change);
  for (const key of [phone, phone]) await perform("approve", await approving(id), { key });
  expect(await agent.held(change)).toBe(id);
  await perform("approve", await approving(id), { key: tablet });
  expect((await stateOf(id)).state).toBe("approved");
  await scene.direct.query("update payments set amount = 75 where id = 2");
  expect(await agent.held(change)).not.toBe(id);
  expect((await stateOf(id)).state).toBe("void");
});

test("where a rule demands the command-line key, a passkey's signature does not count even if it is stored", async () => {
  const agent = await scene.newAgent("cashier");
  const payment = "insert into payments values (3, 5)";
  const id = await agent.held(payment);
  await expect(signed("approve", await approving(id))).rejects.toThrow("demands the command-line key");
  const approval = (await scene.ledger.approval(id))!;
  const claims = { approval: id, run: agent.run, digest: approval.proofDigest, expiresAt: expiryIn(60_000) };
  await scene.ledger.addSignature(approval, {
    ...claims,
    keyId: keyIdOf(phone.publicKey),
    token: tokenFor("approval", claims),
  });
  expect(await agent.held(payment)).toBe(id);
  await scene.belay("approve", id, "--proof", approval.proofDigest.slice(0, 12));
  await agent.sql(payment);
});

test("a pass alone does nothing, and a passkey's sign-in ends with its enrolment", async () => {
  for (const act of Object.keys(ACTS))
    expect((await post(`acts/${act}`, { request: {}, askedAt: Date.now() })).status).toBe(400);
  expect((await post("acts/freeze", await signed("freeze", { reason: "" }), "none")).status).toBe(401);
  const { run } = await scene.newAgent("reader");
  expect((await post("api/plan", { id: run, tables: ["products"], where: "true" })).error).toContain(
    "sign in with a passkey",
  );

  const key = softPasskey(ORIGIN);
  await perform("enrol", { publicKey: key.publicKey, name: "chen" });
  const answer = await signed("sign-in", {}, { key });
  const { pass } = (await post("acts/sign-in", answer, "none")).outcome;
  expect((await post("acts/sign-in", answer, "none")).status).toBe(403);
  expect((await post("api/status", {}, pass)).signedInAs).toBe("chen");
  await perform("remove-key", { id: keyIdOf(key.publicKey) });
  expect((await post("api/status", {}, pass)).status).toBe(401);
});

test("a passkey neither enrols nor removes a command-line key, and the last of those stays", async () => {
  const { publicKey, keyId } = createKey(join(scene.folder, "intruder"));
  await expect(signed("enrol", { publicKey, name: "x" })).rejects.toThrow("only for passkeys");
  await expect(signed("remove-key", { id: scene.signer.keyId })).rejects.toThrow("only for passkeys");
  await expect(removeKey(scene.ledger, scene.signer, scene.signer.keyId)).rejects.toThrow("only key");
  const change = await enrolment(scene.ledger, publicKey, "x");
  await saveKeyChange(scene.ledger, change, {
    keyId: "",
    token: tokenFor("key", { ...change, expiresAt: expiryIn(0) }),
  });
  expect((await enrolledKeys(scene.ledger)).has(keyId)).toBe(false);
});

test("an undo goes ahead only as it was planned, and the ledger says who signed", async () => {
  const agent = await scene.newAgent("pricing");
  const prices = async () =>
    (await scene.direct.query("select price::int from products order by id")).map(({ price }) => price);
  const before = await prices();
  await agent.sql("update products set price = 1 where id = 1");
  const undo = { id: agent.run };
  const { digest } = await post("api/plan", undo);
  await agent.sql("update products set price = 2 where id = 2");
  expect((await perform("undo", { undo, digest })).error).toContain("no longer the one that was signed");
  const now = await post("api/plan", undo);
  expect((await perform("undo", { undo: { ...undo, exact: true }, digest: now.digest })).error).toContain("no longer");
  expect(await prices()).toEqual([1, 2, before[2]]);

  await scene.direct.query("update products set name = name || '!'");
  expect((await perform("undo", { undo, digest: now.digest })).outcome).toMatchObject({ applied: true, actions: 2 });
  expect(await prices()).toEqual(before);
  const entries = (await scene.ledger.approvalEvents(agent.run)).filter(({ by }) => by.length > 0);
  expect(entries.at(-1)).toMatchObject({ kind: "reversal", by: [keyIdOf(phone.publicKey)] });
  expect(await scene.belay("ledger", "verify")).not.toBe("");
});

test("a passkey grants what was asked for, and the grant says when it is used up or its run revoked", async () => {
  const [{ run }, other] = [await scene.newAgent("release"), await scene.newAgent("release")];
  for (const id of [run, other.run]) {
    await scene.ledger.requestGrant({ run: id, name: "npm.publish", scope: [], uses: 1, minutes: 5, reason: "" });
    const { name, words, minutes } = (await post("api/capabilities", {})).requests[0];
    const stale = { run: id, name, words: words.replace("--uses 1", "--uses 2"), minutes };
    expect((await post("acts/grant/challenge", stale)).error).toContain("no longer asks");
    await perform("grant", { run: id, name, words, minutes });
  }
  const { grants, requests } = await post("api/capabilities", {});
  expect([requests, grants.map(({ state }) => state)]).toEqual([[], ["in force", "in force"]]);
  await scene.ledger.useGrant({ grant: grants[0], run, evidence: {} });
  await perform("stop", { run: other.run, revoke: true });
  expect(JSON.parse(await scene.belay("grants", "--json")).map(({ state }) => state)).toEqual([
    "used up",
    "run revoked",
  ]);
});

test("the command line and the console count and word decisions alike", async () => {
  const agent = await scene.newAgent("decided");
  const [denied, approved] = [await agent.held(REFUND), await agent.held(`${REFUND}0`), await agent.held(`${REFUND}1`)];
  await perform("deny", { id: denied }, { key: tablet });
  await perform("approve", await approving(approved));
  const shown = JSON.parse(await scene.belay("show", agent.run, "--json"));
  const counts = { held: 1, approved: 1, denied: 1 };
  expect(shown.counts).toMatchObject(counts);
  expect((await post("api/run", { id: agent.run })).items[0].counts).toMatchObject(counts);
  expect(shown.actions.map(({ state }) => state)).toEqual(["denied", "approved", "held"]);
  expect((await post("api/actions", { run: agent.run })).items.map(({ state }) => state)).toEqual([
    "held",
    "approved",
    "denied",
  ]);
  expect(await scene.belay("show", agent.run)).toMatch(/Denied by bruno's tablet at \d/);
});
