import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { join } from "node:path";
import Database from "better-sqlite3";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { denyApproval } from "../../../authority/approvals.ts";
import { createLogger } from "../../../base/log.ts";
import { Attempt } from "../../../gateway/capabilities/attempt.ts";
import { actionId } from "../../../capture/postgres/images/changes.ts";
import { PolicySource } from "../../../policy/source.ts";
import { messageOf, preset, registryFile, startBank, startWebhook } from "./scene.ts";

const bank = await startBank();
const { ledger, operation, story } = bank;
afterAll(() => bank[Symbol.asyncDispose]());

const RESOLVED = "HUMAN_RESOLUTION_RECORDED";
const WAITING = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
const says = (text) => expect.stringContaining(text);

/** A commit is lost, and the example machine for deployments has to ask a service about it. */
async function lostDeployment(answers, { when = "before", edit = (machine) => machine, own = false } = {}) {
  const [agent, hook] = [await bank.agent({ own }), await startWebhook(answers)];
  const machine = preset("deployment");
  edit(machine);
  const handlers = {
    "release.inspect": hook.handler("verify"),
    "release.roll-back": hook.handler("compensate"),
    "release.hold": hook.handler("contain"),
  };
  const file = registryFile(machine, { handlers, guards: { "owner.agrees": "resume.signed" } });
  const id = await agent.lose(when);
  return { agent, hook, id, file, controller: bank.controller(file, hook.url("notify")) };
}

const keepCredentials = (machine) => void machine.states.stopping.entry.pop();

async function contained() {
  const lost = await lostDeployment({ verify: [503] }, { edit: keepCredentials });
  await lost.controller.advance(lost.id);
  return lost;
}

test("timeout before the effect: the retry is held back until Postgres says that it has ended", async () => {
  const agent = await bank.agent();
  const id = await agent.lose("before");
  expect((await ledger.action(id))?.status).toBe("unknown");
  expect(await messageOf(agent.pay())).toContain(`repeats action ${id}, whose outcome is not known yet`);
  expect(await agent.write()).toBe("it went through");
  await bank.controller().advance(id);
  expect(await story(id)).toContainEqual(says("has ended, and its record is absent"));
  expect((await ledger.action(id))?.status).toBe("failed");
  await agent.pay();
  expect(await agent.payments()).toBe(1);
});

test("timeout after the effect: the agent is told, however it committed, and undo frees the request", async () => {
  const agent = await bank.agent();
  const controller = bank.controller().start();
  onTestFinished(() => controller.close());
  const ways = [
    () => agent.query("insert into payment (payee) values ($1)", [agent.run]),
    () => agent.query(`begin; insert into payment values (-1, '${agent.run}'); commit`),
    agent.pay,
  ];
  let id;
  for (const way of ways) {
    id = await agent.lose("after", way);
    await expect.poll(async () => (await operation(id)).closedAt).not.toBeNull();
    expect(await messageOf(way())).toContain(`repeats action ${id}, which was applied`);
    expect((await ledger.action(id))?.status).toBe("committed");
  }
  expect(await agent.payments()).toBe(3);
  await bank.undo({ id });
  await agent.pay();
  expect(await agent.payments()).toBe(3);
});

test("the agent's own connection drops: its retry is told, unless it had heard the answer", async () => {
  const controller = bank.controller().start();
  onTestFinished(() => controller.close());
  const gate = await (await bank.agent()).open();
  onTestFinished(() => gate.end());
  const agent = await bank.agent();
  const isHeld = async (sql) => (await messageOf(agent.query(sql))).includes("which was applied");
  const isDoubted = (count) => async () =>
    (await ledger.machines.current()).filter(({ run, closedAt }) => run === agent.run && closedAt).length === count;
  const pay = (id) => `insert into payment values (${id}, '${agent.run}')`;

  // It leaves while its statement waits for a lock, and the commit follows.
  await gate.query(`begin; ${pay(-11)}`);
  const leaving = await agent.open();
  leaving.query(pay(-11)).catch(() => {});
  await expect.poll(() => bank.direct.query(WAITING)).toHaveLength(1);
  await once(leaving.connection.stream.destroy(), "close");
  await gate.query("rollback");
  await expect.poll(isDoubted(1), { timeout: 5000 }).toBe(true);
  expect(await isHeld(pay(-11))).toBe(true);

  // The answer is sent, and the connection is reset with it unread.
  const deaf = await agent.open();
  const socket = deaf.connection.stream.pause() as Socket;
  deaf.query(pay(-12)).catch(() => {});
  await expect.poll(agent.payments).toBe(2);
  socket.resetAndDestroy();
  await expect.poll(isDoubted(2), { timeout: 5000 }).toBe(true);
  expect(await isHeld(pay(-12))).toBe(true);

  const abrupt = await agent.open();
  await abrupt.query(pay("default"));
  await once(abrupt.connection.stream.destroy(), "close");
  await agent.query(pay("default"));
  expect(await agent.payments()).toBe(4);
});

