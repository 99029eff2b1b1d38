import { inFull, noOffers, type Offers, type ShortReport } from "../../../capture/postgres/proof/compiled-proofs.ts";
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
  readonly #offers = noOffers();

  constructor(
    private readonly internal: InternalQueries,
    private readonly shared: Offers,
  ) {}

  has(pattern: string): boolean {
    return this.#offersFor(pattern).length > 0;
  }

  /** Until it has had an offer, a connection tries those to others, if the database vouched for them at its login. */
  #offersFor(pattern: string): CompiledProof[] {
    const isVouched = ({ stamp, routine }: CompiledProof) => this.internal.routines[stamp] === routine;
    return this.#offers.get(pattern) ?? this.shared.get(pattern)?.filter(isVouched) ?? [];
  }

  /** Undefined if the general proof has to decide. */
  async prove(pattern: string, drills: boolean): Promise<ProofReport | undefined> {
    try {
      for (const offer of this.#offersFor(pattern)) {
        const answer = await this.internal.callRoutine<ShortReport>(offer, drills);
        const report = answer && inFull(offer, answer);
        if (report) return report;
      }
    } catch (error) {
      // Someone may have dropped the routine, which other patterns can share.
      if (!(error instanceof Skipped)) for (const offers of [this.#offers, this.shared]) offers.clear();
      throw error;
    }
    return undefined;
  }

  /** False if it is known already, and so has just declined. */
  take(pattern: string, offer: CompiledProof): boolean {
    const known = this.#offersFor(pattern);
    if (known.some(({ routine, stamp }) => routine === offer.routine && stamp === offer.stamp)) return false;
    const latest = [offer, ...known.filter(({ routine }) => routine !== offer.routine)].slice(0, MOST_TRIED);
    for (const offers of [this.#offers, this.shared]) offers.set(pattern, latest);
    return true;
  }
}
