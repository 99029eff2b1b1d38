import { connect as dial } from "node:net";
import { expect, test } from "vitest";
import { listen } from "../sql/login/relay.ts";
import { connect, itemDatabase, startProcess } from "./scene.ts";

const COMMIT = "commit /* the agent's */";

test.each([
  ["between proof and commit", false],
  ["between commit and record", true],
])("kill -9 %s leaves no write without its image", async (_, commits) => {
  const database = await itemDatabase();
  const through = new URL(database.url);
  const port = Number(through.port);
  // The gateway sends the commit only once the proof has passed. It is killed while the commit is on its way.
  await using wire = await listen(async (fromGateway) => {
    const server = dial(port, "127.0.0.1")
      .setNoDelay()
      .on("error", () => {});
    let sending: Promise<unknown> = Promise.resolve();
    server.on("data", (bytes) => fromGateway.write(bytes));
    fromGateway.setNoDelay().on("error", () => {});
    fromGateway.on("close", () => void sending.then(() => server.end()));
    fromGateway.on("data", (bytes) => {
      if (bytes.includes(`${COMMIT}\0`)) sending = stop("SIGKILL").then(() => commits && server.write(bytes));
      else server.write(bytes);
    });
  });
  through.port = String(wire.port);
  const { belay, stop, ledger, run, url } = await startProcess(through.href);

  const agent = await connect(url);
  await agent.query("begin; delete from item where id = 1");
  await expect(agent.query(COMMIT)).rejects.toThrow(/terminated|ECONNRESET/);
  await database.query("begin; lock table item; commit");
  expect(await database.ids()).toEqual(commits ? [2] : [1, 2]);
  expect(await ledger.actions(run)).toEqual([]);

  const { actions } = await belay.json("show", run);
  expect(actions).toMatchObject(commits ? [{ status: "committed", band: "automatic" }] : []);
  if (commits) await belay.json("undo", run, "--yes");
  expect(await database.ids()).toEqual([1, 2]);
});
