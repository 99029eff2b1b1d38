import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { scriptUndo } from "../../../../recovery/undo-script.ts";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { psql } from "../../../support/programs.ts";
import { impactOf } from "../impact/scene.ts";
import { expectBlocked, expectUndone, kinds } from "./scene.ts";

/** Stored uncompressed, so that a value takes as many bytes as it has. */
const table = (name: string, key = "primary key") => `
  create table ${name} (id int ${key}, n int, body text not null, extra bytea, updated_at timestamptz);
  alter table ${name} alter body set storage external, alter extra set storage external;`;
const TRIGGERS = `
  create table audit (id int, n int);
  create function touch() returns trigger language plpgsql as 'begin new.updated_at = clock_timestamp(); return new; end';
  create function log() returns trigger language plpgsql as 'begin insert into audit values (new.id, new.n); return null; end';`;
const triggersOn = (name: string) => `
  create trigger touch before update on ${name} for each row execute function touch();
  create trigger log after update on ${name} for each row execute function log();`;
const text = (tag: number, repeats = 1500) => `('${tag}:' || repeat('é"x,\\)', ${repeats}))`;
const rowsIn = (name: string, repeats?: number) =>
  `insert into ${name} values ${[1, 2].map((id) => `(${id}, 0, ${text(id, repeats)}, convert_to(${text(0, repeats)}, 'UTF8'))`).join()}`;

let shop: TestGateway;
beforeAll(async () => {
  shop = await startGateway(TRIGGERS, { BELAY_GATE: "guarantee", BELAY_GUARD_DEFAULTS: "off" });
});
afterAll(() => shop[Symbol.asyncDispose]());

/** A table with two large rows, and a run that has yet to write. */
async function withTable(name: string, more = "", key?: string) {
  await shop.asOwner(`${table(name, key)} ${rowsIn(name)}; ${more}`);
  await shop.database.arm();
  const rows = () => shop.direct.query(`select id, n, md5(body) as body, md5(extra) as extra from ${name} order by id`);
  return { ...shop, ...(await shop.newRun()), rows, start: await rows() };
}

/** A value that is stored anew gets another id. */
async function storedValues(name: string) {
  const [{ toast }] = await shop.direct.query(
    `select reltoastrelid::regclass as toast from pg_class where relname = '${name}'`,
  );
  const ids = await shop.direct.query(`select distinct chunk_id from ${toast} order by 1`);
  return { ids, size: await shop.direct.query(`select pg_relation_size('${toast}')`) };
}

test.for([
  ["plain", ""],
  ["audited", triggersOn("audited")],
])("no image, drill, undo or redo of table %s copies a large value that did not change", async ([name, more]) => {
  const scene = await withTable(name, more);
  const stored = await storedValues(name);
  await scene.agent.query(`update ${name} set n = n + 1`);
  await scene.agent.query(`update ${name} set n = n + 1 where id = 1;`.repeat(3));
  const actions = await scene.actions();
  expect(actions).toMatchObject([{ score: 100 }, { score: 100 }]);
  const shown = (await scene.database.rowsOf(actions[0].id, 10)).find((row) => row.table === `public.${name}`);
  expect(shown).toMatchObject({ from: { n: "0", body: "(a large value that the update left alone)" }, to: { n: "1" } });

  const written = await scene.rows();
  await expectUndone(scene);
  expect(await scene.rows()).toEqual(scene.start);
  await expectUndone(scene, { direction: "redo" });
  expect(await scene.rows()).toEqual(written);
  expect(await storedValues(name)).toEqual(stored);
  expect(
    await shop.direct.query(
      `select from belay.image where table_oid = '${name}'::regclass and length(old_row || new_row) > 200`,
    ),
  ).toEqual([]);
});

test("overwrite does not bring back a deleted row without its large value", async () => {
  const scene = await withTable("deleted", "alter table deleted alter body drop not null");
  await scene.agent.query("update deleted set n = 1");
  await shop.asOwner("delete from deleted where id = 2");
  expect(await expectBlocked(scene)).toMatchObject([
    { kind: "row-gone", before: { body: expect.stringMatching(/large/) } },
  ]);
  expect(kinds(await expectBlocked(scene, { onConflict: "overwrite" }))).toEqual(["images-gone"]);
  await scene.undo({ onConflict: "skip" });
  expect(await scene.rows()).toEqual(scene.start.slice(0, 1));
});

