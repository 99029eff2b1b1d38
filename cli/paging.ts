import type { Paging } from "../ledger/actions/actions.ts";
import type { Action } from "../ledger/actions/records.ts";

const PAGE = 500;

/** Every action of a listing, with one page in memory at a time. */
export async function* eachAction(page: (paging: Paging) => Promise<Action[]>): AsyncGenerator<Action> {
  let actions: Action[] = [];
  do {
    actions = await page({ after: actions.at(-1)?.id, limit: PAGE });
    yield* actions;
  } while (actions.length === PAGE);
}
