// Follows foreign keys from the damaged rows to those that others have written.
import type pg from "pg";
import type { AffectedRow, ImpactRequest } from "../../impact.ts";
import { loadOutline, rowChange } from "../images/layout.ts";
import { batchesOf, call, rowsOf } from "../query.ts";
import { type Commit, CommitOrder, type Writer } from "./commit-order.ts";
import { unreadable } from "./damage.ts";

interface Referrer {
  relation: number;
  name: string;
  keys: number[];
}

const FLAWS: Record<NonNullable<Commit["flaw"]>, string> = {
  restored:
    "when rows were written: the database was dumped and restored since, which gave every row a new transaction id",
  wrapped: "when rows were written: transaction ids have gone all the way round since",
  "no-snapshot":
    "the order of transactions that overlapped an action recorded by an earlier Belay: they go by when they first wrote",
  "old-snapshot": "the order of what was committed during an action above READ COMMITTED: it counts as written since",
};

const FROZEN =
  "whether a row is from before transaction ids last wrapped around: a frozen one whose id has come round again counts as new";

const SAVEPOINTS =
  "whether some rows were written just before the damage, or in a savepoint of a transaction that committed after it";

async function followKeys(
  client: pg.Client,
  { relation, name, keys }: Referrer,
  { damaged, order, unseen }: { damaged: number[]; order: CommitOrder; unseen: Set<string> },
  request: ImpactRequest,
): Promise<void> {
  const table = { ...(await loadOutline(client, relation)), name };
  const rewriters = new Set((await rowsOf<Writer>(client, "impact/rewriters", relation)).map(({ id }) => id));
  const { firstId, firstTime } = order;
  const question = [relation, keys, damaged, firstId, firstTime];
  for await (const rows of batchesOf<Writer & { spans: string[]; new_row: string }>(
    client,
    "impact/referring-rows",
    ...question,
  )) {
    const found = rows.flatMap(({ spans, new_row, ...writer }): AffectedRow | [] => {
      const isRewritten = rewriters.has(writer.id);
      const timing = order.timingOf(writer, spans, isRewritten);
      if (timing === "outside") return [];
      if (timing === "unsure" && firstId !== null)
        unseen.add(
          isRewritten ? `when the rows of ${name} were written: ALTER TABLE has rewritten them since` : SAVEPOINTS,
        );
      const read = () => rowChange(table, { old_row: null, new_row });
      const finding = timing === "unsure" ? timing : "referencing";
      return { finding, table: name, overlapping: timing === "overlapping", read };
    });
    await request.onRows(found);
  }
}

/** Returns the tables that it read, and what it could not see. */
export async function findReferences(client: pg.Client, damaged: number[], request: ImpactRequest) {
  const referrers = await rowsOf<Referrer>(client, "impact/referring-tables", damaged);
  if (referrers.length === 0) return { read: [], unseen: [] };
  const order = new CommitOrder(await rowsOf<Commit>(client, "impact/commits"));
  const unseen = new Set(
    order.beginnings.flatMap(({ flaw, committedAt }) => {
      const isMadeUpFor = committedAt !== null && (flaw === "no-snapshot" || flaw === "old-snapshot");
      return flaw && !isMadeUpFor ? FLAWS[flaw] : [];
    }),
  );
  if (Number(await call(client, "newest_xid")) >= 2 ** 32) unseen.add(FROZEN);
  for (const referrer of referrers) {
    const reason = await unreadable(client, async () => {
      await followKeys(client, referrer, { damaged, order, unseen }, request);
      // Lets go of the table, so that a migration need not wait for the others to be read.
      await client.query("rollback to attempt");
    });
    if (reason) unseen.add(`the rows of ${referrer.name}, which could not be read: ${reason}`);
  }
  return { read: referrers.map(({ relation }) => relation), unseen: [...unseen] };
}
