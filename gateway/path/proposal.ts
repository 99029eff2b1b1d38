import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Evidence } from "../../oracle/assess.ts";
import type { Effect } from "../../oracle/effect.ts";
import type { HoldTerms } from "./hold.ts";

/** What an entry has found out about an action: enough for a verdict. */
export interface Proposal extends Evidence {
  effects: Effect[];
  /** It changes no lasting data, but a freeze stops it all the same: a write to a scratch database, part of an upload. */
  writes?: boolean;
  /** Asks the ledger itself what blocks writes, where an answer a quarter of a second old would not do. */
  fresh?: boolean;
}

/** An action that asks to go ahead. */
export interface Submission extends Proposal {
  /** Given where the action has been named already. */
  id?: string;
  statements: string[];
  /** What did not happen, should it be refused: "the statement did not run". */
  notDone: string;
  /** Adds what only the entry knows: a ground for a stricter verdict, or an approval that was spent on it earlier. */
  amend?: (record: ActionRecord) => ActionRecord | Promise<ActionRecord>;
  /** A digest of the request, by which the retry of an action with an unknown outcome is recognised. */
  digest?: () => string;
  /** The first attempt may have been another run's. */
  retriesAnyRun?: boolean;
  /** What a person signs for. Without terms no approval is spent, and a hold that is recorded becomes a block. */
  whenHeld?: (record: ActionRecord) => HoldTerms | undefined | Promise<HoldTerms | undefined>;
}
