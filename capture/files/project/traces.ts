import { basename, dirname, join, relative } from "node:path";
import { liesIn, statOf } from "../paths.ts";
import type { State } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { isIgnored } from "../git/ignore.ts";
import { enclosingRepository, parseGitKey, pathOfKey } from "../git/layout.ts";
import { logsOf } from "../sqlite/read.ts";
import type { Pair } from "./difference.ts";
import type { Checkpoint } from "./records.ts";

/** A person is unlikely to save a file just as a command starts or ends. */
const MOMENT_MS = 5000;
/** A program writes the files that belong together within this time. */
const TOGETHER_MS = 1000;
const LARGEST_SOURCE_BYTES = 2 ** 20;

const CACHES =
  /^(__pycache__|node_modules|\.(\w+_cache|cache|next|nuxt|turbo|gradle|tox|venv|svelte-kit|parcel-cache|nyc_output|terraform)|.+\.egg-info)$/;
/** Some projects keep sources under these names, so they count only if they are new or ignored. */
const OUTPUTS = /^(dist|build|_build|out|target|obj|bin|coverage|htmlcov|vendor|venv|deps|generated|test-results)$/;
const PRODUCTS = /\.(o|a|so|pyc|class|tsbuildinfo|log|(js|css)\.map)$|^\.(coverage|eslintcache)$/;
const LOCK_FILES = /\.lockb?$|-lock\.(json|yaml)$|^go\.sum$/;
const MANIFESTS = /^(package\.json|Cargo\.toml|pyproject\.toml|go\.mod|Gemfile|composer\.json|Pipfile)$/;

/** The last time at which a path can have changed. What is gone changed the folder that held it. */
function changedAt(path: string): number {
  const stats = statOf(path);
  if (!stats) return changedAt(dirname(path));
  return Math.max(stats.ctimeMs, ...(stats.isFile() ? logsOf(path).map(({ ctimeMs }) => ctimeMs) : []));
}

/** What shows that a change is an action's own, and not that of a person who was at work while it ran. */
export class Traces {
  readonly #outputs = new Map<string, boolean>();

  constructor(
    private readonly store: ImageStore,
    private readonly checkpoint: Checkpoint,
    private readonly changed: Map<string, Pair>,
    private readonly endedAt: number,
  ) {}

  /** `until` is a time by which the change had been made. */
  showAuthor(key: string, pair: Pair, until: number): boolean {
    const { extent, startedAt = extent.takenAt } = this.checkpoint;
    // A write tool has only its own paths saved.
    if (extent.top === null && !extent.opaque) return true;
    const [git, path] = [parseGitKey(key), key.replace("//", "/")];
    // A folder's time moves with each file in it, and one that holds someone's work is never removed.
    if (pair.before.type === "none" && pair.after.type === "folder") return true;
    const at = Math.min(until, changedAt(path));
    // It was made while the command waited at a prompt.
    if (at < startedAt - MOMENT_MS / 2) return false;
    if (at <= startedAt + MOMENT_MS) return true;
    if (git || /\/\.git(\/|$)/.test(key)) return extent.git !== undefined || this.#isNamed(pathOfKey(key), at);
    return this.#isNamed(key, at) || this.#isGenerated(key, at) || this.#isCheckedOut(at) || this.#isReformatted(pair);
  }

  #isNew(path: string): boolean {
    return this.changed.get(path)?.before.type === "none";
  }

  #isNamed(path: string, at: number): boolean {
    const { touches, root, opaque } = this.checkpoint.extent;
    const isLast = at >= this.endedAt - MOMENT_MS;
    return touches.some(
      (touch) =>
        touch !== root && liesIn(path, touch) && (this.#isNew(touch) || (isLast && (touch === path || !opaque))),
    );
  }

  #isGenerated(path: string, at: number): boolean {
    const { top, root } = this.checkpoint.extent;
    const [base, name] = [top ?? root, basename(path)];
    if (PRODUCTS.test(name) || LOCK_FILES.test(name)) return true;
    if (MANIFESTS.test(name))
      return [...this.changed.keys()].some(
        (other) => LOCK_FILES.test(basename(other)) && Math.abs(changedAt(other) - at) < TOGETHER_MS,
      );
    const steps = relative(base, path).split("/");
    return steps.some(
      (step, depth) =>
        CACHES.test(step) || (OUTPUTS.test(step) && this.#isOutput(base, join(base, ...steps.slice(0, depth + 1)))),
    );
  }

  #isOutput(base: string, folder: string): boolean {
    if (!this.#outputs.has(folder)) this.#outputs.set(folder, this.#isNew(folder) || isIgnored(base, folder));
    return this.#outputs.get(folder) === true;
  }

  /** git writes its index right after the files that it checks out. */
  #isCheckedOut(at: number): boolean {
    const { git, root } = this.checkpoint.extent;
    const repository = git && enclosingRepository(root);
    const index = repository ? statOf(join(repository.gitDir, "index")) : undefined;
    return index !== undefined && index.ctimeMs >= at && index.ctimeMs - at < TOGETHER_MS;
  }

  /** Only spacing, quotes and separators differ, as after a formatter. */
  #isReformatted({ before, after }: Pair): boolean {
    const wordsOf = (state: State) => {
      if (
        state.type !== "file" ||
        !state.content ||
        state.size > LARGEST_SOURCE_BYTES ||
        !this.store.has(state.content)
      )
        return undefined;
      return Buffer.concat([...this.store.chunks(state.content)])
        .toString("latin1")
        .replace(/[\s"',;()]+/g, "");
    };
    const isRewritten = before.type === "file" && after.type === "file" && before.mode === after.mode;
    const words = isRewritten ? wordsOf(before) : undefined;
    return words !== undefined && words === wordsOf(after);
  }
}
