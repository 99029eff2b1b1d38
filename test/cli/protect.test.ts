import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { createHostedDatabase } from "../support/database.ts";
import { scratchFile } from "../support/folder.ts";
import { commandLine, query } from "./belay.ts";

const SETUP = "create table t (id int primary key); insert into t select generate_series(1, 5)";
const SHOP =
  "select (select count(*) from customers) c, (select count(*) from orders) o, (select sum(quantity) from order_items) i";

test("the sample tour works as printed, and undo works with the gateway down", async () => {
  const belay = commandLine();
  const gateway = await belay.protect("--local");
  expect(gateway.banner).toMatch(/private sample Postgres[^]*guarantee[^]*stricter verdict wins/);
  const [, url] = /DATABASE_URL='(.*)'/.exec(gateway.banner) ?? [];
  const [refused, cascading] = [...gateway.banner.matchAll(/-c "(.*)"/g)].map(([, sql]) => sql);
  const [, run] = / undo (run_\w+)/.exec(gateway.banner) ?? [];

  const before = await query(url, SHOP);
  await expect(query(url, refused)).rejects.toThrow("belay: blocked");
  await query(url, cascading);
  expect((await gateway.stop("SIGINT")).status).toBe(0);

  const pidFile = join(belay.home, "sample/data/postmaster.pid");
  expect(existsSync(pidFile)).toBe(false);
  expect((await belay.json("undo", run, "--yes")).tables).toHaveLength(3);
  expect(existsSync(pidFile)).toBe(false);

  const restarted = JSON.parse((await belay.protect("--local", "--json")).banner);
  expect(await query(restarted.run.env.DATABASE_URL, SHOP)).toEqual(before);
});

test("a wrapped command runs without the real credentials, and its refusals set the exit status", async () => {
  await using database = await createHostedDatabase(SETUP);
  const belay = commandLine({ LIVE: database.owner.url });
  const wrap = (...command) => belay.run("protect", "--backend-ref", "LIVE", "--", ...command);
  const psql = join(inject("postgresPrograms"), "psql");

  const environment = await wrap("env");
  expect(environment.stdout).toContain("BELAY_RUN=run_");
  expect(environment.stdout + environment.stderr).not.toContain(new URL(database.owner.url).password);

  const mixed = await wrap(psql, "-X", "-c", "delete from t where id < 3", "-c", "truncate t");
  expect(mixed.status).toBe(3);
  expect(mixed.stderr).toMatch(/1 action committed, 1 refused[^]*delete table public\.t: 2 rows/);

  expect((await wrap(process.execPath, "-e", "process.exit(7)")).status).toBe(7);
  expect(await wrap("no-such-program")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Cannot run no-such-program"),
  });
});

test("a start that fails says why in one line, without the password", async () => {
  await using database = await createHostedDatabase();
  const squatter = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(squatter, "listening");
  onTestFinished(() => void squatter.close());
  const taken = String((squatter.address() as AddressInfo).port);
  const { password, port } = new URL(database.owner.url);
  const policy = scratchFile("policy.json", '{"rules": [{"id": "x", "match": {"tabel": "t"}, "verdict": "block"}]}');

  for (const [env, words, status, cause] of [
    [{ BELAY_BACKEND_URL: "" }, [], 2, "No backend is set"],
    [{}, ["--backend-ref", database.owner.url], 2, "the name of a variable"],
    [{}, ["--backend-ref", "ABSENT"], 2, "ABSENT, which is not set"],
    [{}, ["--guarantees"], 2, "unknown option"],
    [{ BELAY_POLICY_FILE: policy }, [], 2, "tabel"],
    [{ BELAY_SQL_PORT: taken }, [], 1, "BELAY_SQL_PORT"],
    [{ BELAY_HTTP_PORT: taken }, [], 1, "BELAY_HTTP_PORT"],
    [
      { BELAY_BACKEND_URL: database.owner.url.replace(password, `${password}2`) },
      [],
      1,
      "password authentication failed",
    ],
    [{ BELAY_BACKEND_URL: database.owner.url.replace(`:${port}/`, `:${taken}/`) }, [], 1, `127.0.0.1:${taken}`],
  ] as const) {
    const done = await commandLine({ BELAY_BACKEND_URL: database.owner.url, ...env }).run("protect", ...words);
    expect(done).toMatchObject({ status, stdout: "" });
    expect(done.stderr.split("\n")[0]).toContain(cause);
    expect(done.stderr).not.toContain(password);
  }
});

test("a second gateway in the same home is turned away, and the first goes on", async () => {
  await using database = await createHostedDatabase();
  const belay = commandLine({ BELAY_BACKEND_URL: database.owner.url });
  await belay.protect();

  expect(await belay.run("protect")).toMatchObject({ status: 1, stderr: expect.stringContaining("already running") });
  const { env } = await belay.json("run", "start");
  expect(await query(env.DATABASE_URL, "select 1 as one")).toEqual([{ one: 1 }]);
});

test("a misspelt setting stops the start, and a rule's misspelt table is warned of there and in doctor", async () => {
  await using database = await createHostedDatabase(SETUP);
  const policy = scratchFile(
    "policy.json",
    JSON.stringify({ rules: [{ id: "keep", match: { table: "tt" }, verdict: "block" }] }),
  );
  const belay = commandLine({ BELAY_BACKEND_URL: `${database.owner.url}?schema=public`, BELAY_POLICY: policy });
  expect(await belay.run("protect")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("The nearest is BELAY_POLICY_FILE."),
  });

  Object.assign(belay.env, { BELAY_POLICY: "", BELAY_POLICY_FILE: policy });
  const warning = "names the table tt, which matches none. The nearest is t.";
  expect((await belay.run("protect", "--", "true")).stderr).toContain(warning);
  expect(await belay.json("doctor")).toContainEqual({
    check: "policy",
    ok: false,
    message: expect.stringContaining(warning),
  });
});
