import { existsSync, mkdtempSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const MEMORY = "/dev/shm";
const ROOM_NEEDED = 4 * 2 ** 30;

function hasRoom(): boolean {
  const { bavail, bsize } = statfsSync(MEMORY);
  return bavail * bsize > ROOM_NEEDED;
}

/** For a server's own files: in memory where there is room, so that nothing waits for a disk. The caller removes it. */
export const memoryFolder = (): string =>
  mkdtempSync(join(existsSync(MEMORY) && hasRoom() ? MEMORY : tmpdir(), "belay-test-"));
