// The lines in which two versions of a text file differ, for a person.
import { isUtf8 } from "node:buffer";
import { structuredPatch } from "diff";
import { bytesOf, digestOf } from "../content.ts";
import { statOf } from "../paths.ts";
import type { State } from "../state.ts";
import type { ImageStore } from "../store.ts";

/** No more than one chunk, so that its digest is that of its bytes. */
const LARGEST = 2 ** 20;
const MOST_LINES = 200;
const PATIENCE_MS = 100;

function textOf(store: ImageStore, path: string, state: State): string | undefined {
  if (state.type !== "file" || !state.content?.startsWith("b") || state.size > LARGEST) return undefined;
  const { content, size } = state;
  // What an action left has an image only once something else has saved it.
  const live = () => (statOf(path)?.size === size && statOf(path)?.isFile() ? bytesOf(path) : undefined);
  const bytes = store.find(content) ?? live();
  return bytes && digestOf("b", bytes) === content && isUtf8(bytes) && !bytes.includes(0)
    ? bytes.toString()
    : undefined;
}

/** As in a unified diff. Undefined unless both versions are text, and can still be read. */
export function textPatch(store: ImageStore, path: string, before: State, after: State): string[] | undefined {
  const old = textOf(store, path, before);
  const current = old === undefined ? undefined : textOf(store, path, after);
  if (old === undefined || current === undefined || old === current) return undefined;
  const patch = structuredPatch("", "", old, current, "", "", { context: 2, timeout: PATIENCE_MS });
  const lines = patch?.hunks.flatMap((hunk) => [`@@ line ${hunk.newStart}`, ...hunk.lines]);
  if (!lines || lines.length <= MOST_LINES) return lines;
  return [...lines.slice(0, MOST_LINES), `@@ and ${lines.length - MOST_LINES} more lines`];
}
