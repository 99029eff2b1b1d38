import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { Failure, messageOf, Refused } from "../../../base/errors.ts";
import { DIGEST_ONLY } from "../../../capture/files/content.ts";
import { isRealFolder, shown } from "../../../capture/files/paths.ts";
import { NONE, substanceOf } from "../../../capture/files/state.ts";
import { ImageStore } from "../../../capture/files/store.ts";
import { Checkpoints, type Scope as FileScope } from "../../../capture/files/project/checkpoints.ts";
import { Records } from "../../../capture/files/project/records.ts";
import { stateDigestOf } from "../../../capture/files/project/replica.ts";
import type { Snapshot } from "../../../capture/files/project/scan.ts";
import { extentOf } from "../../../capture/files/project/scope.ts";
import type { Evidence } from "../../../oracle/assess.ts";
import type {
  Executor,
  Execution,
  KindParts,
  Outcome,
  Prepared,
  Rehearsal,
  Scope,
  Spec,
  PendingEffect,
} from "../kind.ts";

export const pathText = z
  .string()
  .min(1)
  .max(4096)
  .refine((text) => !text.includes("\0"), "must not hold a NUL");

export const scopeOfPath = (path: string): Scope => ["file", ...path.split("/").filter(Boolean)];

/** A restored image. */
export interface Copy {
  /** Stands for the scope's root. */
  root: string;
  /** What it held when it was restored, by the paths under `root`. */
  restored: Snapshot;
  look: () => Promise<{ snapshot: Snapshot; stateDigest: string }>;
}

/** What the kinds that act on files, repositories and SQLite databases share: a checkpoint is their image. */
export abstract class OnFiles<S extends Spec, Saved> implements Executor<S, Saved> {
  readonly #checkpoints: Checkpoints;
  protected readonly store: ImageStore;

  constructor(protected readonly parts: KindParts) {
    const { settings, ledger } = parts;
    this.#checkpoints = new Checkpoints({ home: settings.home, ledger, settings });
    this.store = new ImageStore(settings.home);
  }

  /** With `touches` relative to `root`, so that it fits a copy too. */
  protected abstract scopeOf(spec: S): FileScope;
  /** Throws unless the live resource is one that this kind can work on. */
  protected abstract check(spec: S): void;
  protected abstract rehearse(spec: S, copy: Copy): Promise<Omit<Rehearsal<Saved>, "before" | "evidence">>;
  abstract execute(prepared: Prepared<S, Saved>, execution: Execution): Promise<void>;

  async prepare({ spec, action }: PendingEffect<S>): Promise<Rehearsal<Saved>> {
    this.check(spec);
    const { evidence, stateDigest: before } = await this.#checkpoints.take({
      ...this.scopeOf(spec),
      action,
      drill: true,
    });
    assertWhole(evidence);
    return this.#withCopy(spec, action, before, async (copy) => ({
      ...(await this.rehearse(spec, copy)),
      before,
      evidence,
    }));
  }

  imageFault({ spec, action, before }: Prepared<S, Saved>): Promise<string | undefined> {
    return this.#withCopy(spec, action, before, async () => undefined).catch(messageOf);
  }

  /** A digest does not say where its root is, so a folder that was swapped for a link has to be caught here. */
  async liveState({ spec }: Prepared<S, Saved>): Promise<string> {
    const scope = this.scopeOf(spec);
    return isRealFolder(scope.root) ? this.#checkpoints.stateDigest(scope) : "moved";
  }

  async outcome(prepared: Prepared<S, Saved>): Promise<Outcome> {
    const { ledger } = this.parts;
    const action = await ledger.action(prepared.action);
    if (!action || action.status === "failed") return "not-applied";
    if (await this.isDone(prepared)) {
      await this.#checkpoints.finish(action.id);
      return "applied";
    }
    if ((await this.liveState(prepared)) === prepared.before) {
      await ledger.journal.resolve(action.id, { outcome: "not-applied" });
      return "not-applied";
    }
    // Some of the difference may be someone else's, so it goes on record as in doubt.
    await this.#checkpoints.discard(action.id);
    return "diverged";
  }

  async close(): Promise<void> {
    await this.#checkpoints.close();
    await this.store.close();
  }

  protected async isDone(prepared: Prepared<S, Saved>): Promise<boolean> {
    return (await this.liveState(prepared)) === prepared.after;
  }

  /**
   * The last look before the change. The checkpoint is taken again so that it dates from now. The
   * changes to `named` are this action's, even while another run has a command open.
   */
  protected async retake({ spec, action, before }: Prepared<S, Saved>, named?: string[]) {
    this.check(spec);
    const scope = { ...this.scopeOf(spec), ...(named && { touches: named, literal: true, opaque: true }) };
    const taken = isRealFolder(scope.root) && (await this.#checkpoints.take({ ...scope, action }));
    if (!taken || taken.stateDigest !== before) throw new Failure("what it acts on changed during the commit");
    return taken.intent;
  }

  #withCopy<T>(spec: S, action: string, stateDigest: string, work: (copy: Copy) => Promise<T>): Promise<T> {
    return this.store.withScratch(async (scratch) => {
      const [live, root] = [this.scopeOf(spec), join(scratch, "root")];
      const look = async (at = root) => {
        const extent = extentOf({ ...live, root: at }, this.store.home);
        const maxBytes = this.parts.settings.maxImageBytes;
        const snapshot = await new Records(this.store).scan({ extent, maxBytes }, DIGEST_ONLY);
        return { snapshot, stateDigest: stateDigestOf(extent, snapshot) };
      };
      mkdirSync(root);
      await this.#checkpoints.restoreInto(action, root);
      const restored = await look();
      if (restored.stateDigest === stateDigest) return work({ root, restored: restored.snapshot, look });
      const odd = firstDifference((await look(live.root)).snapshot, live.root, restored.snapshot, root);
      throw new Refused(
        `The image of ${shown(odd ?? live.root)} does not restore to the same state in a scratch folder. It may be or hold a socket, a file that cannot be saved, or a repository that points to another place.`,
      );
    });
  }
}

function firstDifference(live: Snapshot, liveRoot: string, copy: Snapshot, copyRoot: string): string | undefined {
  const inCopy = (key: string) => copy.get(copyRoot + key.slice(liveRoot.length)) ?? NONE;
  return [...live]
    .find(([key, state]) => key !== liveRoot && substanceOf(state) !== substanceOf(inCopy(key)))?.[0]
    .replace("//", "/");
}

function assertWhole({ hazards }: Evidence): void {
  const gaps = hazards.filter(({ kind }) => kind === "uncaptured").map(({ reason }) => reason);
  if (gaps.length > 0) throw new Refused(`Its undo cannot be proved: ${gaps.join("; ")}.`);
}
