import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { raw } from "../paths.ts";
import type { FileState, State } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { writeNew } from "../write.ts";
import { Overtaken } from "../../journal/driver.ts";
import { ALL_PAGES, liveStamp } from "./read.ts";

const LONGEST_WAIT_MS = 5000;
const RETRY_MS = 50;

/** Whether it got the lock. The library reports a database that was busy from the start as a backup of no pages. */
async function copyOver(image: Database.Database, path: string, stamp: string, deadline: number): Promise<boolean> {
  let isLocked = false;
  function progress(): number {
    if (!isLocked && liveStamp(path) !== stamp) throw new Overtaken();
    if (isLocked && Date.now() > deadline) throw new Error("another program keeps the database locked");
    isLocked = true;
    return ALL_PAGES;
  }
  return (await image.backup(path, { progress })).totalPages > 0;
}

/**
 * Writes the image into the live database as one transaction, so that programs which have it open see all of it or
 * none. False if SQLite cannot take either file for a database, which leaves replacing the file.
 */
export async function overwriteDatabase(
  store: ImageStore,
  path: string,
  current: State,
  wanted: FileState,
): Promise<boolean> {
  const { content } = wanted;
  if (current.type !== "file" || content === null || typeof raw(path) !== "string") return false;
  if (current.database === wanted.database) return true;
  return store.withScratch(async (folder) => {
    writeNew(join(folder, "image"), store.chunks(content), { durable: false });
    const image = new Database(join(folder, "image"));
    try {
      for (const deadline = Date.now() + LONGEST_WAIT_MS; Date.now() < deadline; await sleep(RETRY_MS))
        if (await copyOver(image, path, current.stamp, deadline)) return true;
      throw new Error("another program keeps the database locked");
    } catch (error) {
      if (error instanceof Database.SqliteError && /^SQLITE_(NOTADB|CORRUPT)/.test(error.code)) return false;
      throw error;
    } finally {
      image.close();
    }
  });
}
