import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../../base/errors.ts";
import type { Settings } from "../../../base/settings.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import { DIGEST_ONLY, type Sink } from "../content.ts";
import { landing, namesIn, shown } from "../paths.ts";
import { ImageStore } from "../store.ts";
import { JOURNAL_LEASE } from "../../journal/driver.ts";
import type { Ending } from "./authorship.ts";
import { evidenceFor, gapsIn } from "./evidence.ts";
import { Finisher } from "./finish.ts";
import { sweep } from "./prune.ts";
import { type Checkpoint, Records } from "./records.ts";
import { Replica, stateDigestOf } from "./replica.ts";
import type { CheckpointRequest, Finished, Scope, Taken } from "./request.ts";
import { MOST_ENTRIES, type Snapshot, TooManyFiles } from "./scan.ts";
import { type Extent, extentOf, narrowed } from "./scope.ts";

export type { CheckpointRequest, Finished, Scope, Taken } from "./request.ts";

export interface CheckpointParts {
  home: string;
  ledger: Ledger;
  settings: Pick<Settings, "maxImageBytes" | "retentionMs">;
}

/** An agent that goes on so soon has left a person little time to edit what its last command named. */
const AT_ONCE_MS = 30_000;
/** File times lag the clock by up to a kernel tick. */
const TICK_MS = 12;
const CROWDED = `holds more than ${MOST_ENTRIES.toLocaleString("en")} files`;

/** Saves a project before an action, and works out afterwards what the action did to it. */
export class Checkpoints {
  #opened?: Records;

  constructor(private readonly parts: CheckpointParts) {}

  get #records(): Records {
    return (this.#opened ??= new Records(new ImageStore(this.parts.home)));
  }

  /** Writes nothing to the ledger. Follow it with `Gatekeeper.begin`, or with `discard` if the action is refused. */
  async take(request: CheckpointRequest): Promise<Taken> {
    const { action, background = false, encloses, drill: drills = false } = request;
    const records = this.#records;
    const { store } = records;
    const { extent, snapshot, gaps } = await records.commitAfter(async () => {
      const seen = await this.#look(extentOf(request, store.home), store);
      const result = { ...seen, gaps: gapsIn(store, seen.extent, seen.snapshot) };
      const digest = records.put(seen.snapshot, seen.known);
      const maxBytes = this.parts.settings.maxImageBytes;
      const write = () => {
        records.add(action, digest, {
          extent: seen.extent,
          maxBytes,
          background,
          encloses,
          foreseen: result.gaps.foreseen,
          startedAt: Date.now(),
        });
        records.cache(seen.extent, digest);
      };
      return { result, write };
    });
    const evidence = await evidenceFor(store, extent, snapshot, { ...gaps, drills });
    if (drills) store.commit(() => records.markStarted(action, Date.now()));
    // Only its time will show a write to what was left out.
    if (gaps.omitted.length > 0) await sleep(Math.max(0, extent.takenAt + TICK_MS - Date.now()));
    return {
      evidence,
      intent: { action, kind: "project", intent: null, changes: [], detached: true },
      get stateDigest() {
        return stateDigestOf(extent, snapshot);
      },
    };
  }

  /** An action that has begun may have run, and is settled instead. */
  async discard(action: string): Promise<void> {
    const records = this.#records;
    if ((await this.parts.ledger.action(action))?.images === "kept") await this.#record(action, () => "unheard", true);
    else records.store.commit(() => records.drop(action));
  }

  /** Settles the action, from any process. Undefined if it has no open checkpoint. */
  finish(action: string, startedAt?: number): Promise<Finished | undefined> {
    const records = this.#records;
    if (startedAt) records.store.commit(() => records.markStarted(action, startedAt));
    const staysOpen = records.find(action)?.background === true;
    return this.#record(action, ({ recordedAt }) => (staysOpen && recordedAt ? "unheard" : "reported"), !staysOpen);
  }

  /** Whether an open action is seen to have changed nothing so far. */
  async isUntouched(action: string): Promise<boolean> {
    return (await new Finisher(this.parts.ledger, this.#records).peek(action))?.length === 0;
  }

  /** Settles the runs' actions whose `finish` will never come: those in `only`, or else all that are open. */
  async finishOpen(runs: string[], only?: readonly string[]): Promise<Finished[]> {
    const { ledger, settings } = this.parts;
    const endingOf = ({ extent }: Checkpoint) => (Date.now() - extent.takenAt < AT_ONCE_MS ? "implied" : "unheard");
    const finished: Finished[] = [];
    for (const { action } of this.#records.open().filter((open) => only?.includes(open.action) ?? true)) {
      const { run = "" } = (await ledger.action(action)) ?? {};
      const result = runs.includes(run) && (await this.#record(action, endingOf, true));
      if (result) finished.push(result);
    }
    // Where only hooks run, there is no gateway to do this.
    const isKept = async (action: string) => (await ledger.action(action))?.images === "kept";
    if (!only) await sweep(this.#records.store, new Date(Date.now() - settings.retentionMs), isKept);
    return finished;
  }

  /**
   * Builds the saved state in an empty folder, which stands for the root. Symbolic links are made as they were, so
   * an absolute one leads back to the live files.
   */
  async restoreInto(action: string, folder: string): Promise<void> {
    const records = this.#records;
    const checkpoint = records.find(action);
    if (!checkpoint?.snapshot) throw new Failure(`Action ${action} has no open checkpoint.`);
    if (namesIn(folder).length > 0) throw new Failure(`${shown(folder)} is not empty.`);
    const snapshot = records.load(checkpoint.snapshot);
    const replica = new Replica(records.store, checkpoint.extent.root, landing(folder));
    await replica.build(snapshot);
    replica.detachWorktrees(snapshot);
  }

  /** A digest of the scope's state. It does not depend on where the root is, nor on any saved file's times. */
  async stateDigest(scope: Scope): Promise<string> {
    const { extent, snapshot } = await this.#look(extentOf(scope, this.#records.store.home), DIGEST_ONLY);
    return stateDigestOf(extent, snapshot);
  }

  async close(): Promise<void> {
    await this.#opened?.store.close();
    this.#opened = undefined;
  }

  async #look(extent: Extent, sink: Sink): Promise<{ extent: Extent; snapshot: Snapshot; known?: Snapshot }> {
    const records = this.#records;
    const known = records.cached(extent);
    try {
      const snapshot = await records.scan({ extent, known, maxBytes: this.parts.settings.maxImageBytes }, sink);
      return { extent, snapshot, known };
    } catch (error) {
      if (!(error instanceof TooManyFiles)) throw error;
      if (extent.top !== null) return this.#look(narrowed(extent, records.store.home, CROWDED), sink);
      const refused = [...extent.refused, ...extent.starts.map((path) => ({ path, why: CROWDED }))];
      return { extent: { ...extent, starts: [], parents: [], refused }, snapshot: new Map() };
    }
  }

  async #record(action: string, endingOf: (checkpoint: Checkpoint) => Ending, closes: boolean) {
    const [{ ledger }, records] = [this.parts, this.#records];
    const checkpoint = records.find(action);
    if (!checkpoint?.snapshot) return undefined;
    const finisher = new Finisher(ledger, records);
    return ledger.withLease(JOURNAL_LEASE, () => finisher.record(action, endingOf(checkpoint), closes));
  }
}
