import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { expect } from "vitest";
import { pendingApproval, signApproval } from "../../authority/approvals.ts";
import { startProgram } from "../../capture/tool/upstream.ts";
import { remoteGateClient } from "../../cli/mcp/remote.ts";
import { Relay } from "../../gateway/mcp-proxy/relay.ts";
import { folderIdentity } from "../../gateway/shell/paths.ts";
import { query } from "../cli/belay.ts";
import { MAIN } from "../cli/hook/scene.ts";
import { type Run, s3Client, type Scene } from "./scene.ts";

/** How the suite handles one resource. A `name` stands for one thing in it, which holds a text. */
export interface Subject {
  id: string;
  /** Past the gateway, as a person or the application would. */
  write(scene: Scene, name: string, text: string): Promise<unknown>;
  /** Null where the thing does not exist. */
  read(scene: Scene, name: string): Promise<string | null>;
  /** Through the resource's real entry. */
  change(scene: Scene, run: Run, name: string): Promise<unknown>;
  /** What `--table` calls the place where its things are. */
  place(scene: Scene): string;
  /** What `read` gives after `change`. */
  changed: string | null;
  /** Why `--on-conflict overwrite` is refused, where it is by design. */
  cannotOverwrite?: string;
  /** Where its images lie when a backup is made. */
  images: "archive" | "ledger" | "server";
}

export const AGENTS = "the agent's";

const rows: Subject = {
  id: "postgres",
  place: () => "note",
  write: ({ direct }, name, text) =>
    direct.database.query("insert into note values ($1, $2) on conflict (name) do update set body = $2", [name, text]),
  read: async ({ direct }, name) =>
    (await direct.database.query("select body from note where name = $1", [name]))[0]?.body ?? null,
  change: (_, { env }, name) =>
    query(env.DATABASE_URL, `update note set body = ${pg.escapeLiteral(AGENTS)} where name = '${name}'`),
  changed: AGENTS,
  images: "server",
};

const objects: Subject = {
  id: "s3",
  place: ({ direct }) => direct.Bucket,
  write: ({ direct: { store, Bucket } }, Key, Body) => store.putObject({ Bucket, Key, Body }),
  read: async ({ direct: { store, Bucket } }, Key) =>
    (await store.getObject({ Bucket, Key })).Body!.transformToString(),
  async change({ direct: { Bucket } }, { env }, Key) {
    const agent = s3Client(env.AWS_ENDPOINT_URL!, env.AWS_ACCESS_KEY_ID!, env.AWS_SECRET_ACCESS_KEY!);
    await agent.putObject({ Bucket, Key, Body: AGENTS }).finally(() => agent.destroy());
  },
  changed: AGENTS,
  images: "server",
};

const files: Subject = {
  id: "project",
  place: ({ direct }) => direct.project,
  write: async ({ direct }, name, text) => writeFileSync(join(direct.project, name), text),
  read: async ({ direct }, name) => readFileSync(join(direct.project, name), "utf8"),
  async change({ direct: { project }, folder, variables }, { env }, name) {
    const input = { file_path: join(project, name), content: AGENTS };
    async function tellHook(hook_event_name: string) {
      const own = { PATH: variables.PATH, HOME: join(folder, "user"), BELAY_HOME: variables.BELAY_HOME };
      const hook = promisify(execFile)(process.execPath, [MAIN, "hook", "claude"], { env: { ...own, ...env } });
      const call = { tool_name: "Write", tool_use_id: name, tool_input: input };
      hook.child.stdin!.end(JSON.stringify({ session_id: "s1", cwd: project, hook_event_name, ...call }));
      expect((await hook).stdout).not.toMatch(/deny|ask/);
    }
    await tellHook("PreToolUse");
    writeFileSync(input.file_path, input.content);
    await tellHook("PostToolUse");
  },
  changed: AGENTS,
  images: "archive",
};

/** One call, through a proxy of its own before the server. Gives the answer's text. */
export async function callTool({ direct }: Scene, run: Run, { command, env = {} }, name: string, given: object) {
  const [cwd, gateClient] = [direct.project, remoteGateClient(run.env.BELAY_GATEWAY_URL!)];
  const waiting: ((line: string) => void)[] = [];
  const relay = new Relay({
    origin: { command, cwd, cwdIdentity: folderIdentity(cwd) ?? "" },
    env,
    gateClient,
    open: (to) => startProgram({ command, cwd, env, stderr: "ignore" }, to),
    toHost: (line) => waiting[JSON.parse(String(line)).id]?.(String(line)),
    warn() {},
  });
  const ask = (method, params) =>
    new Promise<string>((resolve) =>
      relay.fromHost(Buffer.from(JSON.stringify({ jsonrpc: "2.0", id: waiting.push(resolve) - 1, method, params }))),
    );
  try {
    const clientInfo = { name: "test", version: "1" };
    await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
    return await ask("tools/call", { name, arguments: given });
  } finally {
    await relay.close(Promise.resolve());
    gateClient.close();
  }
}

function entitiesIn({ direct }: Scene) {
  const file = direct.memory.env.MEMORY_FILE_PATH;
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
  return lines.map((line) => JSON.parse(line));
}

const records: Subject = {
  id: "tool",
  place: () => "memory",
  async write(scene, name, entityType) {
    const others = entitiesIn(scene).filter((entity) => entity.name !== name);
    const all = [...others, { type: "entity", name, entityType, observations: [] }];
    writeFileSync(scene.direct.memory.env.MEMORY_FILE_PATH, all.map((one) => JSON.stringify(one)).join("\n"));
  },
  read: async (scene, name) => entitiesIn(scene).find((entity) => entity.name === name)?.entityType ?? null,
  change: (scene, run, name) => callTool(scene, run, scene.direct.memory, "delete_entities", { entityNames: [name] }),
  changed: null,
  images: "ledger",
};

const inDatabase = ({ direct }: Scene, name: string, sql: string) =>
  query(new URL(name, direct.database.owner.url).href, sql);
const hasDatabase = async ({ direct }: Scene, name: string) =>
  (await direct.database.query("select from pg_database where datname = $1", [name])).length > 0;

const databases: Subject = {
  id: "dump",
  place: () => "the Postgres server",
  async write(scene, name, text) {
    const { database } = scene.direct;
    if (!(await hasDatabase(scene, name))) await database.query(`create database ${name} owner ${database.owner.name}`);
    await inDatabase(scene, name, `create table note as select ${pg.escapeLiteral(text)}::text as body`);
  },
  read: async (scene, name) =>
    (await hasDatabase(scene, name)) ? (await inDatabase(scene, name, "select body from note"))[0].body : null,
  async change({ manifests, ledger, signer }, run, database) {
    const { id, approval } = await manifests.prepare(
      { effects: [{ kind: "drop-database", database }] },
      { run: run.id },
    );
    await signApproval(ledger, signer, await pendingApproval(ledger, approval.id));
    expect(await manifests.commit(id)).toMatchObject({ status: "committed", steps: [{ resource: "dump" }] });
  },
  changed: null,
  cannotOverwrite: "another database is now called",
  images: "archive",
};

export const SUBJECTS = [rows, records, objects, files, databases];
