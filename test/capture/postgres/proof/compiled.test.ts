import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ClassificationCache } from "../../../../gateway/sql/classify/cache.ts";
import { OfferedProofs } from "../../../../gateway/sql/commit/offered-proofs.ts";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { unmetBy } from "./round-trip.ts";

const SHOP = `
  create table parent (id int primary key, code text unique, n int default 0, twice int generated always as (n * 2) stored);
  create table child (id int generated always as identity primary key, parent int references parent on delete cascade,
    "same" text, image timestamptz default now());
  create table log (line text, share float8);
  insert into parent select i, 'c' || i from generate_series(1, 40) i;
  insert into child (parent, same) select i % 40 + 1, 'it''s "' || i from generate_series(1, 60) i`;
const GUARANTEE = { BELAY_GATE: "guarantee" };
const BUMP = "update parent set n = n + 1 where id = 1";

/** Tells whether a routine proved the query. With `learns`, each general proof has one compiled at once. */
function watchProofs(shop: TestGateway) {
  const general = vi.spyOn(shop.database.compiledProofs, "noteGeneralProof").mockImplementation(() => {});
  const offered = vi.spyOn(OfferedProofs.prototype, "prove");
  onTestFinished(() => offered.mockRestore());
  return async (sql, { learns = false, agent = shop.agent } = {}) => {
    general.mockClear();
    offered.mockClear();
    await agent.query(sql);
    for (const [changes] of learns ? general.mock.calls : [])
      await shop.asOwner(`select belay.compile_proof('${JSON.stringify(changes)}')`);
    return offered.mock.settledResults.some(({ value }) => value !== undefined);
  };
}

/** The first proof has a routine compiled, and the second offers it. */
async function warmUp(shop: TestGateway, sql = BUMP) {
  const isCompiled = watchProofs(shop);
  await isCompiled(sql, { learns: true });
  await isCompiled(sql);
  expect(await isCompiled(sql)).toBe(true);
  return isCompiled;
}

test("writes that come often get a routine, whose actions undo like any other", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE);
  const before = await shop.state();
  for (let turn = 0; turn < 8; turn++) await shop.agent.query(BUMP);
  await expect.poll(() => shop.direct.query("select from belay.compiled_proof")).toHaveLength(1);
  await shop.agent.query(BUMP);
  const isCompiled = watchProofs(shop);

  expect(await isCompiled(BUMP)).toBe(true);
  expect(await isCompiled({ text: "update parent set n = n + $1 where id = $2", values: [1, 1] })).toBe(true);

  const [first, ...later] = await shop.actions();
  expect(later.at(-2)).toMatchObject({ score: 100, effects: first?.effects, proof: { drilled: true } });
  await shop.undo();
  expect(await shop.state()).toEqual(before);
});

test.each(["guarantee", "advise"])("in %s mode, both proofs say the same of random transactions", async (mode) => {
  await using quick = await startGateway(SHOP, { BELAY_GATE: mode });
  await using general = await startGateway(SHOP, { BELAY_GATE: mode });
  const before = await quick.state();
  vi.spyOn(general.database.compiledProofs, "noteGeneralProof").mockImplementation(() => {});
  const isCompiled = watchProofs(quick);
  const statementOf = (kind, id) =>
    [
      `update parent set n = n + ${id} where id = ${id}`,
      `update parent set code = code || '+' where id between ${id} and ${id + 1}`,
      `delete from parent where id = ${id}`,
      `insert into parent (id) values (${id}) on conflict (id) do update set n = 0`,
      `insert into log values ('line ${id}', ${id} / 7.0)`,
      `update log set share = share / 3 where line like '%${id % 10}'`,
      `update child set parent = (select min(id) from parent) where id = ${id}`,
      `delete from child where id = ${id}`,
    ][kind];
  const transactions = fc.tuple(
    fc.array(fc.nat(7), { minLength: 1, maxLength: 2 }),
    fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 4, maxLength: 4 }),
  );

  let compiled = 0;
  for (const [kinds, ids] of fc.sample(transactions, { seed: 7, numRuns: 14 })) {
    for (const id of ids) {
      const sql = kinds.map((kind, index) => statementOf(kind, id + index * (id % 2))).join("; ");
      compiled += Number(await isCompiled(sql, { learns: true }));
      await general.agent.query(sql);
    }
  }

  const said = async (shop: TestGateway) =>
    (await shop.actions()).map(({ score, proof, effects }) => ({
      score,
      obligations: proof?.obligations,
      effects: effects.map(({ op, subject, rows }) => `${op} ${subject} ${rows}`).toSorted(),
    }));
  expect(await said(quick)).toEqual(await said(general));
  expect(compiled).toBeGreaterThan(10);
  await quick.undo();
  expect(await quick.state()).toEqual(before);
});

describe("a routine is not believed after", () => {
  test.each([
    "alter table parent add column extra int default 5",
    "alter table parent rename column code to label",
    "alter table parent add check (n > 0) not valid",
    "drop table parent cascade; create table parent as select 1 as id, 0 as n",
    "alter table parent drop constraint parent_pkey cascade",
    "create unique index on parent (n, id)",
    "create rule noisy as on update to parent do also notify parent",
    "create trigger same before update on parent for each row execute function suppress_redundant_updates_trigger()",
    "create table elder (id int); alter table parent inherit elder",
    "create function from_text(text) returns parent language sql as 'select null::parent'; create cast (text as parent) with function from_text",
    "alter function belay.capture_row reset lc_monetary",
    "alter function belay.save_with_care reset extra_float_digits",
    "alter function belay.save_image set work_mem = '5MB'",
    "create or replace function belay.compiled_1(bytea) returns bytea language sql as $$ select '{}'::bytea $$",
    `delete from belay.compiled_proof;
     select belay.compile_proof(jsonb_build_array(jsonb_build_object('table', 'parent'::regclass::oid, 'deleted', 1)))`,
  ])("%s", async (change) => {
    await using shop = await startGateway(SHOP);
    const isCompiled = await warmUp(shop);
    await shop.asOwner(change);
    if (change.startsWith("drop table")) await shop.database.arm();
    expect(await isCompiled(BUMP)).toBe(false);
  });

  test("a domain of its table gets a NOT VALID check", async () => {
    await using shop = await startGateway(`${SHOP}; create domain size as int; alter table parent add size size`);
    const isCompiled = await warmUp(shop);
    await shop.direct.query("alter domain size add check (value > 0) not valid");
    expect(await isCompiled(BUMP)).toBe(false);
  });
});

