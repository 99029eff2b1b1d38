import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { Cluster } from "../../../cli/local/cluster.ts";
import { query } from "../../cli/belay.ts";
import { scratchFile, serverFolder } from "../../support/folder.ts";
import { ITEMS, startProcess } from "./scene.ts";

const WORK = `\\set id random(3, 2000000000)
begin; insert into item values (:id, 0); update item set n = n + 1 where id = 1; commit;`.replaceAll("; ", ";\n");

test("Postgres crashes under load: the gateway serves again, and all that committed is recorded and undone", async () => {
  const cluster = new Cluster(serverFolder());
  cluster.create("secret");
  onTestFinished(() => cluster.stop("immediate"));
  await cluster.start({ fsync: "off" });
  const direct = cluster.url("postgres");
  await query(direct, ITEMS);
  const { belay, ledger, run, url } = await startProcess(direct);
  const committed = async () => (await query(direct, "select n from item where id = 1"))[0].n;
  const load = (...flags) =>
    promisify(execFile)(join(cluster.programs, "pgbench"), [
      "-n",
      "-c4",
      "-f",
      scratchFile("work.sql", WORK),
      ...flags,
      url,
    ]);

  const interrupted = load("-T60").catch((error) => error);
  await expect.poll(committed).toBeGreaterThan(20);
  cluster.stop("immediate");
  expect((await interrupted).stderr).toContain("aborted");
  await expect(query(url, "select 1")).rejects.toThrow("the gateway cannot connect to Postgres");

  await cluster.start({ fsync: "off", port: new URL(direct).port });
  const survived = await committed();
  await load("-t2");
  const statuses = async () =>
    (await ledger.actions(run)).map(({ status }) => status).filter((status) => status !== "failed");
  await expect.poll(statuses).toEqual(Array(survived + 8).fill("committed"));
  await belay.json("undo", run, "--yes");
  expect(await query(direct, "select n from item")).toEqual([{ n: 0 }, { n: 0 }]);
});
