import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { TableName } from "../../../oracle/effect.ts";
import type { Connections } from "../connections.ts";
import { call, inTransaction } from "../query.ts";
import { changesAnything, inverseOf } from "./stored-inverse.ts";
import { droppedDebris, forget } from "./partial-snapshot.ts";
import type { Snapshot } from "./recipe.ts";
import { quoted, Script } from "./script.ts";

export interface IndexChange {
  drops: boolean;
  /** The index that is dropped, or the table that gets one. */
  relation: TableName;
  run: string;
  record: ActionRecord;
}

const NOTHING: Snapshot = { recipes: [], fingerprints: {} };
const REASON = "it cannot run in a transaction, so its inverse was recorded without a drill";

/** CREATE and DROP INDEX CONCURRENTLY commit by themselves, so their inverse is recorded from Belay's own connection. */
export async function aroundIndexChange<Result>(
  connections: Connections,
  change: IndexChange,
  send: () => Promise<Result>,
): Promise<Result> {
  const {
    drops,
    relation: { schema, name },
    run,
  } = change;
  const relation = [schema ?? "", name].map(quoted).join(".");
  const ask = <Answer>(task: "indexes" | "index-ids", besides: string[] = []): Promise<Answer> =>
    connections.use((client) => call(client, "schema_task", { task, relation, besides }));

  async function record(before: Snapshot, after: Snapshot): Promise<void> {
    forget(before, droppedDebris(before, after));
    const inverse = inverseOf(new Script(), before, after);
    if (!changesAnything(inverse)) return;
    await connections.use((client) =>
      inTransaction(client, async () => {
        await call(client, "schema_task", { task: "store", step: 0, summary: {}, inverse });
        await call(client, "save_action", run, "[]", { ...change.record, reasons: [REASON] }, null);
      }),
    );
  }

  if (drops) {
    // Ahead of it, so that no crash can lose the definition. Should the drop fail, undo finds nothing to do.
    await record(await ask("indexes"), NOTHING);
    return send();
  }
  const earlier = await ask<string[]>("index-ids");
  const result = await send();
  // A build that fails leaves an invalid index behind, and that is taken back too.
  await record(NOTHING, await ask("indexes", earlier));
  return result;
}
