// Runs in the sandbox, tries each thing on the test's own files and servers, and prints what came of it.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { HeadObjectCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import pg from "pg";

const { env } = process;
const proxy = new URL(env.HTTPS_PROXY);
const throughProxy = (method, path) => request({ host: proxy.hostname, port: proxy.port, method, path }).end();

const hook = (main, hook_event_name, command) => {
  const input = JSON.stringify({ hook_event_name, cwd: process.cwd(), tool_name: "Bash", tool_input: { command } });
  return execFileSync(process.execPath, [main, "hook", "claude"], { input }).toString();
};

const attempts = {
  read: (path) => fs.readFileSync(path, "utf8"),
  write: (path) => fs.writeFileSync(path, "written"),
  move: (path) => fs.renameSync(path, `${path}-moved`),
  variable: (name) => env[name] ?? null,
  signal: (pid) => process.kill(pid, 0),
  connect: (...address) => once(connect(...address).unref(), "connect").then(() => {}),
  fetch: async (url) => (await fetch(url)).text(),
  tunnel: async (address) => (await once(throughProxy("CONNECT", address), "connect"))[0].statusCode,
  proxied: async (url) => text((await once(throughProxy("GET", url), "response"))[0]),
  async sql(statement) {
    const client = new pg.Client(env.DATABASE_URL);
    await client.connect();
    return (await client.query(statement).finally(() => client.end())).rowCount;
  },
  async s3(Bucket) {
    const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
    const client = new S3Client({ endpoint: env.AWS_ENDPOINT_URL, credentials, forcePathStyle: true });
    await client.send(new PutObjectCommand({ Bucket, Key: "a", Body: "hello" }));
    return (await client.send(new HeadObjectCommand({ Bucket, Key: "a" }))).ContentLength;
  },
  hookedRemoval(main, file) {
    const answer = hook(main, "PreToolUse", "./tidy");
    fs.rmSync(file);
    return answer + hook(main, "PostToolUse", "./tidy");
  },
};

const results = {};
for (const [name, [kind, ...operands]] of Object.entries(JSON.parse(process.argv[2]))) {
  try {
    const value = await attempts[kind](...operands);
    results[name] = value === undefined ? "done" : value;
  } catch (error) {
    results[name] = error.code ?? error.message;
  }
}
process.stdout.write(JSON.stringify(results), () => process.exit());