test("a request that is lost three times is left to a person", async () => {
  const agent = await bank.agent();
  for (let attempt = 0; attempt < 3; attempt++) await bank.controller().advance(await agent.lose("before"));
  expect(await messageOf(agent.pay())).toMatch(/repeats action|is contained/);
  expect(await agent.write()).toContain("the run is contained");
  const parts = { ledger, settings: bank.settings, policy: new PolicySource(bank.settings, createLogger("silent")) };
  const attempt = new Attempt({ ...parts, onAction() {} }, agent.run, "ship", ["true"], "it did not run");
  await expect(attempt.guard(async () => {})).rejects.toThrow("the run is contained");
  parts.policy.close();
});

test("a request that succeeds between its losses is never left to a person", async () => {
  const agent = await bank.agent();
  for (let round = 0; round < 2; round++) {
    for (let attempt = 0; attempt < 2; attempt++) await bank.controller().advance(await agent.lose("before"));
    await agent.pay();
  }
  expect(await agent.payments()).toBe(2);
});

test("a transaction that is given a lost one's id, in the same second, cannot commit in its name", async () => {
  const agent = await bank.agent();
  const lost = await operation(await agent.lose("before"));
  const client = await agent.open();
  await client.query("begin; insert into payment (payee) values ('twin')");
  const [{ tx }] = await bank.direct.query(`
    select (date_part('epoch', xact_start)::bigint - 1700000000) << 32 | backend_xid::text::bigint as tx
    from pg_stat_activity where datname = current_database() and backend_xid is not null order by xact_start desc limit 1`);
  await ledger.machines.open({ ...(await ledger.action(lost.id))!, id: actionId(tx) }, "another request", {});
  await expect(client.query("commit").finally(() => client.end())).rejects.toMatchObject({ code: "40001" });
  expect(await bank.direct.query("select from payment where payee = 'twin'")).toEqual([]);
  await bank.controller().advance(lost.id);
});

test("a duplicate event does nothing, even when both arrive at once", async () => {
  const { id, controller } = await contained();
  const send = (outcome) => controller.send(id, RESOLVED, { id: "ticket-7", outcome });
  expect((await Promise.all([send("applied"), send("applied")])).filter(Boolean)).toHaveLength(1);
  const before = await story(id);
  await send("not-applied");
  expect([await story(id), (await operation(id)).memory.resolution]).toEqual([before, "applied"]);
});

test("a person's word cuts a verification short, and does not stop the run", async () => {
  const patient = (machine) => {
    keepCredentials(machine);
    machine.states[machine.initial].on.START_VERIFICATION.actions[0].with = { patience: "1h" };
  };
  const { id, controller, hook, agent } = await lostDeployment({ verify: [503] }, { edit: patient });
  await controller.send(id, RESOLVED, { outcome: "applied" });
  expect(await operation(id)).toMatchObject({ state: "checking", contained: false, retry: "held" });
  expect([await agent.write(), await messageOf(agent.pay())]).toEqual(["it went through", says("repeats action")]);
  await bank.sign((await operation(id)).memory.approval);
  await controller.advance(id);
  expect([await messageOf(agent.pay()), hook.calls("notify")]).toEqual([says("was applied"), []]);
  expect((await ledger.machines.history(id)).flatMap(({ notes }) => notes)).not.toContainEqual(says("no transition"));
});

