import { expect, onTestFinished, test } from "vitest";
import { scriptUndo } from "../../../../recovery/undo-script.ts";
import { commandLine } from "../../../cli/belay.ts";
import { startScene } from "../../../conformance/scene.ts";
import { SUBJECTS } from "../../../conformance/subjects.ts";
import { psql, runProgram } from "../../../support/programs.ts";
import { application } from "./scene.ts";
import { openShop, SHOP } from "./shop.ts";

const MISTAKE = "update product set price = price / 100 where id <= 3";

async function print({ ledger, resources, run }, choices = {}) {
  let script = "";
  const options = { id: run, direction: "undo", onConflict: "abort", ...choices } as const;
  await scriptUndo(ledger, resources, options, async (text) => void (script += text));
  return script;
}

test("a DBA runs the script for what a conflict leaves, and it is an undo like any other", async () => {
  const shop = await openShop();
  await shop.agent.query(MISTAKE);
  await shop.agent.query("delete from product where id = 6");
  await shop.direct.query("update product set price = 777 where id = 3; update product set stock = 9 where id = 1");
  const before = await shop.state();
  expect(await print(shop)).toBe("");

  const script = await print(shop, { onConflict: "skip" });
  expect(await shop.state()).toEqual(before);
  expect(script).toMatch(
    /'update', 'public.product', array\[\['id', '1'\]\], array\[\['price', '1.010*', .* '101'\]\]/,
  );
  expect(await psql(shop.owner.url, script)).toMatchObject({ status: 0, stderr: "" });
  expect(await shop.rows("select price, stock from product where id in (1, 3, 6) order by id")).toEqual([
    "101,9",
    "777,10",
    "106,10",
  ]);
  expect(await shop.rows("select product from price_change where was < 2 order by 1")).toEqual(["1", "2", "3"]);
  expect(await shop.statuses()).toEqual(["partly-undone", "undone"]);
  expect((await psql(shop.owner.url, script)).stderr).toContain("have been undone, redone or erased since");
  expect((await shop.planUndo()).conflicts).toMatchObject([{ key: { id: "3" } }]);

  expect(await psql(shop.owner.url, await print(shop, { direction: "redo" }))).toMatchObject({ status: 0 });
  expect(await shop.rows("select id from product where price < 2 or id = 6 order by 1")).toEqual(["1", "2"]);
  expect(await shop.statuses()).toEqual(["committed", "committed"]);
});

