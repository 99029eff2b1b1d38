import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { memoryFolder } from "./memory-folder.ts";

/** A folder that is removed when the test ends. */
export const scratchFolder = (): string => removedAfterTest(mkdtempSync(join(tmpdir(), "belay-test-")));

/** The same for a home or a cluster, whose many syncs cost least in memory. */
export const serverFolder = (): string => removedAfterTest(memoryFolder());

function removedAfterTest(folder: string): string {
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function scratchFile(name: string, content: string | Buffer): string {
  const file = join(scratchFolder(), name);
  writeFileSync(file, content);
  return file;
}
