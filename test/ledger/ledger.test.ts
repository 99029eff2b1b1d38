import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { newId } from "../../base/ids.ts";
import { eachAction } from "../../cli/paging.ts";
import { eraseSetAside } from "../../recovery/backup/set-aside.ts";
import { scratchFolder } from "../support/folder.ts";
import { action, AT, bothStores, opened } from "./stores.ts";

const onDisk = (home) =>
  readdirSync(home)
    .map((file) => readFileSync(join(home, file), "latin1"))
    .join();

describe.each(bothStores())("in $store", ({ place }) => {
  async function freshLedger() {
    const made = await place();
    const ledger = await made.open();
    // Two SQLite connections cannot race within one thread, since waiting for the lock blocks it.
    const rival = async () => (made.url ? made.open() : ledger);
    return { ...made, ledger, rival, ...(await ledger.startRun({ name: "agent" })) };
  }

  test("a run's password is stored nowhere, and the files are private", async () => {
    const { home, ledger, run, password } = await freshLedger();
    expect((await ledger.run(run.id))?.verifier).toMatch(/^SCRAM-SHA-256\$4096:/);
    expect(JSON.stringify(await Readable.from(ledger.exportTables()).toArray()) + onDisk(home)).not.toContain(password);
    expect(JSON.stringify(await ledger.runs())).not.toContain("SCRAM");
    expect(new Set(readdirSync(home).map((file) => statSync(join(home, file)).mode & 0o777))).toEqual(new Set([0o600]));
  });

  test("stopping and revoking reach a run's descendants and nobody else", async () => {
    const { ledger, run } = await freshLedger();
    const child = (await ledger.startRun({ parent: run.id })).run;
    const grandchild = (await ledger.startRun({ parent: child.id })).run;
    expect(await ledger.family(run.id)).toEqual([run.id, child.id, grandchild.id]);

    await ledger.stopRun(grandchild.id);
    expect(await ledger.interruptions()).toEqual([
      { id: grandchild.id, stoppedAt: expect.any(String), revokedAt: null },
    ]);
    await ledger.revokeRun(child.id);
    const revoked = (await ledger.interruptions()).filter(({ revokedAt }) => revokedAt).map(({ id }) => id);
    expect(revoked.toSorted()).toEqual([child.id, grandchild.id].toSorted());

    await expect(ledger.startRun({ parent: child.id })).rejects.toThrow("revoked");
    await expect(ledger.startRun({ parent: "run_absent" })).rejects.toThrow("no run run_absent");
    await expect(ledger.stopRun("run_absent")).rejects.toThrow("no run run_absent");
    await expect(ledger.revokeRun((await ledger.defaultRun()).id)).rejects.toThrow("backend's own login");
  });

  test("draining adds unknown runs without credentials, and leaves known ones theirs", async () => {
    const { ledger, run } = await freshLedger();
    const stranger = { id: "run_stranger", name: null, parent: "run_lost", createdAt: AT };
    const drained = action(stranger.id);
    expect(await ledger.cursor("shop")).toBeNull();
    await ledger.absorb("shop", { runs: [run, stranger], actions: [drained], cursor: "7" });
    expect(await ledger.run(run.id)).toEqual(run);
    expect(await ledger.run(stranger.id)).toMatchObject({ ...stranger, verifier: null });
    expect(await ledger.action(drained.id)).toEqual({
      ...drained,
      resource: "shop",
      effects: [{ ...drained.effects[0], resource: "shop" }],
    });
    expect(await ledger.cursor("shop")).toBe("7");
  });

  test("a batch that fails leaves neither its actions nor its cursor", async () => {
    const { ledger, run } = await freshLedger();
    const actions = [...Array.from({ length: 600 }, () => action(run.id)), action("run_absent")];
    await expect(ledger.absorb("shop", { runs: [], actions, cursor: "7" })).rejects.toThrow(/foreign key/i);
    expect([await ledger.actions(run.id), await ledger.cursor("shop")]).toEqual([[], null]);
  });

  test("however often actions are drained again, totals and ceilings follow their last state", async () => {
    const { ledger } = await freshLedger();
    const version = fc.record({
      id: fc.constantFrom("a", "b", "c", "d"),
      rows: fc.nat(50),
      score: fc.nat(100),
      status: fc.constantFrom("committed", "partly-undone", "undone", "held", "blocked"),
    });
    const property = fc.asyncProperty(fc.array(fc.array(version)), async (batches) => {
      const run = { id: newId("run"), name: null, parent: null, createdAt: AT };
      for (const batch of [[], ...batches]) {
        const actions = batch.map((one) => action(run.id, { ...one, id: run.id + one.id }));
        await ledger.absorb("shop", { runs: [run], actions, cursor: "" });
      }
      const last = [...new Map(batches.flat().map((one) => [one.id, one])).values()];
      const committed = last.filter(({ status }) => status === "committed");
      const standing = [...committed, ...last.filter(({ status }) => status === "partly-undone")];
      const happened = [...standing, ...last.filter(({ status }) => status === "undone")];
      const committedRows = standing.reduce((sum, { rows }) => sum + rows, 0);
      expect(await ledger.committedRows(run.id)).toBe(committedRows);
      expect(await ledger.runSummary(run.id)).toMatchObject({
        committedRows,
        counts: { committed: committed.length },
        ceiling: { score: Math.min(100, ...happened.map(({ score }) => score)) },
      });
    });
    await fc.assert(property, { seed: 41, numRuns: 30 });
  });

  test("pages give each action once, oldest first, even within one millisecond", async () => {
    const { ledger, run } = await freshLedger();
    const actions = Array.from({ length: 1200 }, () => action(run.id));
    const earlier = action(run.id, { at: "2030-01-01T00:59:00+01:00" });
    await ledger.absorb("shop", { runs: [], actions: [...actions, earlier], cursor: "" });
    const ids: string[] = [];
    for await (const { id } of eachAction((paging) => ledger.actions(run.id, paging))) ids.push(id);
    expect(ids).toEqual([earlier, ...actions].map(({ id }) => id));
    expect(await ledger.actionsSince(new Date(AT))).toHaveLength(1200);
  });

  test("an agent that retries a held action gets the same approval", async () => {
    const { ledger, run } = await freshLedger();
    const request = (digest) =>
      ledger.requestApproval({
        digest,
        request: digest,
        needed: 1,
        preview: { statements: [], rows: [] },
        action: action(run.id),
      });
    const [first, retry, other] = await Promise.all([request("aa"), request("aa"), request("bb")]);
    expect(retry.id).toBe(first.id);
    expect(await ledger.pendingApprovals()).toMatchObject([
      { id: first.id, run: run.id, proofDigest: "aa", action: { status: "held", approval: first.id } },
      { id: other.id, proofDigest: "bb" },
    ]);
    expect(await ledger.actions(run.id)).toHaveLength(2);
  });

  test("the monitor's state outlives the process, and a newer or pre-release ledger is refused", async () => {
    const { open, url, direct, ledger, run } = await freshLedger();
    expect(await ledger.monitorState(run.id)).toBe("stable");
    await ledger.setMonitorState(run.id, "degraded");
    const reopened = await open();
    expect(await reopened.monitorState(run.id)).toBe("degraded");

    await direct(url ? "update version set number = 999" : "pragma user_version = 999");
    await expect(open()).rejects.toThrow("newer Belay");
    await direct(url ? "update version set number = 9" : "pragma user_version = 9");
    await expect(open()).rejects.toThrow("before the first release wrote it, at version 9");
  });

  test("several processes can create and write one ledger at once", async () => {
    const { inAnotherProcess, open } = await place();
    const script = `
    const { id } = await ledger.defaultRun();
    for (let n = 0; n < 10; n++) await ledger.startRun({ parent: id })`;
    await Promise.all(Array.from({ length: 4 }, () => inAnotherProcess(script)));
    const ledger = await open();
    expect(await ledger.family((await ledger.defaultRun()).id)).toHaveLength(41);
  });

  test("of many who race, one spends an approval, and a budget is not overdrawn", async () => {
    const { ledger, rival, run } = await freshLedger();
    const racers = [ledger, await rival(), await rival()].flatMap((one) => [one, one, one]);
    const preview = { statements: [], rows: [] };
    const { id } = await ledger.requestApproval({
      digest: "a",
      request: "a",
      needed: 1,
      preview,
      action: action(run.id),
    });
    const grant = {
      version: 1,
      id: "grt_1",
      name: "deploy",
      run: run.id,
      role: null,
      scope: null,
      uses: 4,
      expiresAt: AT,
    } as const;
    const spent = await Promise.all(racers.map((one) => one.closeApproval(id, "spent")));
    const used = await Promise.all(racers.map((one) => one.useGrant({ grant, run: run.id, evidence: {} })));
    expect([spent, used].map((results) => results.filter(Boolean).length)).toEqual([1, 4]);
    expect(await ledger.verify()).toMatchObject({ intact: true });
  });

  test("leases on several names are taken whole, and an office has one holder", async () => {
    const { ledger, rival } = await freshLedger();
    const other = await rival();
    const [long, order] = [randomBytes(4000).toString("hex"), [] as string[]];
    const work = async () => void (order.push("in"), await sleep(30), order.push("out"));
    await Promise.all([ledger.withLeases(["a", long], work), other.withLeases([long, "a"], work)]);
    expect(order).toEqual(["in", "out", "in", "out"]);

    const [first, second] = [ledger.standFor("monitor"), other.standFor("monitor")];
    expect([await first.isElected(), await second.isElected(), await first.isElected()]).toEqual([true, false, true]);
    await first.resign();
    expect(await second.isElected()).toBe(true);
    await second.resign();
  });

  test("any text is kept as it was given, however long a target it makes", async () => {
    const { ledger, run } = await freshLedger();
    const text = fc.string({ unit: fc.constantFrom("\0", "\uffff", "0", "1", "'", "\\", "é", "😀") });
    const kept = fc.asyncProperty(text, async (reason) => {
      const { id } = await ledger.freeze(reason);
      expect([(await ledger.currentFreeze())?.reason, await ledger.run(reason)]).toEqual([reason, undefined]);
      await ledger.endFreeze(id);
    });
    await fc.assert(kept, { seed: 9, numRuns: 20 });

    const [written, target] = [action(run.id), randomBytes(4000).toString("hex")];
    await ledger.journal.begin(written, { kind: "project", intent: null, changes: [{ target, before: 1, after: 2 }] });
    const alias = (standsFor) => ({ kind: "project", target, identity: "new", standsFor });
    await ledger.journal.saveProgress([], [alias("old"), alias("older")]);
    expect(await ledger.journal.historyOf("project", [target])).toMatchObject({
      changes: [{ before: 1 }],
      aliases: [alias("older")],
    });
    await ledger.journal.markErased([written.id], "expired");
    expect(await ledger.journal.historyOf("project", [target])).toEqual({ changes: [], aliases: [] });
    expect(await ledger.journal.erasable({ runs: [] })).toEqual([]);
    expect(await ledger.verify()).toMatchObject({ intact: true });
  });
});

