import { cpSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine, query } from "../../cli/belay.ts";
import { createHostedDatabase } from "../../support/database.ts";
import { scratchFolder } from "../../support/folder.ts";
import { createStore } from "../../support/minio.ts";

test("after a restore and a signed reconcile, the run that the backup never saw can be undone", async () => {
  await using database = await createHostedDatabase(
    "create table t (id int primary key); insert into t values (1), (2)",
  );
  const belay = commandLine({ BELAY_BACKEND_URL: database.owner.url });
  const file = `${belay.home}.backup`;
  belay.env.BELAY_AUTHORITY_KEY = `${belay.home}.key`;
  const gateway = await belay.protect();
  await belay.json("backup", file);
  const { id, env } = await belay.json("run", "start");
  await query(env.DATABASE_URL, "delete from t where id = 1");
  await gateway.stop();

  await belay.json("restore", file, "--yes");
  expect(await belay.run("undo", id, "--yes")).toMatchObject({ status: 3, stderr: expect.stringContaining("fenced") });
  await belay.json("keygen", "--no-passphrase");
  const { fingerprint } = await belay.json("fence", "reconcile", "--dry-run");
  const done = await belay.run("fence", "reconcile", "--proof", fingerprint.slice(0, 12));
  expect(done).toMatchObject({ status: 0, stdout: expect.stringContaining("The fence is cleared") });
  await belay.json("undo", id, "--yes");
  expect(await database.query("select id from t order by id")).toEqual([{ id: 1 }, { id: 2 }]);
});

test("with no gateway up, the vault keeps a home that was put back from spending an approval again", async () => {
  const [belay, file] = [commandLine((await createStore()).env), join(scratchFolder(), "report")];
  belay.env.BELAY_AUTHORITY_KEY = `${belay.home}.key`;
  writeFileSync(file, "a");
  await (await belay.protect()).stop();
  await belay.json("keygen", "--no-passphrase");
  const { id, approval, proofDigest } = await belay.json("prepare", "--delete", file);
  await belay.json("approve", approval.id, "--proof", proofDigest);
  cpSync(belay.home, `${belay.home}.copy`, { recursive: true });
  await belay.json("deny", approval.id);
  await (await belay.protect()).stop();
  rmSync(belay.home, { recursive: true });
  cpSync(`${belay.home}.copy`, belay.home, { recursive: true });

  expect(await belay.run("commit", id)).toMatchObject({ status: 3, stderr: expect.stringContaining("fenced") });
  expect(existsSync(file)).toBe(true);
  expect(await belay.json("doctor")).toContainEqual(expect.objectContaining({ check: "fence", ok: false }));
});
