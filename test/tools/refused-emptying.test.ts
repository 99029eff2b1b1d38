import { join } from "node:path";
import { expect, test } from "vitest";
import { wholeDatabase } from "../support/dump.ts";
import { scratchFolder } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { runProgram } from "../support/programs.ts";

const SETUP = `
  create table item (id serial primary key, name text);
  create table line (id int generated always as identity primary key, item int references item);
  insert into item (name) values ('a'), ('o''brien'), ('c');
  alter table item enable row level security;
  create policy named on item using (name <> '' and id in (select item from line));
  insert into line (item) values (1);`;

const RESTORES = {
  "in one go": ["-Fc", "pg_restore", "--clean", "--if-exists"],
  "in parallel": ["-Fc", "pg_restore", "--clean", "--if-exists", "--jobs=2"],
  "by psql": ["-Fp", "psql", "-X", "-f"],
};

test.each(Object.entries(RESTORES))(
  "a restore %s that was refused its DROP TABLE leaves all as it was",
  async (_, how) => {
    const [format, program, ...words] = how;
    await using scene = await startGateway(SETUP);
    const file = join(scratchFolder(), "shop.dump");
    const dump = await runProgram("pg_dump", [format, "--clean", "--if-exists", "-N", "belay", "-f", file, scene.url]);
    expect(dump.stderr).toBe("");
    await scene.asOwner("insert into item (name) values ('later')");
    const before = await wholeDatabase(scene.direct);

    const { stderr } = await runProgram(program, ["-d", scene.url, ...words, file]);
    expect(stderr).toContain("still has its rows");
    expect(await wholeDatabase(scene.direct)).toEqual(before);
    await scene.asOwner("insert into item (name) values ('next')");
  },
);

test("a seed script that was refused its TRUNCATE adds nothing, and an agent that insists may", async () => {
  await using scene = await startGateway(SETUP);
  const seed = "insert into item (name) values ('a')";
  await expect(scene.agent.query("truncate item cascade")).rejects.toThrow("blocked");
  await expect(scene.agent.query(seed)).rejects.toThrow("still has its rows");
  expect((await scene.agent.query(seed)).rowCount).toBe(1);
});

test("an agent that goes on with a narrower delete is not stopped", async () => {
  await using scene = await startGateway(SETUP);
  await expect(scene.agent.query("delete from line")).rejects.toThrow("blocked");
  await scene.agent.query("delete from line where id = 1");
  expect((await scene.agent.query("insert into line (item) values (2)")).rowCount).toBe(1);
});
