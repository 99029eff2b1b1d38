import { existsSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Variables } from "../../base/variables.ts";
import { writeSettingsFile } from "../../cli/init/settings-file.ts";
import { createHostedDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/folder.ts";
import { startPgBouncer } from "../support/pgbouncer.ts";
import { commandLine, onTerminal, query } from "./belay.ts";

const SHOP = `create schema "Sales"; create table "Sales".orders (id serial primary key); create table product (id int)`;

test("init leads from an owner's URL to a working file, and its SQL to a lesser role", async () => {
  await using database = await createHostedDatabase(SHOP);
  const folder = scratchFolder();
  const belay = commandLine({}, folder);
  const schemas = () => database.query("select nspname from pg_namespace where nspname !~ '^(pg_|belay$)' order by 1");
  const before = await schemas();

  const { trial, roleSql } = await belay.json("init", database.owner.url, "--hook", "claude");
  expect(trial).toMatchObject({ written: "changed by an agent", restored: "as it was" });
  expect(await schemas()).toEqual(before);
  const file = join(folder, "belay.env");
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(folder, ".claude/settings.json"), "utf8")).toContain(`--config ${file}`);
  const { actions } = await belay.json("show", trial.run, "--config", file);
  expect(actions).toMatchObject([{ status: "undone" }]);

  const again = await belay.run("init", database.owner.url);
  expect([again.status, again.stderr, existsSync(file)]).toEqual([2, expect.stringContaining("exists already"), true]);

  await database.query(roleSql.join("\n"));
  const agent = Object.assign(new URL(database.owner.url), {
    username: `${database.name}_agent`,
    password: "CHOOSE ONE",
  });
  await query(agent.href, `insert into "Sales".orders default values`);
  await expect(query(agent.href, "drop table product")).rejects.toThrow("must be owner");
  renameSync(file, `${file}.first`);
  Object.assign(belay.env, { BELAY_ADMIN_URL: database.owner.url, AGENT_URL: agent.href });
  const { status, stdout, stderr } = await belay.run("init", "--backend-ref", "AGENT_URL");
  expect([status, stderr]).toEqual([0, ""]);
  expect(stdout).toContain('its undo left "as it was"');
  expect(stdout).not.toContain("create role");
  expect(readFileSync(file, "utf8")).not.toContain("CHOOSE");
});

test("init works through a session pool, a second database gets a home of its own, and the hook of a wrapped agent needs no URL", async () => {
  await using first = await createHostedDatabase(SHOP);
  await using second = await createHostedDatabase(SHOP);
  const folder = scratchFolder();
  const belay = commandLine({ SECOND_URL: second.owner.url }, folder);
  await using pooler = await startPgBouncer(first.owner.url, { mode: "session" });
  const one = await belay.json("init", pooler.url, "--file", "first.env");
  const two = await belay.json("init", "--backend-ref", "SECOND_URL", "--hook", "claude");
  expect(await belay.json("runs")).toMatchObject([{ id: one.trial.run }]);
  expect(await belay.json("runs", "--config", "belay.env")).toMatchObject([{ id: two.trial.run }]);

  const { hooks } = JSON.parse(readFileSync(join(folder, ".claude/settings.json"), "utf8"));
  const call = { tool_name: "Bash", tool_use_id: "1", tool_input: { command: "ls" } };
  const event = JSON.stringify({ hook_event_name: "PreToolUse", session_id: "s", cwd: folder, ...call });
  const agent = `echo '${event}' | ${hooks.PreToolUse[0].hooks[0].command} 2>&1; echo "answered$SECOND_URL"`;
  const { stdout } = await belay.run("protect", "--config", "belay.env", "--", "sh", "-c", agent);
  expect(stdout).toBe("answered\n");
});

test("the URL that is typed at the prompt is not shown", async () => {
  const words = ["init", "--file", join(scratchFolder(), "no-such-folder/belay.env")];
  const env = { PATH: process.env.PATH, ...commandLine().env };
  const { screen } = await onTerminal(env, words, /password\): /g, ["postgresql://app:hunter2@127.0.0.1/shop"]);
  expect(screen).toContain("Cannot write");
  expect(screen).not.toContain("hunter2");
});

test("the file has the further databases too", () => {
  const file = join(scratchFolder(), "belay.env");
  const variables = new Variables({ BELAY_DATABASE_BILLING_URL: "postgresql://b/billing" });
  writeSettingsFile(file, { backend: { url: "postgresql://a/shop" }, mode: "advise" }, variables);
  expect(new Variables({}, file).setting("DATABASE_BILLING_URL")?.value).toBe("postgresql://b/billing");
});

test("init leaves nothing behind where the preflight stops it", async () => {
  await using database = await createHostedDatabase(SHOP);
  await database.query("create publication everything for all tables");
  const folder = scratchFolder();
  const belay = commandLine({}, folder);
  for (const [words, status, message] of [
    [[database.owner.url], 3, "everything"],
    [[], 2, "Give the database's URL"],
    [["mysql://app:secret@localhost/shop"], 2, "The URL cannot be used"],
    [["--backend-ref", "UNSET"], 2, "not set"],
  ] as const) {
    expect(await belay.run("init", ...words)).toMatchObject({ status, stderr: expect.stringContaining(message) });
    expect(existsSync(join(folder, "belay.env"))).toBe(false);
  }
  expect(await database.query("select from pg_namespace where nspname ~ '^(belay|trial_)'")).toEqual([]);
});

test("any password reads back from the file as it was given", () => {
  const folder = scratchFolder();
  let count = 0;
  const password = fc.string({ unit: fc.constantFrom(..."a'\"$`#\\n ={}é".split("")) });
  fc.assert(
    fc.property(password, (text) => {
      const [file, url] = [join(folder, `${count++}.env`), `postgresql://app:${text}@db/shop`];
      writeSettingsFile(file, { backend: { url }, mode: "advise" }, new Variables({}));
      expect(new Variables({}, file).setting("BACKEND_URL")?.value).toBe(url);
    }),
    { seed: 1, numRuns: 300 },
  );
});
