import type { Stats } from "node:fs";
import { basename, join } from "node:path";
import { breathe, DIGEST_ONLY, putDocument } from "../content.ts";
import { otherThanFile, readFile, UNREADABLE, unreadFile } from "../observe.ts";
import type { Reader } from "../store.ts";
import { isDenied, isMissing, isRealFolder, namesIn, statOf } from "../paths.ts";
import { type FileState, inodeOf, ownedAs, type State } from "../state.ts";
import { commonDirOf, gitKey, isGitDir, isPlainFile } from "../git/layout.ts";
import { type Listing, objectNames } from "../git/objects.ts";
import { readRef, refNames } from "../git/refs.ts";
import { isSidecar, logsOf, SIDECAR, stampWith } from "../sqlite/read.ts";
import { type Extent, isNamed } from "./scope.ts";

/** By path, or by git key. A folder comes before what it holds. */
export type Snapshot = Map<string, State>;

export const BULKY = "node_modules";
export const FOR_SIZE = "is left out for its size";
export const OVER_LIMIT = "does not fit within BELAY_MAX_IMAGE_BYTES";
const OUT_OF_TIME = "could not be saved in the time that a command can wait";
export const MOST_ENTRIES = 250_000;
const LARGEST_UNNAMED_BYTES = 512 * 2 ** 20;
const LONGEST_READ_MS = 25_000;

export class TooManyFiles extends Error {}

export interface ScanOptions extends Reader {
  extent: Extent;
  maxBytes: number;
  /** An earlier snapshot, whose files need not be read again while their stamps last. */
  known?: Snapshot;
  /** `known` is from before an action: what has changed since is always read, and what it left out stays out. */
  isSequel?: boolean;
}

interface Found {
  path: string;
  file: FileState;
  known: State | undefined;
  /** Where its state goes, and under what name. */
  into: Map<string, State>;
  key: string;
}

class Scan {
  readonly #snapshot: Snapshot = new Map();
  readonly #files: Found[] = [];
  readonly #linked = new Map<string, { names: string[]; count: number }>();
  readonly #objects = new Map<string, Map<string, State>>();
  /** By inode, the folders that the action may have moved without their being saved. */
  readonly #omitted = new Set<number | undefined>();
  #retries = 0;

  constructor(private readonly options: ScanOptions) {
    for (const state of options.isSequel ? (options.known?.values() ?? []) : [])
      if (state.type === "folder" && state.omitted === FOR_SIZE) this.#omitted.add(inodeOf(state));
  }

  async run(): Promise<Snapshot> {
    const { parents, starts } = this.options.extent;
    for (const path of parents) {
      const stats = statOf(path);
      if (stats?.isDirectory() && isRealFolder(path)) this.#snapshot.set(path, otherThanFile(path, stats));
    }
    for (const path of starts) {
      const stats = isRealFolder(join(path, "..")) ? statOf(path) : undefined;
      if (stats?.isDirectory()) await this.#walk(path, stats);
      else if (stats && !isSidecar(path)) this.#add(path, stats, logsOf(path));
    }
    await this.#readFiles();
    this.#noteLinks();
    this.#listObjects();
    return this.#snapshot;
  }

  #add(path: string, stats: Stats, logs: Stats[]): void {
    if (!stats.isFile()) return void this.#snapshot.set(path, otherThanFile(path, stats));
    this.#addFile(path, stats, logs, this.#snapshot, path, this.options.known?.get(path));
    if (stats.nlink === 1) return;
    const inode = `${stats.dev} ${stats.ino}`;
    if (!this.#linked.get(inode)?.names.push(path)) this.#linked.set(inode, { names: [path], count: stats.nlink });
  }

  #addFile(path: string, stats: Stats, logs: Stats[], into: Found["into"], key: string, known: State | undefined) {
    const isUnchanged = known?.type === "file" && !known.racy && !known.links && !known.shared;
    const file =
      isUnchanged && !known.omitted && known.stamp === stampWith(stats, logs) ? known : unreadFile(stats, logs);
    into.set(key, file);
    if (this.#files.push({ path, file, known, into, key }) > MOST_ENTRIES) throw new TooManyFiles();
  }

