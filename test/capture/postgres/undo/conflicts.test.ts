import { expect, test } from "vitest";
import { ACCOUNTS, expectBlocked, expectUndone, kinds, rows, triggersOn, sharingAfterWrites } from "./scene.ts";

const afterWrites = sharingAfterWrites();

const account = (id, email, plan = "free", balance = 100) => ({ id: `${id}`, email, plan, balance: `${balance}` });
const [TWO, NINE] = [account(2, "2@shop"), account(9, "9@shop")];
const ADD_NINE = "insert into account values (9, '9@shop', 'free', 100)";

const CONFLICTS = [
  {
    kind: "cell-rewritten",
    agent: "update account set plan = 'a' where id = 2",
    others: "update account set plan = 'b', balance = 1 where id = 2",
    versions: [TWO, account(2, "2@shop", "a"), account(2, "2@shop", "b", 1)],
    overwritten: ["2,2@shop,free,1"],
  },
  {
    kind: "row-edited",
    agent: ADD_NINE,
    others: "update account set plan = 'pro' where id = 9",
    versions: [null, NINE, account(9, "9@shop", "pro")],
    overwritten: ["2,2@shop,free,100"],
  },
  {
    kind: "row-gone",
    agent: "update account set plan = 'a' where id = 2",
    others: "delete from account where id = 2",
    versions: [TWO, account(2, "2@shop", "a"), null],
    overwritten: ["2,2@shop,free,100"],
  },
  {
    kind: "key-taken",
    agent: "delete from account where id = 2",
    others: "insert into account values (2, 'new@shop', 'free', 100)",
    versions: [TWO, null, account(2, "new@shop")],
    overwritten: ["2,2@shop,free,100"],
  },
  {
    kind: "check-fails",
    agent: "update account set balance = balance + 500 where id = 2",
    others: "update account set balance = balance - 550 where id = 2",
    versions: [TWO, account(2, "2@shop", "free", 600), account(2, "2@shop", "free", 50)],
    overwritten: ["2,2@shop,free,100"],
  },
  {
    kind: "unique-taken",
    agent: "delete from account where id = 2",
    others: "insert into account values (5, '2@shop', 'free', 0)",
    versions: [TWO, null, null],
  },
  {
    kind: "parent-gone",
    agent: "delete from note",
    others: "delete from account where id = 1",
    versions: [{ id: "1", account_id: "1", body: "hello" }, null, null],
  },
  {
    kind: "child-gained",
    agent: ADD_NINE,
    others: "insert into note values (5, 9, 'a customer wrote this')",
    versions: [null, NINE, NINE],
  },
];

test.for(CONFLICTS)(
  "$kind: abort lists it, skip leaves it, and overwrite never breaks a constraint",
  async (conflict) => {
    const harmless = "update account set plan = 'agent' where id = 3";
    const scene = await afterWrites(ACCOUNTS, [conflict.agent, harmless], conflict.others);
    const [before, agent, current] = conflict.versions;
    const listed = [{ kind: conflict.kind, key: { id: (before ?? agent)?.id }, before, agent, current }];
    expect(await expectBlocked(scene)).toMatchObject(listed);

    const untouched = await scene.state();
    expect(await scene.undo({ onConflict: "skip" })).toMatchObject({ applied: true, conflicts: listed });
    expect(JSON.stringify(await scene.state())).toBe(JSON.stringify(untouched).replace("agent", "free"));
    await expectUndone(scene, { direction: "redo" });
    expect(await scene.state()).toEqual(untouched);

    const { conflicts } = await scene.undo({ onConflict: "overwrite" });
    expect(conflicts).toMatchObject(conflict.overwritten ? [] : listed);
    const restored = ["1,1@shop,free,100", ...(conflict.overwritten ?? []), "3,3@shop,free,100"].map(
      (row) => `(${row})`,
    );
    expect(await scene.state()).toEqual(conflict.overwritten ? { ...untouched, account: restored } : untouched);
  },
);

test.for(["cascade", "set null", "set default"])(
  "undo does not %s into a row that the run did not write",
  async (action) => {
    const scene = await afterWrites(
      `create table team (id int primary key, code text unique);
     create table member (team int references team on delete ${action}, code text references team (code) on update ${action});
     insert into team values (1, 'old')`,
      "insert into team values (2, 'two'); update team set code = 'new' where id = 1",
      "insert into member values (2, null), (null, 'new')",
    );
    expect(kinds(await expectBlocked(scene, { onConflict: "overwrite" }))).toEqual(["child-gained", "child-gained"]);
  },
);

test("in an exact undo the user's triggers do not fire again, and what they wrote is taken back", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS};
     create table audit (what text);
     create function audit() returns trigger language plpgsql as 'begin insert into audit values (tg_op); return null; end';
     create trigger audit after insert or update or delete on account for each row execute function audit()`,
    "delete from account where id = 1; update account set plan = 'a' where id = 2",
    "update account set balance = 1 where id = 2",
  );
  await expectUndone(scene, { exact: true });
  expect(await rows(scene, "audit")).toEqual(["UPDATE"]);
});

test("a plain owner's undo disables the triggers that would write again", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS}; ${triggersOn("note")};
     create function shout() returns trigger language plpgsql as 'begin new.plan := new.plan || ''!''; return new; end';
     create trigger shout before update on account for each row execute function shout()`,
    ["delete from note", "update account set balance = 1 where id = 2"],
    "",
    { maySilence: false },
  );
  await expectUndone(scene);
  expect(await scene.state()).toEqual(scene.start);
});

test("rows that a policy hides from their owner are not taken for deleted", async () => {
  const scene = await afterWrites(
    ACCOUNTS,
    ADD_NINE,
    "alter table account enable row level security, force row level security",
  );
  await expectUndone(scene);
  expect(await scene.state()).toEqual(scene.start);
});

test("conflicts beyond the first thousand are counted", async () => {
  const scene = await afterWrites(
    "create table t (id int primary key, v text); insert into t select generate_series(1, 1500)",
    "update t set v = 'agent'",
    "update t set v = 'person'",
  );
  expect(await scene.planUndo()).toMatchObject({ conflictCount: 1500, conflicts: { length: 1000 } });
});