test("a duplicate business operation goes to a person, although the machine has no word for it", async () => {
  const { id, controller, hook, agent } = await lostDeployment({ verify: ["duplicate"] });
  await controller.advance(id);
  expect(await operation(id)).toMatchObject({ state: "checking", contained: true, retry: "held" });
  expect(hook.calls("notify")).toMatchObject([{ event: "escalation", action: id, finding: "duplicate" }]);
  await controller.send(id, RESOLVED, { outcome: "applied" });
  await bank.sign((await operation(id)).memory.approval);
  await controller.advance(id);
  expect([await agent.write(), await messageOf(agent.pay())]).toEqual(["it went through", says("was applied")]);
});

test("verification that is unavailable or conflicting contains the run and revokes its credentials", async () => {
  const cases = [
    ["before", (_, response) => void response.destroy(), "unknown"],
    ["after", "not-applied", "conflicting"],
  ] as const;
  for (const [when, answer, finding] of cases) {
    const { id, controller, hook, agent } = await lostDeployment({ verify: [answer] }, { when });
    await bank.database.sync(ledger);
    await controller.advance(id);
    expect(await operation(id)).toMatchObject({ state: "with-a-person", contained: true, memory: { finding } });
    expect(hook.calls("notify")).toHaveLength(1);
    expect(await agent.write()).toContain("password authentication failed");
  }
});

test("a partly done multi-step is rolled back, by a second controller after the first is killed", async () => {
  const kill = () => void sender.kill("SIGKILL");
  const { id, controller, hook, file, agent } = await lostDeployment({ verify: ["partial"], compensate: [kill, 200] });
  const env = { BELAY_HOME: bank.settings.home, BELAY_MACHINES_FILE: file };
  const sender = spawn(process.execPath, ["dist/cli/main.js", "machine", "send", id, "START_VERIFICATION"], { env });
  onTestFinished(kill);
  expect(await once(sender, "exit")).toEqual([null, "SIGKILL"]);
  expect(await operation(id)).toMatchObject({ state: "rolling-back", retry: "held" });
  // Spares the wait for the dead process's lease to run out.
  new Database(join(bank.settings.home, "ledger.sqlite")).exec("update lease set until = '2000'").close();
  await controller.advance(id);
  expect([hook.calls("verify").length, hook.calls("compensate").length]).toEqual([1, 2]);
  expect(await operation(id)).toMatchObject({ state: "done", contained: false });
  expect(await messageOf(agent.pay())).toBe("it went through");
});

test("a guard that cannot be resolved counts as false, and the pinned machine stays in force", async () => {
  const edit = (machine) => {
    keepCredentials(machine);
    machine.states["awaiting-signature"].on.RESUME_APPROVED.guard = "owner.agrees";
  };
  const { id, controller, agent } = await lostDeployment({ verify: [503] }, { edit });
  await controller.send(id, RESOLVED, { outcome: "not-applied" });
  await bank.sign((await operation(id)).memory.approval);
  await bank.controller().advance(id);
  expect((await story(id)).at(-1)).toContain("the guard owner.agrees is not in the registry");
  expect(await agent.write()).toContain("the run is contained");
});

test("an invalid transition is audited and changes nothing, and evidence cannot be sent", async () => {
  const { id, controller } = await contained();
  expect(await controller.send(id, "CARRY_ON")).toMatchObject({ to: undefined });
  for (const event of ["VERIFICATION_NOT_FOUND", "RESUME_APPROVED", "CONTAINMENT_COMPLETED"])
    await expect(controller.send(id, event)).rejects.toThrow("cannot be sent");
  expect(await operation(id)).toMatchObject({ state: "with-a-person", contained: true, retry: "held" });
  expect((await story(id)).at(-4)).toContain("CARRY_ON  the state has no transition");
  expect(await ledger.verify()).toMatchObject({ intact: true });
});

test("a failed compensation goes to a person", async () => {
  const { id, controller, hook } = await lostDeployment({ verify: ["partial"], compensate: [500] });
  await controller.advance(id);
  expect(await story(id)).toContain("COMPENSATION_FAILED stopping");
  expect(await operation(id)).toMatchObject({ state: "with-a-person", contained: true, retry: "held" });
  expect(hook.calls("notify")).toHaveLength(1);
});