test("a value that someone has replaced since is kept, is an edit, and is not taken for null", async () => {
  const scene = await withTable("replaced");
  await scene.agent.query("update replaced set n = 1");
  await shop.asOwner("update replaced set extra = case when id = 1 then 'theirs'::bytea end");
  const theirs = await scene.rows();
  const { edited } = await impactOf(scene);
  expect(edited).toMatchObject([{ rows: 2 }]);
  expect(edited[0].sample[1]).toMatchObject({ from: { extra: expect.stringMatching(/large/) }, to: { extra: null } });

  const selection = (where: string) => ({ selection: { tables: ["replaced"], where } });
  expect(kinds(await expectBlocked(scene, selection("extra is null")))).toEqual(["images-gone", "images-gone"]);
  await expectUndone(scene, selection("body like '1:%'"));
  expect(await scene.rows()).toEqual([{ ...theirs[0], n: 0 }, theirs[1]]);
  await expectUndone(scene);
  expect(await scene.rows()).toEqual(theirs.map((row) => ({ ...row, n: 0 })));
});

test.for([
  ["keyless", "", ""],
  [
    "guarded",
    "alter table guarded enable row level security, force row level security; create policy open on guarded using (true)",
  ],
  ["checked", "create domain required as text not null; alter table checked alter body type required"],
])("table %s is drilled and undone", async ([name, more, key]) => {
  const scene = await withTable(name, more, key);
  await scene.agent.query(`update ${name} set n = 1; update ${name} set n = 2, id = id + 10 where id = 1`);
  await expectUndone(scene);
  expect(await scene.rows()).toEqual(scene.start);
  expect(await scene.planUndo({ direction: "redo" })).toMatchObject({ conflicts: [] });
});

test.for([
  ["migrated", "alter table migrated drop updated_at, add added int default 1, alter body type varchar"],
  [
    "renamed",
    "alter table renamed rename body to text; alter table renamed add body text generated always as (text) stored",
  ],
  [
    "retyped",
    "alter table retyped alter extra type text; alter table retyped alter extra type bytea using extra::bytea",
  ],
  ["unkeyed", "alter table unkeyed drop constraint unkeyed_pkey"],
])("table %s is undone after someone's migration", async ([name, migration]) => {
  const scene = await withTable(name);
  await scene.agent.query(`update ${name} set n = 1; update ${name} set body = 'short' where id = 1`);
  await shop.asOwner(migration);
  await expectUndone(scene);
  expect(await scene.rows()).toEqual(scene.start);
});

test.for([
  ["narrowed", "alter table narrowed drop body"],
  ["dropped", "drop table dropped"],
  ["emptied", "truncate emptied"],
])("table %s is undone after the run has destroyed the values", async ([name, statement]) => {
  const scene = await withTable(name);
  await scene.agent.query(`update ${name} set n = 1`);
  await scene.agent.query(`update ${name} set n = 2; ${statement}`);
  expect(await scene.planUndo()).toMatchObject({ conflicts: [] });
  await expectUndone(scene);
  expect(await scene.rows()).toEqual(scene.start);
});

test("a value that is written again unchanged is left out, and one that a trigger changes is saved", async () => {
  const scene = await withTable(
    "derived",
    `create function derive() returns trigger language plpgsql as
       'begin new.extra = new.extra || new.n::text::bytea; return new; end';
     create trigger derive before update on derived for each row execute function derive()`,
  );
  await scene.agent.query("update derived set n = 1, body = body || ''");
  const [action] = await scene.actions();
  const [{ from, to }] = await scene.database.rowsOf(action.id, 1);
  expect(from.body).toMatch(/left alone/);
  expect(to.extra).toBe(`${from.extra}31`);
  const written = await scene.rows();
  for (const exact of [false, true]) {
    await expectUndone(scene, { exact });
    expect(await scene.rows()).toEqual(scene.start);
    await expectUndone(scene, { direction: "redo", exact });
    expect(await scene.rows()).toEqual(written);
  }
});