test("it changes nothing unless it is whole, and finds things as they were", async () => {
  const shop = await openShop(`${SHOP}; create table review (product int references product on delete cascade)`);
  await shop.agent.query(`${MISTAKE}; insert into product values (7)`);
  const script = await print(shop);
  async function refusal(text = script, url = shop.owner.url) {
    const before = await shop.state();
    const flags = ["-X", "-v", "ON_ERROR_ROLLBACK=on", "--single-transaction", "-f", "-", url];
    const { stderr } = await runProgram("psql", flags, text);
    expect(await shop.state()).toEqual(before);
    return stderr;
  }

  await refusal(script.slice(0, script.indexOf("select belay.finish_script")));
  expect(await refusal(script.replace(/^ {2}\('update'.*\n/m, ""))).toContain("left out of it");
  expect(await refusal(script, (await openShop()).owner.url)).toContain("printed for another database");

  const app = await application(shop);
  await app.query("begin; select from product where id = 2 for update");
  expect(await refusal()).toContain("lock timeout");
  await app.query("rollback; insert into review values (7)");
  expect(await refusal()).toContain("public.product (id = '7') can no longer be put back: a row of public.review");
  await app.query("update product set stock = 1 where id = 2");
  expect(await refusal()).toContain("the row public.product (id = '2') is no longer as this script found it");
  await app.query("alter table product disable trigger announce");
  expect(await refusal()).toContain("triggers of public.product");
});

test("text stays text, on the terminal and in psql, whatever its settings", async () => {
  const odd = `"it's\n\\echo :DBNAME $$ ""é"`;
  const shop = await openShop(`
    create table ${odd} (${odd} text primary key, body text, size int generated always as (length(body)) stored);
    create table bag (body text, tags text[])`);
  const texts = [
    "'; --",
    "\\",
    "$$ */",
    "\n\\echo hi\n:USER :'USER'",
    "\u001B[2J\u009B\u202E\r",
    "表😀",
    '","',
    "",
    null,
  ];
  await shop.direct.query(`insert into ${odd} select coalesce(t, 'none'), t from unnest($1::text[]) t`, [texts]);
  await shop.direct.query("insert into bag select t, array[t] from unnest($1::text[]) t, generate_series(1, 2)", [
    texts,
  ]);
  const before = await shop.state();
  await shop.agent.query(`update ${odd} set body = body || '\\''!'; delete from ${odd} where body is null`);
  await shop.agent.query("update bag set body = body || body");

  const belay = commandLine({ BELAY_HOME: shop.settings.home, BELAY_BACKEND_URL: shop.owner.url });
  const { stdout, status } = await belay.run("undo", shop.run, "--print-sql");
  expect(status).toBe(0);
  expect(stdout).toMatch(/^-- Undoes 2 actions/);
  expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Control}\p{Bidi_Control}]/u);
  const settings = "set standard_conforming_strings = off; set client_encoding = 'SJIS';\n\\set AUTOCOMMIT off\n";
  expect(await psql(shop.owner.url, settings + stdout)).toMatchObject({ status: 0, stderr: "" });
  expect(await shop.state()).toEqual(before);
});

test("behind forced row security it takes the rows to be as the run left them, and checks that as it runs", async () => {
  const shop = await openShop(`${SHOP};
    alter table product enable row level security, force row level security; create policy few on product using (id < 4)`);
  await shop.agent.query(MISTAKE);
  await shop.direct.query("update product set name = 'theirs' where id = 3");
  expect((await psql(shop.owner.url, await print(shop))).stderr).toContain("public.product (id = '3')");

  const selection = { tables: ["product"], where: "id < 3" };
  expect(await psql(shop.owner.url, await print(shop, { selection }))).toMatchObject({ status: 0, stderr: "" });
  expect(await shop.rows("select id from product where price < 2")).toEqual(["3"]);
  expect(await shop.rows("select relforcerowsecurity from pg_class where relname = 'product'")).toEqual(["true"]);
});

test("a change of schema is refused with the way round, and the agent's triggers keep the agent's rights", async () => {
  const shop = await openShop(SHOP, { roles: "separate" });
  await shop.direct.query(
    `grant create on schema public to ${shop.backend.name}; grant ${shop.backend.name} to ${shop.owner.name}`,
  );
  await shop.agent.query("create table fresh (id int)");
  await shop.agent.query(MISTAKE);
  await expect(print(shop)).rejects.toThrow(/1 change of schema.*--table/);

  await shop.direct.query("alter table price_change add who name default current_user");
  const script = await print(shop, { selection: { tables: ["product"] } });
  expect(await psql(shop.direct.url, script)).toMatchObject({ status: 0, stderr: "" });
  expect(await shop.rows("select distinct who from price_change where was < 2")).toEqual([shop.backend.name]);
});

test("the header and stderr say that a bucket's part is not in the script", async () => {
  const scene = await startScene();
  onTestFinished(() => scene.cleanup[Symbol.asyncDispose]());
  const run = await scene.newRun();
  for (const subject of SUBJECTS.filter(({ id }) => id === "postgres" || id === "s3")) {
    await subject.write(scene, "memo", "ours");
    await subject.change(scene, run, "memo");
  }
  const { stdout, stderr } = await commandLine(scene.variables).run("undo", run.id, "--print-sql");
  for (const text of [stdout, stderr]) expect(text).toContain("outside the database (s3) is not in the script");
});
