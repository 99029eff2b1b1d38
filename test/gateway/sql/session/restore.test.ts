import { join } from "node:path";
import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { startGateway } from "../../../support/gateway.ts";
import { runProgram } from "../../../support/programs.ts";

const SETUP = "create table item (id serial primary key, name text); insert into item (name) values ('a'), ('b')";

const OWN_OBJECTS = `
  select (select sum(hashtext(ctid::text || xmin)) from pg_class where relnamespace = 'belay'::regnamespace) as relations,
    (select sum(hashtext(ctid::text || xmin)) from pg_proc where pronamespace = 'belay'::regnamespace) as routines,
    (select count(*) from belay.installation) as installations`;

test("a dump of a protected database is restored without its copy of Belay, and that is undone", async () => {
  await using shop = await startGateway(SETUP, { BELAY_GATE: "guarantee" });
  await shop.agent.query("update item set name = 'c' where id = 2");
  const archive = join(scratchFolder(), "shop.dump");
  const script = join(scratchFolder(), "shop.sql");
  await runProgram("pg_dump", ["-Fc", "-f", archive, shop.direct.url]);
  await runProgram("pg_restore", ["-f", script, archive]);
  const dumped = await wholeDatabase(shop.direct);
  await shop.asOwner("drop table item");
  const own = await shop.direct.query(OWN_OBJECTS);

  for (const [program, ...words] of [
    ["psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", script],
    ["pg_restore", "--verbose", "--clean", "--if-exists", "--jobs=2", archive],
  ]) {
    const { url, undo } = await shop.newRun();
    const { status, stderr } = await runProgram(program, ["-d", url, ...words]);
    expect(status, stderr).toBe(0);
    expect(stderr.match(/are passed over/g)).toHaveLength(1);
    expect(await wholeDatabase(shop.direct)).toEqual(dumped);
    expect(await shop.direct.query("select belay.is_armed('item'::regclass), nextval('item_id_seq')")).toEqual([
      { is_armed: true, nextval: "3" },
    ]);
    expect(await shop.direct.query(OWN_OBJECTS)).toEqual(own);
    await undo();
    expect(await wholeDatabase(shop.direct)).toEqual({ objects: [], rows: [] });
  }

  await expect(shop.agent.query("drop table belay.image")).rejects.toThrow("belongs to Belay");
});
