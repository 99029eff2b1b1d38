import type { ClassificationCache, Doubted } from "../classify/cache.ts";
import { reportField } from "../wire/report.ts";
import type { BackendConnection } from "./backend-connection.ts";
import type { InternalQueries } from "./internal-queries.ts";

const OUTDATED = "BL002";
const SAVEPOINT = '"belay/guard"';

interface Parts {
  internal: InternalQueries;
  classifications: ClassificationCache;
}

/**
 * Goes in front of a statement whose verdict is too old to trust, and fails if the catalog no longer says what that
 * rested on. No Sync comes between the two, so Postgres then skips the statement and all that was sent behind it.
 */
export class Guard {
  /** The statement was skipped, and has to be classified again once the guard has been cleared. */
  failed = false;

  /** In a block, a savepoint keeps the guard's error from ending the transaction. */
  constructor(
    private readonly connection: BackendConnection,
    private readonly parts: Parts,
    { basis }: Doubted,
    private readonly inBlock: boolean,
  ) {
    const { internal } = parts;
    if (inBlock) internal.commandInBatch(`savepoint ${SAVEPOINT}`);
    internal.callInBatch("expect-answers", basis, (error) => {
      this.failed = reportField(error, "C") === OUTDATED;
      return this.failed;
    });
    if (inBlock) internal.commandInBatch(`release ${SAVEPOINT}`);
  }

  /** Leaves the session as it was before the guard. */
  async clear(): Promise<void> {
    const { internal, classifications } = this.parts;
    classifications.forget();
    await this.connection.settle();
    if (this.connection.replies.batchOpen) await internal.sync();
    if (!this.inBlock) return;
    internal.commandInBatch(`rollback to ${SAVEPOINT}`);
    internal.commandInBatch(`release ${SAVEPOINT}`);
    await internal.sync();
  }
}
