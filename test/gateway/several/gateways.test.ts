import { once } from "node:events";
import { connect } from "node:net";
import { expect, test, vi } from "vitest";
import { pendingApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { Locks } from "../../../gateway/object/guard/locks.ts";
import { cancelRequest } from "../../../gateway/sql/login/startup-packet.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { forgetRun } from "../../../recovery/retention.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { heldFor, newKey } from "../path/held.ts";
import { commandLine } from "../../cli/belay.ts";
import { action } from "../../ledger/stores.ts";
import { createDatabase } from "../../support/database.ts";
import { scratchFolder } from "../../support/folder.ts";
import { stateOf } from "../../support/gateway.ts";
import { balancer, startIn, startPair } from "./pair.ts";

const WRITE = "update item set n = n + 1 where id = 20";
const soon = (check) => vi.waitFor(check, { timeout: 15_000, interval: 50 });
const undoAt = ({ ledger, resources }, id) =>
  applyUndo(ledger, resources, { id, direction: "undo", onConflict: "abort" });

test("behind a balancer, a run's approval, cancel, freeze, revocation and undo hold on both gateways", async () => {
  const { cleanup, direct, one, two, run, agentAt } = await startPair();
  const before = await stateOf(direct);
  const { port } = await balancer(cleanup, [one.listening.sqlPort, two.listening.sqlPort]);
  const [first, second] = [await agentAt(port), await agentAt(port)];

  const signer = newKey();
  await enrol(one.ledger, signer, signer.publicKey, "ann");
  const remove = "delete from item where id <= 5";
  const approval = await heldFor(first.query(remove));
  await signApproval(two.ledger, signer, await pendingApproval(two.ledger, approval));
  expect((await second.query(remove)).rowCount).toBe(5);
  await direct.query("insert into item select generate_series(1, 5), 0");
  expect(await heldFor(first.query(remove))).not.toBe(approval);
  await direct.query("delete from item where id <= 5");

  // The balancer gives the next connection to the first gateway.
  const sleeping = second.query("select pg_sleep(60)").catch(({ code }) => code);
  const asleep = "select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
  await soon(async () => expect(await direct.query(asleep)).toHaveLength(1));
  const key = Buffer.alloc(8);
  key.writeInt32BE(second["processID"]);
  key.writeInt32BE(second["secretKey"], 4);
  const canceller = connect(port, "127.0.0.1").resume();
  canceller.write(cancelRequest(key));
  await once(canceller, "close");
  expect(await sleeping).toBe("57014");

  const freeze = await one.ledger.freeze();
  await soon(() => expect(second.query(WRITE)).rejects.toThrow("frozen"));
  await one.ledger.endFreeze(freeze.id);
  for (const agent of [first, second]) await soon(() => agent.query(WRITE));

  const heard = new Promise((resolve) => two.ledger.signals?.listen(resolve));
  await one.ledger.revokeRun(run.id);
  expect(await heard).toBe("interruption");
  await soon(() => expect(second.query("select 1")).rejects.toThrow(/revoked|not queryable|terminated/));
  await expect(agentAt(two.listening.sqlPort)).rejects.toThrow("authentication failed");
  expect(await undoAt(two, run.id)).toMatchObject({ applied: true });
  expect(await stateOf(direct)).toEqual(before);
  for (const { ledger } of [one, two]) expect(await ledger.verify()).toMatchObject({ intact: true });
});

test("while the ledger's server is gone, writes are refused and reads go on, and none is left unrecorded", async () => {
  const { direct, cable, one, two, run, agentAt } = await startPair();
  const [agent, inTransaction] = [await agentAt(two.listening.sqlPort), await agentAt(two.listening.sqlPort)];
  await inTransaction.query("begin");
  await inTransaction.query("insert into item values (21, 0)");
  let written = 0;
  const write = () => agent.query(WRITE).then(() => written++);
  await write();

  cable.cut();
  await soon(() =>
    expect(write()).rejects.toMatchObject({ code: "42501", message: expect.stringContaining("ledger") }),
  );
  await soon(() => expect(write()).rejects.toThrow("cannot reach its ledger"));
  await expect(inTransaction.query("commit")).rejects.toThrow("cannot reach its ledger");
  expect((await agent.query("select count(*)::int, sum(n)::int from item")).rows).toEqual([
    { count: 20, sum: written },
  ]);
  await expect(agentAt(two.listening.sqlPort)).rejects.toThrow("could not look up its logins");

  cable.mend();
  await soon(write);
  await two.resources.sync(two.ledger);
  expect((await one.ledger.runSummary(run.id))?.counts.committed).toBe(written);

  // A revocation that it could not hear of comes before its next write.
  cable.cut();
  await soon(() => expect(write()).rejects.toThrow("cannot reach its ledger"));
  await one.ledger.revokeRun(run.id);
  cable.mend();
  await expect(write()).rejects.toThrow(/revoked|cannot reach its ledger|not queryable|terminated/);
  expect(await direct.query("select sum(n)::int from item")).toEqual([{ sum: written }]);
});

test("one gateway at a time monitors, keys are locked across both, and a home's images are left to that home", async () => {
  const { one, two, stopOne, run } = await startPair({ BELAY_MONITOR_INTERVAL: "100ms" });
  const [byOne, byTwo] = [vi.spyOn(one.ledger, "countCaptured"), vi.spyOn(two.ledger, "countCaptured")];
  const saved = action(run.id, { entry: "shell" });
  await two.ledger.journal.begin(saved, { kind: "project", intent: null, changes: [] });
  await two.ledger.journal.settle(saved, { outcome: "applied", changes: [] });
  await soon(() => expect(byOne.mock.calls.length).toBeGreaterThan(1));
  expect(byTwo).not.toHaveBeenCalled();
  expect(await one.ledger.monitorState(run.id)).toBe("stable");

  const { signal } = new AbortController();
  await new Locks(one.ledger).with(["bucket/key"], signal, async () => {
    const work = vi.fn(async () => {});
    await new Locks(two.ledger).with(["bucket/other"], signal, work);
    await expect(new Locks(two.ledger).with(["bucket/key"], AbortSignal.timeout(200), work)).rejects.toThrow("timeout");
    expect(work).toHaveBeenCalledOnce();
  });

  const elsewhere = expect.stringContaining(two.settings.home);
  expect(await undoAt(one, run.id)).toMatchObject({ applied: false, conflicts: [{ reason: elsewhere }] });
  await expect(forgetRun(one.ledger, one.resources, run.id)).rejects.toThrow(two.settings.home);
  expect(await one.ledger.action(saved.id)).toMatchObject({ status: "committed", images: "kept" });
  await stopOne();
  await soon(() => expect(byTwo).toHaveBeenCalled());
  expect(await forgetRun(two.ledger, two.resources, run.id)).toBe(1);
});

test("the ledger is kept out of agents' reach, and serves one database", async () => {
  await using shop = await createDatabase();
  await using books = await createDatabase();
  await using cleanup = new Cleanup();
  const env = { BELAY_BACKEND_URL: shop.url, BELAY_LEDGER_URL: books.url };
  const respelled = shop.url.replace("127.0.0.1", "localhost");
  await expect(startIn(cleanup, { ...env, BELAY_LEDGER_URL: respelled })).rejects.toThrow("database of its own");
  await expect(startIn(cleanup, { ...env, BELAY_SCRATCH_DATABASES: "test_*" })).rejects.toThrow("open the ledger");

  const keeper = `keeper_${books.name}`;
  await books.query(
    `create role ${keeper} login password 'ledger-secret'; alter database ${books.name} owner to ${keeper}`,
  );
  const url = books.url.replace(/\/\/[^@]+@/, `//${keeper}:ledger-secret@`);
  const belay = commandLine({ ...env, BELAY_LEDGER_URL: url, A_COPY: url });
  const { stdout, stderr } = await belay.run("protect", "--", process.execPath, "-p", "JSON.stringify(process.env)");
  expect(stdout, stderr).toContain("BELAY_RUN");
  expect(stdout + stderr).not.toContain("ledger-secret");
  belay.env = { BELAY_HOME: belay.home };
  expect(JSON.stringify(await belay.json("runs"))).toContain("run_");

  await using other = await createDatabase();
  await startIn(cleanup, env);
  await expect(startIn(cleanup, { ...env, BELAY_BACKEND_URL: other.url })).rejects.toThrow("another protected");
  await cleanup[Symbol.asyncDispose]();

  await expect(openLedger(scratchFolder(), shop.url)).rejects.toThrow("database of its own");
  expect(await shop.query("select from pg_namespace where nspname = 'belay_ledger'")).toEqual([]);
});