test("a script undoes one row, and an undo the rest", async () => {
  const scene = await withTable("scripted");
  await scene.agent.query("update scripted set n = 1; update scripted set extra = null");
  let script = "";
  const selection = { tables: ["scripted"], where: "body like '1:%'" };
  const request = { id: scene.run, direction: "undo", onConflict: "abort", selection } as const;
  await scriptUndo(shop.ledger, shop.resources, request, async (part) => void (script += part));
  expect(await psql(shop.owner.url, script)).toMatchObject({ status: 0, stderr: "" });
  expect(await scene.rows()).toMatchObject([scene.start[0], { n: 1 }]);
  await expectUndone(scene);
  expect(await scene.rows()).toEqual(scene.start);
});

/** `value` is one that no other write has. */
const WRITES = [
  (row) => `update T set n = n + 1 where id = ${row}`,
  () => "update T set n = n + 2",
  (row, fresh) => `update T set n = ${fresh} where id = ${row}`,
  (row, _, value) => `update T set body = ${value} where id = ${row}`,
  (row, _, value) => `update T set extra = convert_to(${value}, 'UTF8') where id = ${row}`,
  (row) => `update T set extra = null where id = ${row}`,
  (row) => `delete from T where id = ${row}`,
  (row, _, value) => `insert into T values (${row}, 0, ${value}) on conflict do nothing`,
  (row) => `update T set id = 3 where id = ${row} and not exists (select from T where id = 3)`,
];
const writes = (maxLength: number) =>
  fc.array(fc.tuple(fc.oneof(fc.nat(2), fc.nat(WRITES.length - 1)), fc.integer({ min: 1, max: 2 })), {
    minLength: 1,
    maxLength,
  });
const turns = fc.array(fc.record({ agent: writes(4), other: writes(2) }), { minLength: 1, maxLength: 3 });

test.for([
  ["plain", 7],
  ["with triggers", 8],
] as const)("large values are undone as small ones are, whatever others wrote in between: %s", async ([form, seed]) => {
  const [large, small] = [`large_${seed}`, `small_${seed}`];
  for (const name of [large, small]) await shop.asOwner(table(name) + (form === "plain" ? "" : triggersOn(name)));
  await shop.database.arm();

  async function play(name: string, repeats: number, history, onConflict) {
    const tail = `repeat('é"x,\\)', ${repeats})`;
    const rows = () =>
      shop.direct
        .query(`select id, n, replace(body, ${tail}, '…') as body, replace(convert_from(extra, 'UTF8'), ${tail}, '…') as extra
        from ${name} order by id`);
    await shop.asOwner(`delete from ${name}; ${rowsIn(name, repeats)}`);
    const run = await shop.newRun();
    let fresh = 10;
    const sqlOf = (some) =>
      some
        .map(([kind, row]) => WRITES[kind](row, ++fresh, text(fresh, repeats)).replaceAll("T ", `${name} `))
        .join(";");
    for (const { agent, other } of history) {
      await run.agent.query(sqlOf(agent));
      await shop.asOwner(sqlOf(other));
    }
    const damaged = await rows();
    const { blocked, conflicts } = await run.undo({ onConflict });
    await run.agent.end();
    return { damaged, outcome: { blocked, conflicts: kinds(conflicts), rows: await rows() } };
  }

  let undone = 0;
  const property = fc.asyncProperty(
    turns,
    fc.constantFrom("abort", "skip", "overwrite"),
    async (history, onConflict) => {
      const { damaged, outcome } = await play(large, 1500, history, onConflict);
      const lacksValue = onConflict === "overwrite" && outcome.conflicts.includes("images-gone");
      expect(outcome).toEqual(
        lacksValue ? { ...outcome, rows: damaged } : (await play(small, 1, history, onConflict)).outcome,
      );
      if (!outcome.blocked) undone++;
    },
  );
  await fc.assert(property, { seed, numRuns: 6 });
  expect(undone).toBeGreaterThanOrEqual(2);
});
