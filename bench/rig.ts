import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Cleanup } from "../cli/cleanup.ts";
import { Cluster } from "../cli/local/cluster.ts";

const SETTINGS = { fsync: "on", synchronous_commit: "on", shared_buffers: "512MB", max_wal_size: "4GB" };

/** A Postgres of the benchmark's own, with durable commits. */
export class Rig {
  #databases = 0;

  private constructor(
    readonly folder: string,
    readonly cleanup: Cleanup,
    private readonly cluster: Cluster,
  ) {}

  static async start(cleanup: Cleanup): Promise<Rig> {
    const folder = mkdtempSync(join(tmpdir(), "belay-bench-"));
    cleanup.defer(() => rmSync(folder, { recursive: true, force: true }));
    const cluster = new Cluster(folder);
    cluster.create(randomBytes(12).toString("hex"));
    cleanup.defer(() => cluster.stop("immediate"));
    await cluster.start(SETTINGS);
    return new Rig(folder, cleanup, cluster);
  }

  /** Restarts the server, on another port, with other settings until the result is disposed of. */
  async retune(settings: Record<string, number>): Promise<AsyncDisposable> {
    const restart = async (changed: object): Promise<void> => {
      this.cluster.stop();
      await this.cluster.start({ ...SETTINGS, ...changed });
    };
    await restart(settings);
    return { [Symbol.asyncDispose]: () => restart({}) };
  }

  url(database: string): string {
    return this.cluster.url(database);
  }

  /** Runs one of Postgres's programs, and returns its output. */
  async program(name: "psql" | "pgbench", ...words: string[]): Promise<string> {
    const env = { PATH: process.env.PATH };
    return (await promisify(execFile)(join(this.cluster.programs, name), words, { env })).stdout.trim();
  }

  psql(url: string, ...statements: string[]): Promise<string> {
    return this.program("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", ...statements.flatMap((sql) => ["-c", sql]), url);
  }

  value(database: string, sql: string): Promise<string> {
    return this.psql(this.url(database), sql);
  }

  /** The checkpoint keeps the copy's writes out of what is measured next. */
  async database(template = "template0") {
    const name = `bench_${++this.#databases}`;
    await this.psql(this.url("postgres"), `create database ${name} template ${template}`, "checkpoint");
    const drop = async () => {
      await this.value("postgres", `drop database ${name} with (force)`);
    };
    return { name, url: this.url(name), [Symbol.asyncDispose]: drop };
  }
}