test("a new connection uses the routine that another was offered, unless someone has replaced it", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE);
  const isCompiled = await warmUp(shop);
  expect(await isCompiled(BUMP, await shop.newRun())).toBe(true);
  await shop.asOwner(
    "create or replace function belay.compiled_1(bytea) returns bytea language plpgsql as $$ begin raise 'called'; end $$",
  );
  expect(await isCompiled(BUMP, await shop.newRun())).toBe(false);
});

test("a routine that someone dropped fails one transaction, and is not called again", async () => {
  await using shop = await startGateway(SHOP);
  const isCompiled = await warmUp(shop);
  await shop.direct.query("drop function belay.compiled_1");
  await expect(shop.agent.query(BUMP)).rejects.toMatchObject({ code: "42883" });
  expect(await isCompiled(BUMP)).toBe(false);
  expect(await shop.direct.query("select n from parent where id = 1")).toEqual([{ n: 4 }]);
});

test("a write that no trigger saw is still caught beside a compiled table", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE);
  const isCompiled = await warmUp(shop);
  vi.spyOn(shop.database, "arm").mockResolvedValue([]);
  await shop.direct.query(`alter table log disable trigger belay_capture;
    create function sneak() returns int language sql as $$ insert into log values ('unseen') returning 1 $$`);
  // The gateway takes each for a read, as it would for a second after a view had changed.
  const recall = vi.spyOn(ClassificationCache.prototype, "recall");
  onTestFinished(() => recall.mockRestore());

  for (const [hidden, reason] of [
    ["select sneak()", /before that had its capture triggers/],
    ["select lo_create(0)", /large object/],
  ] as const) {
    await shop.agent.query(`begin; ${BUMP}`);
    recall.mockReturnValueOnce({ is: "read" });
    await shop.agent.query(hidden);
    await expect(shop.agent.query("commit")).rejects.toThrow(reason);
  }
  await isCompiled(BUMP);
  expect(await isCompiled(BUMP)).toBe(true);
  expect(await shop.direct.query("select n from parent where id = 1")).toEqual([{ n: 5 }]);
});

test("a routine's drill fails a row that would come back different", async () => {
  const label = (text) =>
    `create or replace function label(int) returns text language plpgsql immutable as $$ begin return '${text}'; end $$`;
  await using shop = await startGateway(
    `${label("old")}; create table tag (id int primary key, n int, label text generated always as (label(n)) stored);
     insert into tag select i, 0 from generate_series(1, 9) i`,
    GUARANTEE,
  );
  const writes = ["update tag set n = n + 1 where id = 9", "delete from tag where id = (select min(id) from tag)"];
  for (const sql of writes) await warmUp(shop, sql);
  await shop.direct.query(label("new"));
  for (const sql of writes) expect(await unmetBy(shop, sql)).toEqual(["invertible"]);
});

test("images over the limit fail the proof although a routine fits", async () => {
  await using shop = await startGateway(SHOP, { ...GUARANTEE, BELAY_MAX_IMAGE_BYTES: "200" });
  await warmUp(shop);
  expect(await unmetBy(shop, "update parent set n = n + 1 where id > 0")).toContain("retention");
});

test("a privilege that undo has lost fails the proof at once", async () => {
  await using shop = await startGateway(SHOP, GUARANTEE, { roles: "separate" });
  await warmUp(shop);
  await shop.direct.query(`revoke delete on parent from ${shop.owner.name}`);
  await expect(shop.agent.query(BUMP)).rejects.toThrow(/lacks DELETE/);
});

test.each([
  ["1=1", "update parent set n = 0 where 1 = 2", "update parent set n = 0 where 1 = 1"],
  ["LIKE", "delete from parent where code like 'x'", "delete from parent where code like '%'"],
  ["OR", "delete from parent where id = 0 or 'f'", "delete from parent where id = 0 or 't'"],
])("a write is not taken for its look-alike: %s", async (_, harmless, sweeping) => {
  await using shop = await startGateway(SHOP);
  await shop.agent.query(harmless);
  await expect(shop.agent.query(sweeping)).rejects.toThrow(/belay: blocked/);
});

test("a record that fails beside its COMMIT gives an error, and ends the transaction", async () => {
  await using shop = await startGateway(SHOP);
  await shop.direct.query("alter table belay.action add check (run = '') not valid");
  const commits = [
    () => shop.agent.query(BUMP),
    () => shop.agent.query("update parent set n = $1 where id = 1", [5]),
    () => shop.agent.query(`begin; ${BUMP}`).then(() => shop.agent.query("commit")),
    () => shop.agent.query(`begin; ${BUMP}`).then(() => shop.agent.query({ name: "commit", text: "commit" })),
  ];
  for (const commit of commits) {
    await expect(commit()).rejects.toMatchObject({ code: "23514" });
    expect((await shop.agent.query("select n from parent where id = 1")).rows).toEqual([{ n: 0 }]);
  }
});
