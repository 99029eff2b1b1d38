import { dirname, join } from "node:path";
import pLimit from "p-limit";
import type { Ledger } from "../../../ledger/ledger.ts";
import { DIGEST_ONLY, type Sink } from "../content.ts";
import { observePath } from "../observe.ts";
import { depthOf, liesIn, shown, statOf } from "../paths.ts";
import { restorePath } from "../restore.ts";
import { identityOf, same, type State } from "../state.ts";
import { ImageStore } from "../store.ts";
import { inFolder, remove, syncFolder } from "../write.ts";
import { commonDirOf, isRefList, parseGitKey, pathOfKey } from "../git/layout.ts";
import { missingObjects } from "../git/objects.ts";
import { lockedError } from "../git/refs.ts";
import { observeGit, restoreGit, saveObjects } from "../git/targets.ts";
import {
  type Change,
  type Driver,
  type Label,
  type Move,
  type Ongoing,
  type Outcome,
  Overtaken,
} from "../../journal/driver.ts";
import { keyOf } from "./authorship.ts";
import { Finisher } from "./finish.ts";
import { nameOf, nounOf, valuesOf } from "./labels.ts";
import { holdsOnlyBulk, Obstacles } from "./obstacles.ts";
import { eraseImages, sweep } from "./prune.ts";
import { Records } from "./records.ts";
import { textPatch } from "./text-patch.ts";

/** Beyond any path's depth. */
const GIT_STAGE = 100_000;

/** Files, repositories and databases are one resource, since each can take another's place, or lie inside it. */
export class ProjectDriver implements Driver<State> {
  readonly #store: ImageStore;
  readonly #records: Records;
  readonly ongoing: Ongoing<State>;
  readonly #inTurn = pLimit(1);
  #roots: string[] = [];
  #rootsReadAt = 0;

  constructor(home: string, ledger: Ledger) {
    this.#store = new ImageStore(home);
    this.#records = new Records(this.#store);
    const finisher = new Finisher(ledger, this.#records);
    this.ongoing = {
      peek: (action) => finisher.peek(action),
      record: async (action, closes) => {
        await finisher.record(action, "unheard", closes);
      },
    };
  }

  observe(target: string, sink: Sink = DIGEST_ONLY): Promise<State> {
    const [key, reader] = [keyOf(target), { store: this.#store, sink }];
    const git = parseGitKey(key);
    return git ? observeGit(reader, git) : observePath(reader, key);
  }

  identity = identityOf;
  values = valuesOf;

  patch(target: string, before: State, after: State): string[] | undefined {
    return textPatch(this.#store, keyOf(target), before, after);
  }

  /** An identity is the content already. */
  async holds(): Promise<boolean> {
    return false;
  }

  sequence({ before }: Change<State>): number {
    return before.span?.[1] ?? 0;
  }

  async obstacles(moves: Move<State>[]) {
    return new Obstacles(this.#store, moves).find();
  }

  /** Removals go from the inside out, and the rest from the outside in. Refs are the innermost of all. */
  stage({ target, wanted }: Move<State>): number {
    const key = keyOf(target);
    const name = parseGitKey(key)?.name;
    const depth = name === undefined ? depthOf(key) : GIT_STAGE + Number(name !== "repository");
    return wanted.type === "none" ? -depth : depth;
  }

  /** It runs for every move before any is made, so what would stop one of them is found here. */
  async keep(move: Move<State>, action: string): Promise<State> {
    const { target, current, wanted, known, changes } = move;
    const [store, git] = [this.#store, parseGitKey(keyOf(target))];
    if (git && statOf(`${join(git.gitDir, git.name)}.lock`)) throw lockedError(join(git.gitDir, git.name));
    this.#verify(wanted);
    const span = move.direction === "redo" ? changes[0]?.before.span : undefined;
    const recorded = changes.at(-1)?.after;
    const isWhole = current.type !== "repository" && (current.type !== "file" || this.#hasImage(recorded));
    if (recorded && isWhole && same(recorded, current) && !span) return recorded;

    return this.#records.commitAfter(async () => {
      const result = { ...(await this.observe(target, store)), span };
      if (!same(result, current)) throw new Overtaken();
      // A database may have been checkpointed meanwhile, and a hard link is known only from a snapshot.
      const twin = known.findLast((state) => state.type === "file" && same(state, current));
      if (result.type === "file" && twin?.type === "file") result.links = twin.links;
      if (git && result.type !== "none" && result.type !== "objects")
        result.objects = await saveObjects({ store, sink: store }, commonDirOf(git.gitDir));
      return { result, write: () => this.#records.hold(action, result) };
    });
  }

  #hasImage(state: State | null | undefined): boolean {
    return state?.type === "file" && !state.omitted && state.content !== null && this.#store.has(state.content);
  }

  /** Reading a chunk checks it against its digest. */
  #verify(wanted: State): void {
    const files = wanted.objects ? missingObjects(this.#store, wanted.objects).map(([, file]) => file) : [];
    for (const file of wanted.type === "file" ? [wanted, ...files] : files)
      if (file.content !== null && !file.omitted) for (const _chunk of this.#store.chunks(file.content));
  }

  /** In turn, so that each of a file's hard links finds those that came back before it. */
  restore(move: Move<State>): Promise<State> {
    return this.#inTurn(() => this.#restore(move));
  }

  async #restore({ target, current, wanted }: Move<State>): Promise<State> {
    const key = keyOf(target);
    const [git, restoring] = [parseGitKey(key), { store: this.#store, durable: true }];
    const now = await this.observe(target);
    // These two change as the other moves in their repository are made.
    const isDerived = git !== undefined && (git.name === "repository" || wanted.type === "objects");
    if (!isDerived && same(now, wanted)) return wanted;
    if (!isDerived && !same(now, current)) throw new Overtaken();
    if (now.type === "folder" && wanted.type === "none" && holdsOnlyBulk(key)) return wanted;
    if (now.type === "folder" && wanted.type === "none" && isRefList(`${key}/refs`)) remove(`${key}/refs`);
    if (git) await restoreGit(restoring, git, now, wanted);
    else {
      await restorePath(restoring, key, now, wanted);
      inFolder(dirname(key), () => syncFolder(dirname(key)));
    }
    // A database's other users may write again at once, and SQLite vouches for its own transaction.
    const isLive = wanted.type === "file" && wanted.database && now.type === "file" && now.database;
    if (!isDerived && !isLive && wanted.type !== "socket" && !same(await this.observe(target), wanted))
      throw new Error("it came back changed");
    return wanted;
  }

  async outcome(): Promise<Outcome<State>> {
    return { outcome: "unknown", reason: "only its checkpoint can tell" };
  }

  async erase(actions: string[], why?: "expired" | "forgotten"): Promise<void> {
    eraseImages(this.#store, actions, why === "forgotten");
  }

  sweep(before: Date, isKept: (action: string) => Promise<boolean>): Promise<void> {
    return sweep(this.#store, before, isKept);
  }

  label(target: string): Label {
    const key = keyOf(target);
    const find = () => this.#roots.find((root) => liesIn(pathOfKey(key), root));
    if (find() === undefined && Date.now() > this.#rootsReadAt + 1000) {
      this.#roots = this.#records.roots().toSorted((a, b) => b.length - a.length);
      this.#rootsReadAt = Date.now();
    }
    const root = find() ?? dirname(pathOfKey(key));
    return { noun: nounOf(key), place: shown(root), key: { path: nameOf(key, root) } };
  }

  close(): Promise<void> {
    return this.#store.close();
  }
}
