import { expect, test } from "vitest";
import { application } from "../undo/scene.ts";
import { JOBS } from "./migration-cases.ts";
import { sharedGateway } from "./shared-gateway.ts";

const startWith = sharedGateway();
const ADD = "alter type stage add value 'held' before 'done'";
const LARGE = `${JOBS} alter table job alter note set storage external; update job set note = repeat('x', 9000000);`;

const labelsOf = async ({ direct }) => (await direct.query("select enum_range(null::stage)::text[] as all"))[0].all;

test("a label is added beside the application, and the undo's rebuild costs it one failed statement", async () => {
  const jobs = await startWith(`${JOBS}
    create function first() returns text language plpgsql as $$ declare s stage; begin select min(stage) into s from job; return s; end $$`);
  const app = await application(jobs);
  const prepared = { name: "stages", text: "select stage from job" };
  await app.query(prepared);
  await app.query("begin; select first(); update job set note = 'busy'");
  await jobs.agent.query(ADD);
  await app.query("commit");
  expect(await jobs.actions()).toMatchObject([{ band: "automatic" }]);

  const note = expect.stringMatching(/public\.stage is rebuilt without 'held', which locks public\.job\. .*0A000/);
  expect((await jobs.planUndo()).notes).toEqual([note]);
  expect((await jobs.undo()).notes).toEqual([note]);
  expect(await labelsOf(jobs)).toEqual(["queued", "done"]);
  await expect(app.query(prepared)).rejects.toMatchObject({ code: "0A000" });
  expect((await app.query("select first()")).rows).toEqual([{ first: "queued" }]);
});

test.for([
  ["a large table", LARGE, /take 1\d MB/],
  ["a partition key", `${JOBS} create table queue (stage stage) partition by list (stage);`, /table public\.queue/],
])("with %s, the label is renamed out of the way, and can be redone or added again", async ([, setup, why]) => {
  const jobs = await startWith(String(setup));
  const file = () => jobs.direct.query("select pg_relation_filenode('job')");
  const before = await file();
  await jobs.agent.query(ADD);
  await jobs.agent.query("insert into job (stage) values ('held')");

  expect((await jobs.planUndo()).notes).toContainEqual(expect.stringMatching(why));
  expect((await jobs.undo()).notes).toEqual([expect.stringMatching(/is not rebuilt.*keeps 'held' under another name/)]);
  expect(await labelsOf(jobs)).toEqual(["queued", expect.stringMatching(/^held \(undone \d+\)$/), "done"]);
  expect(await jobs.undo({ direction: "redo" })).toMatchObject({ applied: true, conflicts: [] });
  expect(await jobs.direct.query("select id from job where stage = 'held'")).toEqual([{ id: 3 }]);
  await jobs.undo();
  await (await jobs.newRun()).agent.query(ADD);
  expect(await file()).toEqual(before);
});

test("someone else's use of the label is a conflict, wherever it is", async () => {
  const jobs = await startWith(`${JOBS}
    create type step as (stages stage[]); create table trail (step step);
    create table hidden (stage stage); alter table hidden enable row level security, force row level security;
    create table queue (stage stage) partition by list (stage)`);
  await jobs.agent.query(ADD);
  for (const [use, end, named] of [
    ["update job set stage = 'held'", "update job set stage = 'done'", "public.job.stage"],
    ["insert into trail values (row('{done,held}'))", "delete from trail", "public.trail.step"],
    ["alter table job alter past set default '{held}'", "alter table job alter past drop default", "the default of"],
    ["create view held as table job except select * from job where stage = 'held'", "drop view held", "view"],
    ["create table held partition of queue for values in ('held')", "drop table held", "table public.held"],
  ]) {
    await jobs.asOwner(use);
    const conflicts = [{ kind: "in-use", reason: expect.stringContaining(named) }];
    expect((await jobs.planUndo()).conflicts).toMatchObject(conflicts);
    expect(await jobs.undo()).toMatchObject({ applied: false, conflicts });
    await jobs.asOwner(end);
  }

  // A dry run cannot see past forced row security.
  await jobs.direct.query("insert into hidden values ('held')");
  expect((await jobs.undo()).conflicts).toMatchObject([{ reason: expect.stringContaining("public.hidden.stage") }]);
  await jobs.undo({ onConflict: "overwrite" });
  expect((await jobs.direct.query("table hidden"))[0].stage).toMatch(/^held \(undone/);
});

test("a rebuild keeps what others have built on the type, and earlier runs can still be undone", async () => {
  const jobs = await startWith(JOBS);
  await jobs.agent.query("delete from job where id = 2");
  await jobs.asOwner("alter type stage rename value 'done' to 'finished'");
  const later = await jobs.newRun();
  await later.agent.query(ADD.replace("done", "finished"));
  await jobs.asOwner("create view theirs as select id, stage from job where stage = 'finished'");

  await later.undo();
  expect(await labelsOf(jobs)).toEqual(["queued", "finished"]);
  expect((await jobs.undo()).conflicts).toEqual([]);
  expect(await jobs.direct.query("table theirs")).toEqual([{ id: 2, stage: "finished" }]);
});