test("erased statements leave the SQLite file too", async () => {
  const home = scratchFolder();
  const ledger = await opened(home);
  const { run } = await ledger.startRun();
  await ledger.recordAction(action(run.id, { statements: ["old"], expiresAt: "2029-01-01T00:00:00.000Z" }));
  await ledger.recordAction(action(run.id, { statements: ["insert into cards values ('4111-1111')"] }));
  await ledger.eraseStatements({ now: new Date(AT), undatedBefore: new Date(AT) });
  expect((await ledger.actions(run.id)).map(({ statements }) => statements.length)).toEqual([0, 1]);
  expect(onDisk(home)).toContain("4111-1111");
  await ledger.eraseStatements({ runs: [run.id] });
  expect(onDisk(home)).not.toContain("4111-1111");
});

test("expiry and forget reach the ledger that a restore set aside", async () => {
  const home = scratchFolder();
  const ledger = await opened(join(home, "replaced-2030-01-01-x"));
  const { run } = await ledger.startRun();
  await ledger.recordAction(action(run.id, { statements: ["due"], expiresAt: "2020-01-01T00:00:00.000Z" }));
  await ledger.recordAction(action(run.id, { statements: ["later"], expiresAt: "2090-01-01T00:00:00.000Z" }));
  const left = async () => (await ledger.actions(run.id)).flatMap(({ statements }) => statements);
  await eraseSetAside(home, { now: new Date() });
  expect(await left()).toEqual(["later"]);
  await eraseSetAside(home, { runs: [run.id] });
  expect(await left()).toEqual([]);
});
