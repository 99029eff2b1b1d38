import type { ActionFilter } from "../../../capture/resource.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import { withState } from "../../../recovery/action-state.ts";
import { BelayCommand, sinceOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { graded, print, printJsonList } from "../../output.ts";
import { eachAction } from "../../paging.ts";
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

async function log(options: GlobalOptions & ActionFilter): Promise<void> {
  await using workspace = new Workspace(options);
  const [matching, ledger] = [await search(workspace, options), await workspace.ledger()];
  const actions = (async function* () {
    for await (const action of matching) yield await withState(ledger, action);
  })();
  if (options.json) return await printJsonList("", actions, "");
  let found = false;
  for await (const action of actions) {
    const status = graded(action.state) + " ".repeat("partly-undone".length - action.state.length);
    print([[formatTime(action.at), action.run, action.id, status, gist(action)].join("  ")]);
    found = true;
  }
  if (!found) print(["No action matches."]);
}

export const command = new BelayCommand("log")
  .description("find actions by table, row and time")
  .option("--table <table>", "with or without its schema")
  .option("--key <key>", "a row's key: 42, or order_id=42,line=1")
  .addOption(sinceOption("only from this time on"))
  .examples("log --table orders --since 10m", "log --table orders --key 42")
  .runs(log);
