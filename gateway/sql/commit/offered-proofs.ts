import { LRUCache } from "lru-cache";
import { inFull, type ShortReport } from "../../../capture/postgres/proof/compiled-proofs.ts";
import type { CompiledProof, ProofReport } from "../../../capture/postgres/proof/proof.ts";
import { Skipped } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";

/** The same statements do not always write alike: an upsert inserts or updates, and a delete may cascade. */
const MOST_TRIED = 3;

/**
 * The compiled proofs that general ones have offered on one connection, by what the transaction's statements were to
 * write. That is only a guess at which will fit: each routine sees for itself.
 */
export class OfferedProofs {
  readonly #offers = new LRUCache<string, CompiledProof[]>({
    maxSize: 100_000,
    sizeCalculation: (_, key) => key.length + 500,
  });

  constructor(private readonly internal: InternalQueries) {}

  has(pattern: string): boolean {
    return this.#offers.has(pattern);
  }

  /** Undefined if the general proof has to decide. */
  async prove(pattern: string, drills: boolean): Promise<ProofReport | undefined> {
    try {
      for (const offer of this.#offers.get(pattern) ?? []) {
        const answer = await this.internal.callRoutine<ShortReport>(offer, drills);
        const report = answer && inFull(offer, answer);
        if (report) return report;
      }
    } catch (error) {
      // Someone may have dropped the routine, which other patterns can share.
      if (!(error instanceof Skipped)) this.#offers.clear();
      throw error;
    }
    return undefined;
  }

  /** False if it is known already, and so has just declined. */
  take(pattern: string, offer: CompiledProof): boolean {
    const known = this.#offers.get(pattern) ?? [];
    if (known.some(({ routine, stamp }) => routine === offer.routine && stamp === offer.stamp)) return false;
    this.#offers.set(
      pattern,
      [offer, ...known.filter(({ routine }) => routine !== offer.routine)].slice(0, MOST_TRIED),
    );
    return true;
  }
}
