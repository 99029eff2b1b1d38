import type { Values } from "../../undo-plan.ts";
import { isBelow, shown } from "../paths.ts";
import type { State } from "../state.ts";
import { parseGitKey } from "../git/layout.ts";

export function nounOf(key: string): string {
  const name = parseGitKey(key)?.name;
  if (name === undefined) return "file";
  return name === "HEAD" || name.startsWith("refs/") ? "git ref" : "git record";
}

/** Its path for a person, from the root if it is in it. */
export function nameOf(key: string, root?: string): string {
  const path = key
    .replace(/\/\/objects\/.*/, "/objects")
    .replace(/\/\/repository$/, "")
    .replace("//", "/");
  if (path === root) return ".";
  return shown(root !== undefined && root !== "/" && isBelow(path, root) ? path.slice(root.length + 1) : path);
}

export function valuesOf(state: State): Values | null {
  if (state.type === "none") return null;
  const values: Values = { type: state.type };
  if ("mode" in state) values.mode = state.mode.toString(8).padStart(4, "0");
  if (state.type === "link") values.to = shown(state.to);
  if (state.type === "objects") values.complete = String(state.complete);
  if (state.type === "ref") values.value = shown(state.value);
  if (state.type !== "file") return values;
  const type = state.staged ? "index" : state.database ? "database" : "file";
  const digest = state.staged ?? state.database ?? state.content?.slice(1);
  return { ...values, type, size: String(state.size), digest: digest?.slice(0, 12) ?? null };
}
