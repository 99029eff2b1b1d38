import { rmSync } from "node:fs";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { enrol, removeKey } from "../../authority/approvers.ts";
import { GENESIS, hashOf } from "../../ledger/chain/chain.ts";
import { forgetRun } from "../../recovery/retention.ts";
import { newKey } from "../gateway/path/held.ts";
import { commandLine } from "../cli/belay.ts";
import { startGateway } from "../support/gateway.ts";
import { action, bothStores } from "./stores.ts";

const entriesOf = (ledger) => Readable.from(ledger.entries()).toArray();
const problemsOf = async (ledger, head?) =>
  (await ledger.verify(head)).problems.map(({ message }) => message).join(" ");

describe.each(bothStores())("in $store", ({ place }) => {
  /** A ledger of five actions, whose triggers someone has dropped. */
  async function fiveActions() {
    const made = await place();
    const ledger = await made.open();
    const { run } = await ledger.startRun();
    const actions = [1, 2, 3, 4, 5].map((n) => action(run.id, { id: `act_${n}` }));
    await ledger.absorb("shop", { runs: [], actions, cursor: "1" });
    async function tamper(statements) {
      for (const statement of statements.split("; ")) await made.direct(statement);
    }
    await expect(tamper("delete from entry")).rejects.toThrow("append-only");
    for (const never of ["edited", "removed"])
      await tamper(`drop trigger entry_is_never_${never} ${made.url ? "on entry" : ""}`);
    return { ...made, ledger, tamper, actions, run: run.id };
  }

  test.each([
    ["update entry set evidence = replace(evidence, 'allow', 'block') where seq = 2", "Entry 2 was edited"],
    ["update entry set evidence = 'not json' where seq = 2", "Entry 2 was edited"],
    ["update entry set at = '2020' where seq = 5", "Entry 5 was edited"],
    ["delete from entry where seq = 1", "Entry 1 is missing"],
    ["delete from entry where seq in (2, 3)", "Entries 2 to 3 are missing"],
    ["delete from entry where seq = 5; delete from action where id = 'act_5'", "Entry 5 is missing from the end"],
    ["delete from entry; delete from action", "Entries 1 to 5 are missing from the end"],
    ["update action set status = 'blocked' where id = 'act_3'", "act_3 differs from its entry in: status"],
    ["update action set statements = '[\"select 1\"]'", "differs from its entry in: statementsDigest"],
    ["update action set statements = null, salt = null", "differs from its entry in: statementsDigest"],
    ["update action set detail = replace(detail, 'allow', 'warn')", "differs from its entry in: recordDigest"],
    ["delete from action where id = 'act_3'", "Action act_3, of entry 3, was removed"],
    ["update action set id = 'act_9' where id = 'act_3'", "Action act_9 has no entry"],
  ])("verify finds: %s", async (tampering, problem) => {
    const { ledger, tamper } = await fiveActions();
    expect(await ledger.verify()).toMatchObject({ intact: true, entries: 5 });
    await tamper(tampering);
    expect(await problemsOf(ledger)).toContain(problem);
  });

  test("later entries do not hide a removed tail, nor an erasure a doctored row", async () => {
    const { ledger, tamper, run } = await fiveActions();
    await tamper("delete from entry where seq = 5; delete from action where id = 'act_5'; update action set score = 1");
    await ledger.eraseStatements({ runs: [run] });
    expect(await problemsOf(ledger)).toMatch(
      /Entry 5 is not the one that was anchored.*differs from its entry in: score/,
    );
  });

  test("a rewritten chain fails the anchor, and with a new anchor still fails a head that was kept elsewhere", async () => {
    const { ledger, tamper, anchor } = await fiveActions();
    const { head } = await ledger.verify();
    await tamper("update entry set at = '2020' where seq = 2");
    let previous = GENESIS.hash;
    for (const entry of await entriesOf(ledger)) {
      const hash = hashOf({ ...entry, previous });
      await tamper(`update entry set previous = '${previous}', hash = '${hash}' where seq = ${entry.seq}`);
      previous = hash;
    }
    expect(await problemsOf(ledger)).toContain("not the one that was anchored");
    rmSync(anchor);
    await ledger.append({ kind: "note", subject: "test", evidence: {} });
    expect(await problemsOf(ledger)).toContain("missing or damaged");
    await ledger.reanchor();
    expect(await problemsOf(ledger)).toBe("");
    expect(await problemsOf(ledger, head.hash)).toContain("No entry has the hash");
  });

  test("a batch adds nothing when it is repeated, or overtaken by a newer one", async () => {
    const { ledger, actions } = await fiveActions();
    await ledger.absorb("shop", { runs: [], actions, cursor: "1" });
    expect(
      await ledger.absorb("shop", { runs: [], actions: [{ ...actions[0], status: "undone" }], cursor: "3" }, "1"),
    ).toBe(true);
    expect(await ledger.absorb("shop", { runs: [], actions, cursor: "2" }, "1")).toBe(false);
    expect((await entriesOf(ledger)).slice(5)).toMatchObject([{ kind: "undo", subject: "act_1" }]);
  });

  test("a run's verdicts, undo, redo and erasure are each on record once, and its text never is", async () => {
    await using shop = await startGateway("create table cards (id int primary key, number text)", (await place()).env);
    await shop.agent.query("insert into cards values (1, '4111-1111')");
    await expect(shop.agent.query("update cards set number = '4111-1111'")).rejects.toThrow("blocked");
    await shop.ledger.absorb(shop.database.id, await shop.database.drain(null));
    await Promise.all([1, 2, 3].map(() => shop.database.sync(shop.ledger)));
    await shop.undo();
    await shop.undo({ direction: "redo" });
    await forgetRun(shop.ledger, shop.database, shop.run);

    const entries = await entriesOf(shop.ledger);
    expect(entries.map(({ kind }) => kind).join(" ")).toBe(
      "verdict verdict undo reversal redo reversal erasure erasure",
    );
    expect(JSON.stringify([entries, await shop.actions()])).not.toContain("4111-1111");
    expect(await shop.ledger.verify()).toMatchObject({ intact: true });
  });

  test("several processes extend one chain, which verifies all the while", async () => {
    const { inAnotherProcess, ledger, tamper } = await fiveActions();
    const script = `
    for (let n = 0; n < 50; n++) {
      await ledger.append({ kind: "note", subject: "test", evidence: { n } });
      if (n % 10 === 0 && !(await ledger.verify()).intact) throw new Error("false alarm");
    }`;
    await Promise.all([1, 2, 3].map(() => inAnotherProcess(script)));
    expect(await ledger.verify()).toMatchObject({ intact: true, entries: 155 });
    await tamper("delete from entry where seq = 155");
    expect(await problemsOf(ledger)).toContain("missing from the end");
  });

  test("the export can be checked without Belay, and verify exits 3 on tampering", async () => {
    const { env, tamper } = await fiveActions();
    const belay = commandLine(env);
    const exported = (await belay.run("ledger", "export")).stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
    const hashes = exported.map((entry) => hashOf({ ...entry, evidence: JSON.stringify(entry.evidence) }));
    expect(hashes).toEqual(exported.map(({ hash }) => hash));
    expect(await belay.json("ledger", "verify")).toMatchObject({ entries: 5, head: { hash: hashes[4] } });
    await tamper("delete from entry where seq = 3");
    expect(await belay.run("ledger", "verify")).toMatchObject({
      status: 3,
      stdout: expect.stringContaining("Entry 3"),
    });
  });

  test.each([
    ['delete from "freeze"', "ended without a thaw"],
    ["delete from key_change where change = 'remove'", "was edited or removed"],
    ["update key_change set name = 'eve' where change = 'remove'", "was edited or removed"],
  ])("verify finds authority that was regained by: %s", async (tampering, problem) => {
    const { ledger, tamper } = await fiveActions();
    const [ann, bob] = [newKey(), newKey()];
    await enrol(ledger, ann, ann.publicKey, "ann");
    await enrol(ledger, ann, bob.publicKey, "bob");
    await removeKey(ledger, ann, bob.keyId);
    await ledger.endFreeze((await ledger.freeze()).id);
    await ledger.freeze();
    expect(await problemsOf(ledger)).toBe("");
    await tamper(tampering);
    expect(await problemsOf(ledger)).toMatch(problem);
  });
});
