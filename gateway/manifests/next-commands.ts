import type { ManifestView } from "./view.ts";

export type Purpose = "approve" | "execute" | "settle" | "undo" | "compensate" | "overwrite";

export interface NextCommand {
  purpose: Purpose;
  /** What follows `belay`. */
  words: string;
}

/** What a person can run next for a manifest. The first is the one that is due. */
export function nextCommands({ id, status, approval }: ManifestView): NextCommand[] {
  const commit = `commit ${id}`;
  if (status === "committed" || status === "partly-undone") return [{ purpose: "undo", words: `undo ${id}` }];
  if (status === "committing") return [{ purpose: "settle", words: commit }];
  if (status === "outstanding")
    return [
      { purpose: "compensate", words: commit },
      { purpose: "overwrite", words: `undo ${id} --dry-run` },
    ];
  if (status !== "prepared" || approval.status !== "pending") return [];
  const execute: NextCommand = { purpose: "execute", words: commit };
  return approval.signed < approval.needed
    ? [{ purpose: "approve", words: `approve ${approval.id}` }, execute]
    : [execute];
}
