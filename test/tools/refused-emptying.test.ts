import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { runProgram } from "../support/programs.ts";

const SETUP = `
  create table item (id serial primary key, name text);
  create table line (id int generated always as identity primary key, item int references item);
  insert into item (name) values ('a'), ('b'), ('c');
  insert into line (item) values (1);`;

test.each([[[]], [["--jobs=2"]]])(
  "a restore %j that was refused its DROP TABLE does not load the rows again",
  async (more) => {
    await using scene = await startGateway(SETUP);
    const file = join(scratchFolder(), "shop.dump");
    expect((await runProgram("pg_dump", ["-Fc", "-N", "belay", "-f", file, scene.url])).stderr).toBe("");
    await scene.asOwner("insert into item (name) values ('later')");
    const before = await scene.state();

    const { stderr } = await runProgram("pg_restore", ["--clean", "--if-exists", ...more, "-d", scene.url, file]);
    expect(stderr).toContain("still has its rows");
    expect(await scene.state()).toEqual(before);
    const keys = await scene.direct.query(
      "select contype from pg_constraint where connamespace = 'public'::regnamespace and contype <> 'n' order by 1",
    );
    expect(keys.map(({ contype }) => contype)).toEqual(["f", "p", "p"]);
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
