// Any layer reports what it measured here, and the metrics and traces listen. Outside a gateway, nobody does.
import { AsyncLocalStorage } from "node:async_hooks";
import { channel } from "node:diagnostics_channel";

export const IMAGE_KINDS = ["postgres", "s3", "files", "tool", "dump"] as const;

export interface Captured {
  kind: (typeof IMAGE_KINDS)[number];
  bytes: number;
}

export interface Delay {
  entry: string;
  stage: "classify" | "capture" | "proof" | "record";
  seconds: number;
}

type Judged = Record<"run" | "verdict" | "band", string>;

/** Its times are those of `performance.now()`. */
export interface TimedAction extends Judged {
  entry: string;
  stages: { stage: Delay["stage"]; start: number; end: number }[];
}

export const captures = channel("belay:captured");
export const delays = channel("belay:delay");
export const timedActions = channel("belay:action");

/** A migration is one action of thousands of stages. */
const MOST_STAGES = 100;

export const noteCaptured = (kind: Captured["kind"], bytes: number): void => captures.publish({ kind, bytes });

const ofRequest = new AsyncLocalStorage<Stopwatch>();

/** Times the work of Belay's own that one agent waits for, one action after another. */
export class Stopwatch {
  #stages: TimedAction["stages"] = [];
  #judged: Judged[] = [];
  #running = 0;
  #isOver = false;

  constructor(private readonly entry: string) {}

  /** That of the request under way, if it has one. */
  static for(entry: string): Stopwatch {
    return ofRequest.getStore() ?? new Stopwatch(entry);
  }

  /** For a request that is one stage as a whole. Following it slows every promise, so that is done only for traces. */
  static timeRequest<T>(entry: string, stage: Delay["stage"], work: () => Promise<T>): Promise<T> {
    const stopwatch = new Stopwatch(entry);
    return stopwatch.time(stage, timedActions.hasSubscribers ? () => ofRequest.run(stopwatch, work) : work);
  }

  async time<T>(stage: Delay["stage"], work: () => Promise<T>): Promise<T> {
    if (this.#isOver) [this.#stages, this.#isOver] = [[], false];
    const start = performance.now();
    this.#running++;
    try {
      return await work();
    } finally {
      const end = performance.now();
      this.#running--;
      delays.publish({ entry: this.entry, stage, seconds: (end - start) / 1000 });
      if (timedActions.hasSubscribers && this.#stages.length < MOST_STAGES) this.#stages.push({ stage, start, end });
      this.#publish();
    }
  }

  /** The stages so far belong to no later action, as after a read or a rollback. */
  end(): void {
    this.#isOver = true;
  }

  noteVerdict(judged: Judged): void {
    if (timedActions.hasSubscribers) this.#judged.push(judged);
    this.#publish();
  }

  #publish(): void {
    if (this.#running > 0 || this.#judged.length === 0) return;
    for (const judged of this.#judged) timedActions.publish({ entry: this.entry, stages: this.#stages, ...judged });
    [this.#stages, this.#judged] = [[], []];
  }
}
