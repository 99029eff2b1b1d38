import { join } from "node:path";
import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { startGateway } from "../../../support/gateway.ts";
import { runProgram } from "../../../support/programs.ts";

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

const count = async (scene, table) => (await scene.direct.query(`select count(*)::int from ${table}`))[0].count;
const script = (scene, text) => runProgram("psql", ["-X", scene.url], text);

test("a seed script that was refused its TRUNCATE adds nothing, and an agent that insists may", async () => {
  await using scene = await startGateway(SETUP);
  const seed = "insert into item (name) values ('a');";
  expect((await script(scene, `truncate item cascade; ${seed}`)).stderr).toContain("still has its rows");
  const data = "copy item (name) from stdin;\nx; delete from line where id = 1; --\n\\.\n";
  expect((await script(scene, data)).stderr).toMatch(/^ERROR: .*still has its rows[^]*refused.\n$/);
  expect([await count(scene, "item"), await count(scene, "line")]).toEqual([3, 1]);
  expect((await script(scene, data)).stdout).toBe("COPY 1\n");
});

test("a COPY is known for one after a comment too", async () => {
  await using scene = await startGateway(SETUP);
  const data = "/* seed */ copy line (item) from stdin;\n2\n\\.\n";
  await expect(scene.agent.query("delete from line")).rejects.toThrow("blocked");
  expect((await script(scene, data)).stderr).toContain("still has its rows");
  expect(await count(scene, "line")).toBe(1);
});

test("a driver's insert, or one after a narrower delete, is not stopped", async () => {
  await using scene = await startGateway(SETUP);
  await expect(scene.agent.query("delete from line")).rejects.toThrow("blocked");
  await scene.agent.query("insert into line (item) values (2)");
  await script(scene, "delete from line; delete from line where id = 1; insert into line (item) values (3);");
  expect(await count(scene, "line")).toBe(2);
});
