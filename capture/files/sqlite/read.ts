import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { chunksOf, headOf, putFile } from "../content.ts";
import { isDenied, isMissing, raw, statOf } from "../paths.ts";
import { type FileState, stampOf } from "../state.ts";
import type { Reader } from "../store.ts";
import { writeNew } from "../write.ts";

const MAGIC = Buffer.from("SQLite format 3\0");
const HEADER_BYTES = 100;
const LOGS = ["-wal", "-journal"];
const BUSY_MS = 2000;
export const SIDECAR = /-(wal|shm|journal)$/;
export const ALL_PAGES = 2 ** 31 - 1;

/** The journal mode, the counters and the library's version: a backup or a checkpoint changes these alone. */
const VOLATILE = [
  [18, 20],
  [24, 32],
  [40, 44],
  [92, 100],
] as const;

const isHeader = (head: Buffer) => head.length >= HEADER_BYTES && head.subarray(0, MAGIC.length).equals(MAGIC);

export function isDatabaseFile(path: string): boolean {
  try {
    return statOf(path)?.isFile() === true && isHeader(headOf(path, HEADER_BYTES));
  } catch (error) {
    if (isMissing(error) || isDenied(error)) return false;
    throw error;
  }
}

export const sidecarsOf = (path: string): string[] => [...LOGS, "-shm"].map((suffix) => path + suffix);

/** A database's logs are part of it, and never files of their own. */
export const isSidecar = (path: string): boolean => SIDECAR.test(path) && isDatabaseFile(path.replace(SIDECAR, ""));

/** Opens nothing: closing a file drops every lock that this process has on it. */
function filledLogs(path: string): Stats[] {
  try {
    return LOGS.flatMap((suffix) => statOf(path + suffix) ?? []).filter((stats) => stats.isFile() && stats.size > 0);
  } catch (error) {
    if (isDenied(error)) return [];
    throw error;
  }
}

export function logsOf(path: string): Stats[] {
  const logs = filledLogs(path);
  return logs.length > 0 && isDatabaseFile(path) ? logs : [];
}

/** A log's ctime is left out, since SQLite run by root changes it by merely opening the database. */
export const stampWith = (stats: Stats, logs: readonly Stats[]): string =>
  logs.reduce((stamp, { ino, size, mtimeMs }) => `${stamp}+${ino}:${size}:${mtimeMs}`, stampOf(stats));

export function liveStamp(path: string): string | undefined {
  const stats = statOf(path);
  return stats && stampWith(stats, filledLogs(path));
}

/** Digests a file's chunks as a database, if it is one. */
export class Pages {
  #hash?: ReturnType<typeof createHash>;
  #header?: Buffer;
  #left = Infinity;

  get isDatabase(): boolean {
    return this.#hash !== undefined;
  }

  readonly add = (chunk: Buffer): void => {
    const isFirst = this.#header === undefined;
    this.#header ??= chunk.subarray(0, HEADER_BYTES);
    if (isFirst && isHeader(chunk)) {
      const [pageSize, pages] = [chunk.readUInt16BE(16), chunk.readUInt32BE(28)];
      // The file may be longer than the database, whose size in the header counts when these two agree.
      if (pages > 0 && pageSize > 0 && chunk.readUInt32BE(24) === chunk.readUInt32BE(92))
        this.#left = pages * (pageSize === 1 ? 65_536 : pageSize);
      this.#hash = createHash("sha256");
      chunk = Buffer.from(chunk);
      for (const [start, end] of VOLATILE) chunk.fill(0, start, end);
    }
    this.#hash?.update(chunk.subarray(0, Math.max(0, this.#left)));
    this.#left -= chunk.length;
  };

  hasHeaderOf(path: string): boolean {
    return this.#header?.equals(headOf(path, HEADER_BYTES)) === true;
  }

  digest(): string | undefined {
    return this.#hash?.digest("hex");
  }
}

async function backUp(path: string, copy: string): Promise<void> {
  const live = new Database(path, { readonly: true, fileMustExist: true, timeout: BUSY_MS });
  try {
    // One read transaction throughout, or each write by someone else would start the backup again.
    live.exec("begin; select count(*) from sqlite_schema");
    await live.backup(copy, { progress: () => ALL_PAGES });
  } finally {
    live.close();
  }
}

/** For a database that will not be read in place: locked, damaged, or left mid-transaction by a crash. */
function recoverCopy(path: string, copy: string): boolean {
  const stamp = liveStamp(path);
  for (const suffix of ["", ...LOGS])
    if (statOf(path + suffix)?.isFile()) writeNew(copy + suffix, chunksOf(path + suffix));
  if (liveStamp(path) !== stamp) return false;
  const recovered = new Database(copy);
  try {
    recovered.pragma("wal_checkpoint(truncate)");
    return true;
  } catch {
    return false;
  } finally {
    recovered.close();
  }
}

/** Every committed transaction and no other, as one file. */
export function readDatabase({ sink, store }: Reader, path: string): Promise<Partial<FileState>> {
  return store.withScratch(async (folder) => {
    let copy = join(folder, "backup");
    const isBackedUp =
      typeof raw(path) === "string" &&
      (await backUp(path, copy).then(
        () => true,
        () => false,
      ));
    if (!isBackedUp && !recoverCopy(path, (copy = join(folder, "copy"))))
      return { racy: true, omitted: "is a database that is locked or damaged" };
    const pages = new Pages();
    return { content: await putFile(sink, copy, pages.add), database: pages.digest() };
  });
}

/** What is wrong with a database that nobody else has open. */
export function integrityFault(path: string): string | undefined {
  const database = new Database(path, { fileMustExist: true });
  try {
    const verdict = String(database.pragma("integrity_check(1)", { simple: true }));
    return verdict === "ok" ? undefined : verdict;
  } catch (error) {
    if (error instanceof Database.SqliteError) return error.message;
    throw error;
  } finally {
    database.close();
  }
}
