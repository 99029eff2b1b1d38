import { resourceOfDatabase } from "../base/database-settings.ts";
import { Refused } from "../base/errors.ts";
import { postgres } from "../capture/postgres/resource.ts";
import type { Resources } from "../capture/registry.ts";
import type { Resource } from "../capture/resource.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { refuseIfDeferred, refuseIfFenced } from "./fence/guard.ts";
import { partsOf } from "./manifests.ts";
import type { Undoable, UndoOptions } from "./undo-options.ts";
import { planUndo } from "./undo.ts";

const OUTCOME = "No script was printed";

/**
 * Writes the database's part of an undo as a script, which must be thrown away if this fails or the plan is blocked.
 * `elsewhere` are the ids of the other resources that have something to take back.
 */
export async function scriptUndo(
  ledger: Ledger,
  resources: Resources,
  options: UndoOptions,
  write: (text: string) => Promise<void>,
) {
  await refuseIfFenced(ledger, OUTCOME);
  const parts = await partsOf(ledger, options);
  if (parts) {
    const actions = parts.map(({ id }) => id).join(", ");
    throw new Refused(`${OUTCOME}: a manifest's actions are taken back one at a time. Name each in turn: ${actions}.`);
  }
  let database: Resource | undefined;
  let elsewhere: string[] = [];
  const scripting: Undoable = {
    sync: () => resources.sync(ledger),
    findActions: (...values) => resources.findActions(...values),
    applyUndo: (request) => resources.applyUndo(request),
    disconnect: (runs) => resources.disconnect(runs),
    async planUndo(request) {
      const changed = await ledger.resourcesToReverse(request, request.direction);
      const [named] = /^\w+(?=:)/.exec(request.selection?.tables?.[0] ?? "") ?? [];
      const ids = [...(named ? [resourceOfDatabase(named.toLowerCase())] : []), ...changed.toSorted(), postgres.id];
      database = ids.map((id) => resources.get(id)).find((resource) => resource?.scriptUndo !== undefined);
      if (!database?.scriptUndo)
        throw new Refused(`${OUTCOME}: only a database can be undone by a script. Set BELAY_BACKEND_URL.`);
      await refuseIfDeferred(ledger, request, OUTCOME);
      elsewhere = changed.filter((id) => id !== database?.id);
      return database.scriptUndo(request, write);
    },
  };
  const plan = await planUndo(ledger, scripting, options);
  return { ...plan, elsewhere, resource: database?.id };
}
