// What the damage told others: the rows that it appended to logs, and what may have been sent without a record.
import type { ImpactRequest } from "../../impact.ts";
import { findTable, loadLayouts, rowChange } from "../images/layout.ts";
import { batchesOf, rowsOf } from "../query.ts";
import { oidsOf, type Undo } from "../undo/workspace.ts";

const WHOLE_ACTIONS = "which row a log's row is about: those of every action that changed a selected row are counted";

/** `names` are those to show for the live tables. Returns what it could not see. */
export async function findAnnouncements(
  { client, targets, unselected, lostLogs }: Undo,
  names: ReadonlyMap<number, string>,
  request: ImpactRequest,
): Promise<string[]> {
  const live = [...targets, ...unselected].flatMap(({ layouts }) => [...layouts.values()].map(({ layout }) => layout));
  const logs = new Map(
    [...live, ...(await loadLayouts(client, lostLogs))].map((layout) => {
      const oid = findTable(layout);
      return [layout.id, { ...layout, key: [], name: (typeof oid === "number" && names.get(oid)) || layout.name }];
    }),
  );
  const unseen = new Set<string>();
  const named = request.selection ? (request.selection.tables ? oidsOf(targets) : []) : null;
  for await (const rows of batchesOf<{ layout: string; new_row: string }>(client, "impact/log-rows", lostLogs, named)) {
    if (request.selection) unseen.add(WHOLE_ACTIONS);
    await request.onRows(
      rows.flatMap(({ layout, new_row }) => {
        const log = logs.get(layout);
        return log
          ? { finding: "announced", table: log.name, read: () => rowChange(log, { old_row: null, new_row }) }
          : [];
      }),
    );
  }

  const triggers = await rowsOf<{ trigger: string; channels: string[] }>(client, "impact/notifying-triggers");
  for (const { trigger, channels } of triggers) {
    const to = channels.length > 0 ? ` on channel ${channels.join(", ")}` : "";
    unseen.add(`the notifications that ${trigger} sent${to}: Postgres keeps no record of them`);
  }
  return [...unseen];
}
