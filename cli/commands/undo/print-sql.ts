import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { stripVTControlCharacters } from "node:util";
import { UsageError } from "../../../base/errors.ts";
import { comment } from "../../../capture/postgres/undo/script/text.ts";
import { databaseOf } from "../../../oracle/effect.ts";
import { scriptUndo } from "../../../recovery/undo-script.ts";
import type { UndoOptions } from "../../../recovery/undo.ts";
import { print, warn } from "../../output.ts";
import { outsideLines, scriptHeader } from "../../views/undo-script.ts";
import { planLines } from "../../views/undo.ts";
import type { Workspace } from "../../workspace.ts";

/** It has no name, so that the rows in it are gone however the process ends. */
async function openSpool(): Promise<FileHandle> {
  const path = join(tmpdir(), `belay-script-${randomUUID()}`);
  const spool = await open(path, "wx+", 0o600);
  await unlink(path);
  return spool;
}

/** The script goes to a file first: a slow reader then holds no transaction open, and a failure prints none of it. */
export async function printSql(workspace: Workspace, request: UndoOptions, { json = false }): Promise<number> {
  if (json) throw new UsageError("--print-sql prints SQL, so it takes no --json. For a plan in JSON, use --dry-run.");
  const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];
  await using spool = await openSpool();
  const plan = await scriptUndo(ledger, resources, request, (text) => spool.appendFile(text));

  if (plan.blocked) {
    print(planLines(plan), process.stderr);
    warn("No script was printed. Mend the conflicts, or decide them with --resolve or --on-conflict.");
    return 3;
  }
  for (const line of outsideLines(plan)) warn(line);
  if (plan.actions === 0) {
    warn(`No script was printed: there is nothing to ${request.direction} in the database.`);
    return 0;
  }
  const header = scriptHeader(plan, request, await workspace.database(databaseOf(plan)));
  process.stdout.write(header.map((line) => comment(stripVTControlCharacters(line))).join(""));
  await pipeline(spool.createReadStream({ start: 0, autoClose: false }), process.stdout, { end: false });
  return 0;
}
