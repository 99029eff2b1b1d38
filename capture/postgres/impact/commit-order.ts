// Tells from a row's transaction id whether it was committed while some damage stood.

/** A transaction, by its full 64-bit id. */
export interface Writer {
  id: number;
  /** In microseconds, where the server tracks commit times. */
  committedAt: number | null;
}

/** One of the run's transactions, an undo or a redo. */
export interface Commit extends Writer {
  n: number;
  beginsDamage: boolean;
  subtransactions: number[];
  /** Its snapshot: nothing from `xmax` on had ended, and nor had those that are `open`. */
  xmax: number;
  open: number[];
  flaw: "restored" | "wrapped" | "no-snapshot" | "old-snapshot" | null;
}

export type Timing = "during" | "overlapping" | "unsure" | "outside";

const SUREST_FIRST: Timing[] = ["during", "overlapping", "unsure"];

export const hasUsableIds = ({ flaw }: Commit): boolean => flaw !== "restored" && flaw !== "wrapped";

function sideOf(writer: Writer, commit: Commit): "before" | "unsure" | "overlapping" | "after" {
  if (!hasUsableIds(commit)) return "unsure";
  const { id, committedAt } = writer;
  const isLater = committedAt === null || commit.committedAt === null ? undefined : committedAt > commit.committedAt;
  if (isLater === false) return "before";
  if (id >= commit.xmax) return id < commit.id ? "overlapping" : "after";
  if (isLater || commit.open.includes(id)) return "overlapping";
  // A snapshot does not list subtransactions, so this may be a savepoint in one of the open transactions.
  return commit.open.some((open) => open < id) ? "unsure" : "before";
}

function timingWithin(writer: Writer, began: Commit, ended: Commit | undefined): Timing {
  const [start, end] = [sideOf(writer, began), ended ? sideOf(writer, ended) : "before"];
  if (start === "before" || end === "after") return "outside";
  if (start === "unsure") return "unsure";
  // Whether or not it was a savepoint, a writer that is unsure at the end had begun to write by then.
  return start === "overlapping" || end === "overlapping" ? "overlapping" : "during";
}

export class CommitOrder {
  readonly #byNumber: Map<string, Commit>;
  readonly #own: Set<number>;
  /** Those with which some row's damage began. */
  readonly beginnings: Commit[];

  constructor(commits: Commit[]) {
    this.#byNumber = new Map(commits.map((commit) => [String(commit.n), commit]));
    this.#own = new Set(commits.filter(hasUsableIds).flatMap(({ id, subtransactions }) => subtransactions.concat(id)));
    this.beginnings = commits.filter(({ beginsDamage }) => beginsDamage);
  }

  /** No lower id needs looking at, unless its commit time is after `firstTime`. Null if ids say nothing. */
  get firstId(): number | null {
    if (!this.beginnings.every(hasUsableIds)) return null;
    return this.beginnings.reduce((first, { xmax, open }) => Math.min(first, xmax, ...open), Infinity);
  }

  get firstTime(): number | null {
    const times = this.beginnings.flatMap(({ committedAt, flaw }) => (flaw === "no-snapshot" && committedAt) || []);
    return times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : null;
  }

  /** Each span is "BEGAN/ENDED", in the commits' numbers. A row that `isRewritten` may be older than its id. */
  timingOf(writer: Writer, spans: string[], isRewritten: boolean): Timing {
    if (this.#own.has(writer.id) && !isRewritten) return "outside";
    const timings = spans.map((span) => {
      const [began, ended] = span.split("/").map((n) => this.#byNumber.get(n));
      if (!began) throw new Error(`the damage ${span} has no commit`);
      if (isRewritten) return sideOf(writer, began) === "before" ? "outside" : "unsure";
      return timingWithin(writer, began, ended);
    });
    return SUREST_FIRST.find((timing) => timings.includes(timing)) ?? "outside";
  }
}
