import type { Hazard } from "../../../oracle/effect.ts";
import { digestsIn, putDocument, type Sink } from "../content.ts";
import type { State } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { scan, type ScanOptions, type Snapshot } from "./scan.ts";
import type { Extent } from "./scope.ts";

export interface Terms {
  extent: Extent;
  maxBytes: number;
  background: boolean;
  encloses?: boolean;
  /** When the action could begin, where that is known to be later than the start of its checkpoint. */
  startedAt?: number;
  /** The hazards that were foreseen, which the measured ones replace. */
  foreseen: Hazard[];
}

export interface Checkpoint extends Terms {
  action: string;
  recordedAt: number | null;
  /** Null once it is closed. */
  snapshot: string | null;
}

type Row = Pick<Checkpoint, "action" | "recordedAt" | "snapshot"> & { terms: string };

const SELECT = "select action, recorded_at as recordedAt, snapshot, terms from checkpoint";
const MOST_SCANS = 4;

const decode = ({ terms, ...row }: Row): Checkpoint => ({ ...row, ...JSON.parse(terms) });

function isSame(snapshot: Snapshot, known: Snapshot): boolean {
  if (snapshot.size !== known.size) return false;
  for (const [key, state] of snapshot) {
    const earlier = known.get(key);
    if (state !== earlier && JSON.stringify(state) !== JSON.stringify(earlier)) return false;
  }
  return true;
}

/** Checkpoints and stat caches, as the store keeps them. Whatever writes is for inside `store.commit`. */
export class Records {
  readonly #digests = new WeakMap<Snapshot, string>();

  constructor(readonly store: ImageStore) {}

  find(action: string): Checkpoint | undefined {
    const row = this.store.sql<Row>(`${SELECT} where action = ?`).get(action);
    return row && decode(row);
  }

  /** Oldest first. */
  open(): Checkpoint[] {
    return this.store.sql<Row>(`${SELECT} where snapshot is not null order by taken_at`).all().map(decode);
  }

  recordedSince(time: number): string[] {
    return this.store.sql<string>("select action from checkpoint where recorded_at >= ?").pluck().all(time);
  }

  roots(): string[] {
    const roots = this.store.sql<string>("select distinct root from checkpoint").pluck().all();
    return roots.map((root) => JSON.parse(root));
  }

  load(digest: string): Snapshot {
    const snapshot = new Map(this.store.document<[string, State][]>(digest));
    this.#digests.set(snapshot, digest);
    return snapshot;
  }

  cached({ top }: Extent): Snapshot | undefined {
    const cache = this.store.sql<string>("select snapshot from stat_cache where root = ?").pluck();
    const digest = cache.get(JSON.stringify(top));
    try {
      return digest === undefined ? undefined : this.load(digest);
    } catch {
      return undefined;
    }
  }

  scan(options: Omit<ScanOptions, "store" | "sink">, sink: Sink = this.store): Promise<Snapshot> {
    return scan({ ...options, store: this.store, sink });
  }

  /** Most snapshots equal the one before, and so need not be written. */
  put(snapshot: Snapshot, known: Snapshot | undefined): string {
    const digest = known && isSame(snapshot, known) ? this.#digests.get(known) : undefined;
    return digest ?? putDocument(this.store, [...snapshot]);
  }

  /** Looks, and commits what `look` says to, unless an erasure meanwhile may have taken images that it relied on. */
  async commitAfter<T>(look: () => Promise<{ result: T; write: () => void }>): Promise<T> {
    for (let scans = 0; scans < MOST_SCANS; scans++) {
      const { generation } = this.store;
      const { result, write } = await look();
      if (this.store.commit(() => this.store.generation === generation && (write(), true))) return result;
    }
    throw new Error("images were being erased throughout");
  }

  add(action: string, snapshot: string, terms: Terms): void {
    const { root, top, takenAt } = terms.extent;
    const insert = this.store.sql("insert or replace into checkpoint values (?, ?, ?, null, ?, ?)");
    insert.run(action, JSON.stringify(top ?? root), takenAt, snapshot, JSON.stringify(terms));
  }

  cache({ top }: Extent, snapshot: string): void {
    if (top === null) return;
    this.store.sql("insert or replace into stat_cache values (?, ?, ?)").run(JSON.stringify(top), snapshot, Date.now());
  }

  /** Keeps every image that these states mention until the action's images are erased. */
  hold(action: string, states: unknown): void {
    const insert = this.store.sql("insert or ignore into hold values (?, ?)");
    for (const digest of new Set(digestsIn(JSON.stringify(states)))) insert.run(action, digest);
  }

  markStarted(action: string, at: number): void {
    this.store.sql("update checkpoint set terms = json_set(terms, '$.startedAt', ?) where action = ?").run(at, action);
  }

  markRecorded(action: string): void {
    this.store.sql("update checkpoint set recorded_at = ? where action = ?").run(Date.now(), action);
  }

  close(action: string): void {
    this.store.sql("update checkpoint set snapshot = null where action = ?").run(action);
  }

  drop(action: string): void {
    this.store.sql("delete from checkpoint where action = ?").run(action);
  }
}
