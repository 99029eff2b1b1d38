import { once } from "node:events";
import { expect, test } from "vitest";
import { query, WireClient } from "../sql/session/wire-client.ts";
import { rawClient } from "../object/proxy-scene.ts";
import { createStore } from "../../support/minio.ts";
import { connect, itemDatabase, startProcess } from "./scene.ts";

test("SIGTERM lets open work finish within the grace, ends the rest, and exits", async () => {
  const [database, store] = [await itemDatabase(), await createStore()];
  const { stop, url, httpPort, ledger, run, variables } = await startProcess(database.url, {
    ...store.env,
    BELAY_SHUTDOWN_GRACE: "3s",
  });
  const [idle, prompt, late] = await Promise.all([connect(url), connect(url), connect(url)]);
  await prompt.query("begin; insert into item values (3)");
  await late.query("begin; insert into item values (4)");
  using deaf = await WireClient.to(url);
  await deaf.send(query("select repeat('x', 1000000) from generate_series(1, 100)")).until("T");
  const s3 = rawClient({
    endpoint: variables.AWS_ENDPOINT_URL,
    accessKeyId: variables.AWS_ACCESS_KEY_ID,
    secretAccessKey: variables.AWS_SECRET_ACCESS_KEY,
  });
  const path = `/${store.bucket}/a`;
  const upload = s3.open("PUT", path, {
    ...(await s3.sign("PUT", path, { "content-length": "2" })),
    expect: "100-continue",
  });
  await once(upload.outgoing, "continue");

  const [idleEnd, promptEnd, lateEnd] = [idle, prompt, late].map((client) => once(client, "error"));
  const exit = stop();
  const farewell = [{ code: "57P01", message: "belay: the gateway is shutting down" }];
  expect(await idleEnd).toMatchObject(farewell);
  upload.outgoing.end("ab");
  await prompt.query("insert into item values (5); commit");
  expect((await fetch(`http://127.0.0.1:${httpPort}/readyz`)).status).toBe(503);
  await expect(connect(url)).rejects.toMatchObject({ code: "ECONNREFUSED" });

  expect((await upload.answer).status).toBe(200);
  expect([await promptEnd, await lateEnd]).toMatchObject([farewell, farewell]);
  expect((await exit).status).toBe(0);
  expect(await database.ids()).toEqual([1, 2, 3, 5]);
  expect(await ledger.actions(run)).toMatchObject([{ status: "committed" }, { status: "committed" }]);
});
