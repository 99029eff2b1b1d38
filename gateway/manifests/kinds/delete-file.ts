import { basename, dirname, join, relative } from "node:path";
import { z } from "zod";
import { Refused, UsageError } from "../../../base/errors.ts";
import { counted, shellWord } from "../../../base/text.ts";
import { liesIn, shown, statOf } from "../../../capture/files/paths.ts";
import { inFolder, remove, removeTree, syncFolder } from "../../../capture/files/write.ts";
import { parseGitKey } from "../../../capture/files/git/layout.ts";
import { strayIn } from "../../../capture/files/git/strays.ts";
import { isDatabaseFile, isSidecar, sidecarsOf } from "../../../capture/files/sqlite/read.ts";
import type { Execution, KindDefinition, Prepared } from "../kind.ts";
import { ownPaths } from "../own-paths.ts";
import { type Copy, OnFiles, pathText, scopeOfPath } from "./on-files.ts";

const spec = z.strictObject({ kind: z.literal("delete-file"), path: pathText });
type Deletion = z.infer<typeof spec>;
/** The git folders that go with it. */
type Saved = string[] | null;

/** A log that outlived its database would be replayed into the next one of that name. */
function erase(path: string): void {
  const logs = isDatabaseFile(path) ? sidecarsOf(path) : [];
  removeTree(path);
  logs.forEach(remove);
  inFolder(dirname(path), () => syncFolder(dirname(path)));
}

function assertNoStrays(gitDirs: readonly string[]): void {
  const stray = gitDirs.map(strayIn).find(Boolean);
  if (stray) throw new Refused(`${stray}. Move it, or prepare its deletion first.`);
}

class DeleteFile extends OnFiles<Deletion, Saved> {
  protected scopeOf({ path }: Deletion) {
    return { root: dirname(path), touches: [basename(path)], narrow: true, literal: true };
  }

  protected check({ path }: Deletion): void {
    if (!statOf(path)) throw new UsageError(`There is nothing at ${shown(path)} to delete.`);
    if (isSidecar(path)) throw new UsageError(`${shown(path)} is part of a SQLite database. Name the database.`);
    if (ownPaths(this.parts.settings).some((own) => liesIn(own, path)))
      throw new Refused(`${shown(path)} holds Belay's own files.`);
  }

  protected async rehearse({ path }: Deletion, { root, restored, look }: Copy) {
    const copy = join(root, basename(path));
    const live = (key: string) => join(path, relative(copy, key));
    const gitDirs = [...new Set([...restored.keys()].flatMap((key) => parseGitKey(key)?.gitDir ?? []))].map(live);
    assertNoStrays(gitDirs);
    erase(copy);
    const inner = [...restored.keys()].filter((key) => key !== copy && !parseGitKey(key));
    const what = restored.get(copy)?.type ?? "file";
    const subject = `${what} ${shown(path)}${what === "folder" ? `, with ${counted(inner.length, "path")} in it` : ""}`;
    return {
      scopes: [scopeOfPath(path)],
      after: (await look()).stateDigest,
      effects: [{ tool: "shell", op: "delete", subject, path }],
      reaches: inner.map((key) => ({ op: "delete", path: live(key) })),
      saved: gitDirs,
    };
  }

  async execute(prepared: Prepared<Deletion, Saved>, { gatekeeper, record }: Execution): Promise<void> {
    assertNoStrays(prepared.saved ?? []);
    await gatekeeper.begin(record, await this.retake(prepared));
    erase(prepared.spec.path);
  }
}

export const deleteFile: KindDefinition<Deletion> = {
  name: "delete-file",
  entry: "shell",
  resource: () => "project",
  spec,
  describe: ({ path }) => `rm -r ${shellWord(shown(path))}`,
  locate: (given, place) => ({ ...given, path: place(given.path, "keep") }),
  foresee: ({ path }) => [{ tool: "shell", op: "delete", subject: shown(path), path }],
  open: async (parts) => new DeleteFile(parts),
};