test("a failed containment is escalated, and the controller stops the run itself", async () => {
  const edit = (machine) => void (machine.states.stopping.entry[0].capability = "release.hold");
  const { id, controller, hook, agent } = await lostDeployment({ verify: [503], contain: [500] }, { edit, own: true });
  await controller.advance(id);
  expect(await story(id)).toEqual(
    expect.arrayContaining([
      says("release.hold failed"),
      says("run.revoke failed"),
      "CONTAINMENT_FAILED with-a-person",
    ]),
  );
  expect(hook.calls("notify")).toHaveLength(1);
  expect(await agent.write()).toContain("the run is contained");
});

test("an authorisation conflict: a freeze outweighs a machine that would retry", async () => {
  const agent = await bank.agent();
  const id = await agent.lose("before");
  const freeze = await ledger.freeze();
  await bank.controller().advance(id);
  await ledger.endFreeze(freeze.id);
  expect(await story(id)).toContain("agent.allow-retry failed a person has frozen all writes");
  expect(await operation(id)).toMatchObject({ state: "with-a-person", retry: "held" });
});

test("descendant tasks are cancelled, and new ones cannot write either", async () => {
  const { id, controller, agent } = await lostDeployment({ verify: [503] }, { edit: keepCredentials });
  const grandchild = await bank.agent({ parent: (await bank.agent({ parent: agent.run })).run });
  const sleeping = messageOf((await grandchild.open()).query("select pg_sleep(60)"));
  await controller.advance(id);
  expect(await sleeping).toContain("was stopped");
  const late = await bank.agent({ parent: agent.run });
  await expect.poll(late.write).toContain("the run is contained");
  expect((await grandchild.query("select 1 as one")).rows).toEqual([{ one: 1 }]);
  expect(await (await bank.agent()).write()).toBe("it went through");
});

test("a rejected resume leaves the run contained, and a signature for one outcome serves no other", async () => {
  const { id, controller, agent } = await contained();
  const state = async (outcome) => {
    await controller.send(id, RESOLVED, { outcome });
    return (await operation(id)).memory.approval!;
  };
  await denyApproval(ledger, await state("applied"));
  await controller.advance(id);
  expect(await story(id)).toContain("RESUME_REJECTED with-a-person");
  expect(await agent.write()).toContain("the run is contained");

  const stale = await state("applied");
  await bank.sign(await state("not-applied"));
  expect(await ledger.approvalStatus(stale)).toBe("void");
  await controller.advance(id);
  expect(await operation(id)).toMatchObject({ state: "done", contained: false });
  expect(await messageOf(agent.pay())).toBe("it went through");
});

test("a reckless machine can neither retry, nor end, nor resume", async () => {
  const edits = [
    ({ states }) =>
      (states.checking.on.VERIFICATION_INCONCLUSIVE = [
        { guard: "retry.within-attempt-limit", target: "absent" },
        { target: "done" },
      ]),
    ({ states }) =>
      (states.stopping.entry = [
        { kind: "contain", capability: "run.stop" },
        { kind: "resume", capability: "run.resume" },
      ]),
    ({ states }) => (states.stopping.on.CONTAINMENT_COMPLETED = { target: "stopping" }),
  ];
  for (const edit of edits) {
    const { id, controller, hook } = await lostDeployment({ verify: [503] }, { edit });
    await controller.advance(id);
    expect(await operation(id)).toMatchObject({ contained: true, retry: "held", closedAt: null });
    expect(hook.calls("notify")).toHaveLength(1);
  }
});

test("the built-in compensation is the action's undo", async () => {
  const machine = preset("deployment");
  machine.states.unanswered.on.START_VERIFICATION.actions[0].capability = "sql.transaction-status";
  machine.states.checking.on.PAYMENT_SEEN = {
    target: "rolling-back",
    actions: [{ kind: "audit", capability: "ledger.note" }],
  };
  delete machine.states.checking.on.VERIFICATION_FOUND;
  const names = { handlers: { "release.roll-back": "action.undo" }, events: { PAYMENT_SEEN: "VERIFICATION_FOUND" } };
  const [agent, controller] = [await bank.agent(), bank.controller(registryFile(machine, names))];
  const id = await agent.lose("after");
  await expect(controller.send(id, "PAYMENT_SEEN")).rejects.toThrow("cannot be sent");
  await controller.advance(id);
  expect([(await operation(id)).state, await agent.payments()]).toEqual(["done", 0]);
});
