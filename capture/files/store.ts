import { closeSync, mkdirSync, mkdtempSync, openSync, existsSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { Failure, messageOf } from "../../base/errors.ts";
import { prepareHome } from "../../base/home.ts";
import { noteCaptured } from "../../base/measurements.ts";
import { readMigrations } from "../../base/migrations.ts";
import { digestOf, type Form, type Sink } from "./content.ts";
import { landing } from "./paths.ts";
import { removeTree } from "./write.ts";

const MIGRATIONS = new URL("sql/", import.meta.url);
const BUSY_MS = 30_000;
const BATCH_BYTES = 16 * 2 ** 20;

/** Where bytes go, and the store that lends a scratch folder. */
export interface Reader {
  sink: Sink;
  store: ImageStore;
}

export class LostImage extends Failure {}

function connect(file: string): Database.Database {
  if (!existsSync(file)) closeSync(openSync(file, "a", 0o600));
  const database = new Database(file, { timeout: BUSY_MS });
  try {
    const migrations = readMigrations(MIGRATIONS);
    const version = () => Number(database.pragma("user_version", { simple: true }));
    // A rollback journal writes new pages once, where a WAL would write them twice and keep erased ones.
    database.exec("pragma synchronous = extra; pragma secure_delete = on");
    if (version() === migrations.latest) return database;
    if (version() === 0) database.pragma("auto_vacuum = incremental");
    const applyMissing = database.transaction(() => {
      if (version() > migrations.latest) throw new Error("a newer Belay wrote it. Upgrade this one");
      for (const migration of migrations.after(version())) database.exec(migration);
      database.pragma(`user_version = ${migrations.latest}`);
    });
    applyMissing.immediate();
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

/** Images by their digest. They are in one SQLite file, so that one sync makes thousands of them durable. */
export class ImageStore implements Sink {
  readonly home: string;
  readonly folder: string;
  readonly #database: Database.Database;
  readonly #statements = new Map<string, Database.Statement>();
  readonly #unwritten = new Map<string, Buffer>();
  #unwrittenBytes = 0;

  constructor(home: string) {
    prepareHome(home);
    this.home = landing(home);
    this.folder = join(this.home, "files");
    const file = join(this.folder, "images.sqlite");
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      this.#database = connect(file);
    } catch (error) {
      throw new Failure(`Cannot open the files' images in ${file}: ${messageOf(error)}.`);
    }
  }

  sql<Row = unknown>(text: string): Database.Statement<unknown[], Row> {
    const statement = this.#statements.get(text) ?? this.#database.prepare(text);
    this.#statements.set(text, statement);
    return statement as Database.Statement<unknown[], Row>;
  }

  /** Durable after the next `commit`. */
  put(form: Form, bytes: Buffer): string {
    const digest = digestOf(form, bytes);
    this.#unwritten.set(digest, bytes);
    if ((this.#unwrittenBytes += bytes.length) > BATCH_BYTES) this.commit(() => {});
    return digest;
  }

  commit<T>(work: () => T): T {
    const insert = this.sql("insert into blob values (?, ?, ?) on conflict do nothing");
    const transaction = this.#database.transaction(() => {
      for (const [digest, bytes] of this.#unwritten) insert.run(digest, Date.now(), bytes);
      return work();
    });
    const result = transaction.immediate();
    this.#unwritten.clear();
    noteCaptured("files", this.#unwrittenBytes);
    this.#unwrittenBytes = 0;
    return result;
  }

  /** Whoever relies on a blob that nothing holds yet has to see the same number before and after. */
  get generation(): number {
    return this.sql<{ generation: number }>("select generation from collection").get()?.generation ?? 0;
  }

  /** Undefined if it is gone, or is no longer what its digest says. */
  find(digest: string): Buffer | undefined {
    const unwritten = this.#unwritten.get(digest);
    if (unwritten) return unwritten;
    const bytes = this.sql<{ bytes: Buffer }>("select bytes from blob where digest = ?").get(digest)?.bytes;
    if (!bytes || digestOf(digest.startsWith("d") ? "d" : "b", bytes) === digest) return bytes;
    // Left in place, it would stand in for every later copy of the same content.
    this.commit(() => {
      this.erase([digest]);
      this.sql("delete from stat_cache").run();
    });
    return undefined;
  }

  bytes(digest: string): Buffer {
    const bytes = this.find(digest);
    if (!bytes) throw new LostImage("its image is damaged or gone");
    return bytes;
  }

  document<T>(digest: string): T {
    return JSON.parse(this.bytes(digest).toString());
  }

  *chunks(content: string): Generator<Buffer> {
    for (const digest of content.startsWith("d") ? this.document<string[]>(content) : [content])
      yield this.bytes(digest);
  }

  /** Looks for every chunk, and reads none. */
  has(content: string): boolean {
    const digests: string[] = content.startsWith("d")
      ? JSON.parse(this.find(content)?.toString() ?? '[""]')
      : [content];
    const stored = this.sql("select 1 from blob where digest = ?");
    return digests.every((digest) => this.#unwritten.has(digest) || stored.get(digest));
  }

  erase(digests: readonly string[]): void {
    if (digests.length === 0) return;
    for (const digest of digests) this.sql("delete from blob where digest = ?").run(digest);
    this.#database.exec("update collection set generation = generation + 1; pragma incremental_vacuum");
  }

  /** A private folder for as long as the work takes. */
  async withScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
    const folder = mkdtempSync(join(this.folder, "scratch-"));
    try {
      return await work(folder);
    } finally {
      removeTree(folder);
    }
  }

  async close(): Promise<void> {
    this.#database.close();
  }
}
