import type { ActionFilter } from "../../../capture/resource.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import { graded, print, printJsonList } from "../../output.ts";
import { eachAction } from "../../paging.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { formatTime } from "../../time.ts";
import { gist } from "../../views/action.ts";
import { Workspace } from "../../workspace.ts";

/** Only the images know which rows an action changed, so a table or a key is looked up in the resources. */
async function search(workspace: Workspace, { table, key, since }: ActionFilter): Promise<AsyncIterable<Action>> {
  if (table === undefined && key === undefined) {
    const ledger = await workspace.freshLedger();
    return eachAction((paging) => ledger.actionsSince(since ?? new Date(0), paging));
  }
  const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];
  const ids = await resources.findActions({ table, key, since });
  await resources.sync(ledger);
  return (async function* () {
    for (const id of ids) {
      const action = await ledger.action(id);
      if (action) yield action;
    }
  })();
}

export async function log(options: GlobalOptions & ActionFilter): Promise<void> {
  await using workspace = new Workspace(options);
  const actions = await search(workspace, options);
  if (options.json) return await printJsonList("", actions, "");
  let found = false;
  for await (const action of actions) {
    const status = graded(action.status) + " ".repeat("committed".length - action.status.length);
    print([[formatTime(action.at), action.run, action.id, status, gist(action)].join("  ")]);
    found = true;
  }
  if (!found) print(["No action matches."]);
}