  /** `gitDir` is the repository that the folder is part of. */
  async #walk(folder: string, stats: Stats, gitDir?: string): Promise<void> {
    const { extent, store } = this.options;
    if (folder === store.home || extent.foreign.includes(folder)) return;
    if (this.#snapshot.size > MOST_ENTRIES) throw new TooManyFiles();
    const omit = (omitted: string) =>
      void this.#snapshot.set(folder, { type: "folder", ...ownedAs(stats), omitted, inode: stats.ino });
    if (basename(folder) === BULKY && folder !== extent.root) return omit(FOR_SIZE);
    // A new folder may get the inode of one that was deleted.
    if (this.#omitted.has(stats.ino) && stats.birthtimeMs < extent.takenAt - 25) return omit(FOR_SIZE);
    this.#snapshot.set(folder, otherThanFile(folder, stats));
    const folders: [string, Stats][] = [];
    try {
      const names = namesIn(folder);
      const wasGitDir = this.options.isSequel && this.options.known?.has(gitKey(folder, "repository"));
      if (isGitDir(folder, names) || (wasGitDir && isGitDir(".git", names))) this.#addRepository((gitDir = folder));
      const hasLogs = names.some((name) => SIDECAR.test(name));
      for (const name of names) {
        const path = `${folder}/${name}`;
        if ((gitDir && !isPlainFile(path.slice(gitDir.length + 1))) || (hasLogs && isSidecar(path))) continue;
        const found = statOf(path);
        if (found?.isDirectory()) folders.push([path, found]);
        else if (found) this.#add(path, found, hasLogs ? logsOf(path) : []);
      }
    } catch (error) {
      // What vanishes mid-walk is seen by a second look.
      if (isMissing(error) && this.#retries++ < 100) return this.#walk(folder, stats, gitDir);
      if (!isDenied(error)) throw error;
      return omit(UNREADABLE);
    }
    await breathe();
    for (const [path, found] of folders) await this.#walk(path, found, gitDir);
  }

  #addRepository(gitDir: string): void {
    const { sink, store, known } = this.options;
    this.#snapshot.set(gitKey(gitDir, "repository"), { type: "repository" });
    for (const name of refNames(gitDir)) {
      const ref = readRef(sink, gitDir, name);
      if (ref.type === "ref") this.#snapshot.set(gitKey(gitDir, name), ref);
    }
    const [index, key] = [statOf(join(gitDir, "index")), gitKey(gitDir, "index")];
    if (index?.isFile()) this.#addFile(join(gitDir, "index"), index, [], this.#snapshot, key, known?.get(key));

    const listed = known?.get(gitKey(gitDir, "repository"))?.objects;
    const listing = listed?.gitDir === gitDir ? store.find(listed.listing) : undefined;
    const knownObjects = new Map<string, State>(JSON.parse(listing?.toString() ?? "[]"));
    const objects = new Map<string, State>();
    this.#objects.set(gitDir, objects);
    for (const name of objectNames(gitDir)) {
      const path = `${gitDir}/objects/${name}`;
      const stats = statOf(path);
      if (stats?.isFile()) this.#addFile(path, stats, [], objects, name, knownObjects.get(name));
    }
  }

  /** What the action names comes first, and then the small, so that the limits cost as few files as they can. */
  async #readFiles(): Promise<void> {
    const { extent, maxBytes, isSequel } = this.options;
    const deadline = Date.now() + LONGEST_READ_MS;
    let room = maxBytes;
    let files = this.#files;
    const isCrowded = files.reduce((sum, { file }) => sum + file.size, 0) > room;
    if (!isCrowded) files = files.filter(({ file }) => file.content === null);
    const ranked = files.map((found) => ({ ...found, named: isNamed(extent, found.path) }));
    ranked.sort((a, b) => Number(b.named) - Number(a.named) || a.file.size - b.file.size);
    for (const { path, file, known, into, key, named } of ranked) {
      const earlier = known?.type === "file" && known.stamp === file.stamp ? known : undefined;
      const read =
        earlier && !earlier.racy && !earlier.omitted ? { ...earlier, links: undefined, shared: undefined } : undefined;
      let omitted: string | undefined;
      if (isSequel && earlier?.omitted) omitted = earlier.omitted;
      else if (file.size > room) omitted = OVER_LIMIT;
      else if (!read && !named && file.size > LARGEST_UNNAMED_BYTES) omitted = FOR_SIZE;
      else if (!read && Date.now() > deadline) omitted = OUT_OF_TIME;
      if (!omitted) room -= file.size;

      let state: State;
      if (read && (!omitted || isSequel)) state = read;
      else if (!omitted) state = await readFile(this.options, path, file, key.endsWith("//index"));
      else if (isSequel && !earlier?.omitted)
        state = await readFile(
          { ...this.options, sink: DIGEST_ONLY },
          path,
          { ...file, omitted },
          key.endsWith("//index"),
        );
      else state = { ...file, content: null, database: undefined, staged: undefined, omitted };
      if (state.type === "none") into.delete(key);
      else into.set(key, state);
    }
  }

  #noteLinks(): void {
    for (const { names, count } of this.#linked.values()) {
      for (const [at, name] of names.entries()) {
        const file = this.#snapshot.get(name);
        // A few neighbours are enough to find the file again, and keep a thousand names from costing a million.
        const links = [...new Set([...names.slice(0, 8), ...names.slice(Math.max(0, at - 4), at + 5)])].filter(
          (other) => other !== name,
        );
        if (file?.type === "file")
          this.#snapshot.set(name, { ...file, links, ...(count > names.length && { shared: true }) });
      }
    }
  }

  #listObjects(): void {
    const listings = new Map(
      [...this.#objects].map(([gitDir, files]) => [gitDir, putDocument(this.options.sink, [...files] as Listing)]),
    );
    for (const own of listings.keys()) {
      const gitDir = commonDirOf(own);
      const listing = listings.get(gitDir);
      if (listing) this.#snapshot.set(gitKey(own, "repository"), { type: "repository", objects: { gitDir, listing } });
    }
  }
}

export const scan = (options: ScanOptions): Promise<Snapshot> => new Scan(options).run();
