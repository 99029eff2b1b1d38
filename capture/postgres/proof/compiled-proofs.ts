import { LRUCache } from "lru-cache";
import type { Change } from "../images/changes.ts";
import type { CompiledProof, ProofReport } from "./proof.ts";

/** What a compiled proof says. It answers only when all is well, so it has little to say. */
export interface ShortReport extends Pick<ProofReport, "drilled" | "signs"> {
  stamp: string;
  /** The rows that Postgres counted for each of the tables. */
  counted: number[];
  images: [table: number, step: number, oldBytes: number | null, newBytes: number | null][];
}

const MOST_TABLES = 16;
const FIRST_TRY = 8;
const OPERATIONS = ["inserted", "deleted", "updated"] as const;

const noChange = (step: number, { table, layout, schema, name, parents }: CompiledProof["tables"][number]): Change => ({
  step,
  table,
  layout,
  schema,
  name,
  parents,
  inserted: 0,
  updated: 0,
  deleted: 0,
  truncated: null,
  incomplete: false,
  bytes: 0,
});

/** The last part of a compiled proof's witness. Undefined unless each table has as many images as it had writes. */
export function inFull(
  proof: CompiledProof,
  { stamp, counted, images, drilled, signs }: ShortReport,
): ProofReport | undefined {
  if (stamp !== proof.stamp) return undefined;
  const changes: Change[] = [];
  const unseen = [...counted];
  for (const [table, step, oldBytes, newBytes] of images) {
    const index = proof.tables.findIndex((one) => one.table === table);
    const facts = proof.tables[index];
    if (!facts || (oldBytes ?? newBytes) === null) return undefined;
    unseen[index] = (unseen[index] ?? 0) - 1;
    let change = changes.findLast((one) => one.table === table && one.step === step);
    if (!change) changes.push((change = noChange(step, facts)));
    change[oldBytes === null ? "inserted" : newBytes === null ? "deleted" : "updated"]++;
    change.bytes += (oldBytes ?? 0) + (newBytes ?? 0);
  }
  if (unseen.some((rows) => rows !== 0)) return undefined;
  return {
    changes,
    drilled,
    signs,
    drillFailure: null,
    missed: [],
    outside: [],
    tampered: false,
    catalogs: {},
    unvetted: [],
    missingPrivileges: [],
  };
}

/** Offers of routines, by what the transactions' statements were to write. */
export type Offers = LRUCache<string, CompiledProof[]>;

export const noOffers = (): Offers => new LRUCache({ maxSize: 100_000, sizeCalculation: (_, key) => key.length + 500 });

/** Finds the combinations of writes that keep taking the general proof, and has a routine compiled for each. */
export class CompiledProofs {
  /** Those that any connection was offered last. */
  readonly offers = noOffers();
  readonly #seen = new LRUCache<string, { proofs: number; due: number }>({ max: 1000 });
  #compiling: Promise<unknown> = Promise.resolve();

  constructor(private readonly compile: (changes: readonly Change[]) => Promise<unknown>) {}

  noteGeneralProof(changes: readonly Change[]): void {
    if (changes.length === 0 || changes.length > MOST_TABLES) return;
    const kinds = changes.map((change) => `${change.table} ${OPERATIONS.filter((name) => change[name] > 0).join()}`);
    const key = kinds.toSorted().join(";");
    const seen = this.#seen.get(key) ?? { proofs: 0, due: FIRST_TRY };
    this.#seen.set(key, seen);
    if (++seen.proofs < seen.due) return;
    // Some transactions never fit a compiled routine, so the tries grow rare. One that fails costs only speed.
    seen.due += Math.min(3 * seen.due, 2000);
    this.#compiling = this.#compiling.then(() => this.compile(changes)).catch(() => {});
  }

  async close(): Promise<void> {
    await this.#compiling;
  }
}
