import type { Expression, SelectQueryBuilder } from "kysely";
import { Failure } from "../../base/errors.ts";
import type { Store, Tables } from "./tables.ts";

/** The server of a shared ledger is gone, or cannot write. */
export class LedgerUnreachable extends Failure {
  constructor(cause: string) {
    super(`The ledger cannot be reached: ${cause}`);
  }
}

/** Short texts for every process on a shared ledger, the sender included. One that is not connected misses them. */
export interface Signals {
  send(signal: string): Promise<void>;
  /** Returns the way to stop. */
  listen(listener: (signal: string) => void): () => void;
}

type Actions = SelectQueryBuilder<Tables, "action", object>;

/** All that differs between SQLite and Postgres. In both, transactions that can write run one at a time. */
export interface Storage {
  store: Store;
  /** The file in the home that keeps the chain's head. */
  anchor: string;
  /** Whether gateways with other homes may be using it. Only then has it `signals`. */
  isShared: boolean;
  signals?: Signals;
  /** Empties these tables, the chain included, and has `fill` write rows that bring their own positions. */
  refill: (transaction: Store, tables: readonly string[], fill: () => Promise<void>) => Promise<void>;
  /** Narrows actions to those that have all these words. The index gives them in the order of `position`. */
  withWords: (actions: Actions, words: string[]) => { query: Actions; position: Expression<number> };
  /** Frees the space of what was erased. */
  scrub: () => Promise<unknown>;
  close: () => Promise<void>;
}
