import { execFileSync } from "node:child_process";
import { realpathSync } from "node:fs";
import { ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test } from "vitest";
import { remoteGateClient } from "../../../cli/mcp/remote.ts";
import { MAIN } from "../../cli/hook/scene.ts";
import { scratchFolder } from "../../support/folder.ts";
import { createStore, s3Client } from "../../support/minio.ts";
import { connect, itemDatabase, startProcess } from "./scene.ts";

test("while the ledger cannot grow, every entry refuses writes and serves reads; then writes go on", async () => {
  const [database, store, cwd] = [await itemDatabase(), await createStore(), realpathSync(scratchFolder())];
  const { belay, pid, url, variables, ledger, run } = await startProcess(database.url, {
    ...store.env,
    BELAY_GATE: "advise",
  });
  const { AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, BELAY_GATEWAY_URL } = variables;
  const s3 = s3Client({
    endpoint: AWS_ENDPOINT_URL!,
    region: "us-east-1",
    accessKeyId: AWS_ACCESS_KEY_ID!,
    secretAccessKey: AWS_SECRET_ACCESS_KEY!,
  });
  const [agent, tools] = [await connect(url), remoteGateClient(BELAY_GATEWAY_URL!)];
  onTestFinished(() => tools.close());
  const said = (sending: Promise<unknown>) => sending.then(() => "done", String);
  const origin = { command: ["shop"], cwd, cwdIdentity: "", variables: {} };
  const event = { session_id: "s", cwd, hook_event_name: "PreToolUse", tool_name: "Bash", tool_use_id: "1" };
  const writeEverywhere = async () => ({
    sql: await said(agent.query("insert into item values (3)")),
    s3: await said(s3.send(new PutObjectCommand({ Bucket: store.bucket, Key: "a", Body: "a" }))),
    mcp: JSON.stringify(
      await tools.admit({ origin, tool: "order", arguments: "{}", readOnlyHint: false }).catch(String),
    ),
    shell: execFileSync(process.execPath, [MAIN, "hook", "claude"], {
      input: JSON.stringify({ ...event, tool_input: { command: "touch a" } }),
      env: { PATH: process.env.PATH, BELAY_HOME: belay.home, BELAY_RUN: run, BELAY_GATEWAY_URL },
    }).toString(),
  });
  // The kernel then fails the gateway's writes to any file.
  const limitFiles = (bytes) => execFileSync("prlimit", [`--pid=${pid}`, `--fsize=${bytes}:`]);

  limitFiles(0);
  const refusal = expect.stringMatching(/belay: blocked.*the ledger cannot be written/);
  const answers = await writeEverywhere();
  expect(answers).toEqual({ sql: refusal, s3: refusal, mcp: refusal, shell: refusal });
  expect(answers.shell).toContain('"deny"');
  expect((await (await connect(url)).query("select from item")).rowCount).toBe(2);
  expect((await s3.send(new ListObjectsV2Command({ Bucket: store.bucket }))).KeyCount).toBe(0);

  limitFiles("unlimited");
  await expect.poll(() => said(agent.query("delete from item where id = 9"))).toBe("done");
  expect(JSON.stringify(await writeEverywhere())).not.toContain("blocked");
  const entries = async () =>
    (await ledger.actions(run)).filter(({ status }) => status !== "blocked").map(({ entry }) => entry);
  await expect.poll(entries).toEqual(expect.arrayContaining(["sql", "s3", "mcp"]));
  await belay.json("ledger", "verify");
});
