import { type ChildProcess, spawn } from "node:child_process";
import type { createHash as CreateHash } from "node:crypto";
import { once } from "node:events";
import { createRequire } from "node:module";
import type Sqlite from "better-sqlite3";
import { Failure } from "../../../base/errors.ts";

export interface Contents {
  schema: string;
  tables: { name: string; rows: number; digest: string }[];
}

interface Requests {
  /** Takes the write lock. */
  begin: [{ path: string; maxBytes: number }, null];
  /** Gives how many rows it changed, with its triggers and cascades. */
  run: [string, number];
  contents: [null, Contents];
  commit: [null, null];
}

const LONGEST_MS = 120_000;

/** The whole of the other process. It is sent as text, so it can use nothing else of this file. */
function serve(Database: typeof Sqlite, createHash: typeof CreateHash): void {
  let database: Sqlite.Database;
  const one = (query: string) => Number(database.prepare(query).pluck().get());
  const handlers: { [Name in keyof Requests]: (argument: Requests[Name][0]) => Requests[Name][1] } = {
    begin({ path, maxBytes }) {
      database = new Database(path, { fileMustExist: true, timeout: 5000 });
      database.pragma(`max_page_count = ${Math.ceil(maxBytes / one("pragma page_size"))}`);
      database.exec("pragma synchronous = full; pragma foreign_keys = on; begin immediate");
      return null;
    },
    run(statement) {
      const before = one("select total_changes()");
      database.prepare(statement).run();
      return one("select total_changes()") - before;
    },
    contents() {
      const schema = database.prepare("select type, name, sql from main.sqlite_schema order by type, name").all();
      const stored = database.prepare<[], string>(
        "select name from main.sqlite_schema where type = 'table' and rootpage > 0 order by name",
      );
      const tables = stored
        .pluck()
        .all()
        .map((name) => {
          const hash = createHash("sha256");
          const all = database.prepare(`select * from main."${name.replaceAll('"', '""')}" not indexed`);
          let rows = 0;
          for (const row of all.raw().safeIntegers().iterate() as Iterable<unknown[]>) {
            hash.update(
              JSON.stringify(
                row.map((value) => [
                  typeof value,
                  Buffer.isBuffer(value) ? value.toString("base64") : String(value as string),
                ]),
              ),
            );
            rows++;
          }
          return { name, rows, digest: hash.digest("hex") };
        });
      return { schema: JSON.stringify(schema), tables };
    },
    commit() {
      database.exec("commit");
      return null;
    },
  };
  process.on("message", ([name, argument]: [keyof Requests, never]) => {
    try {
      process.send?.({ result: handlers[name](argument) });
    } catch (error) {
      process.send?.({ error: (error as Error).message });
    }
  });
  process.on("disconnect", () => database?.close());
}

/** One transaction in a process of its own, since nothing else can stop a statement that never ends. */
export class SqliteSession {
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;

  constructor() {
    const library = JSON.stringify(createRequire(import.meta.url).resolve("better-sqlite3"));
    const script = `(${serve.toString()})(require(${library}), require("node:crypto").createHash)`;
    this.#child = spawn(process.execPath, ["-e", script], {
      env: {},
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      timeout: LONGEST_MS,
      killSignal: "SIGKILL",
    });
    this.#exited = once(this.#child, "exit").catch(() => {});
  }

  async ask<Name extends keyof Requests>(name: Name, argument: Requests[Name][0]): Promise<Requests[Name][1]> {
    this.#child.send([name, argument], () => {});
    const stopped = { error: `it was stopped before it finished (the limit is ${LONGEST_MS / 1000} s)` };
    const [{ result, error }] = await Promise.race([once(this.#child, "message"), this.#exited.then(() => [stopped])]);
    if (error !== undefined) throw new Failure(`SQLite: ${error}.`);
    return result;
  }

  /** Rolls back what was not committed. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    await this.#exited;
  }
}
