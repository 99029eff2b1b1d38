import { Failure } from "../../base/errors.ts";
import { appendEntry, atomically } from "../chain/chain.ts";
import { type Home, needsHome, placeElsewhere, reside } from "../storage/residence.ts";
import type { Store, Tables } from "../storage/tables.ts";

/** `void` and `failed` changed nothing. `outstanding` failed, and some of what it did could not be taken back. */
export type ManifestStatus =
  "prepared" | "void" | "committing" | "committed" | "failed" | "compensated" | "outstanding";

/** `sent` is written first, so it means "perhaps". `diverged`: the resource is neither as before nor as expected. */
export type PartState = "waiting" | "sent" | "applied" | "not-applied" | "diverged" | "compensated";

export interface Part {
  kind: string;
  /** The id of the resource that it changes. */
  resource?: string;
  action: string;
  state: PartState;
}

export interface Manifest<Detail = unknown> {
  id: string;
  run: string;
  approval: string;
  createdAt: string;
  status: ManifestStatus;
  parts: Part[];
  /** Null once it has been erased with the statements. */
  detail: Detail | null;
}

export interface ManifestFilter {
  runs?: string[];
  statuses?: ManifestStatus[];
  /** The newest so many. */
  limit?: number;
}

const VERSION = 1;

function decode(row: Tables["manifest"]): Manifest {
  const { version, parts } = JSON.parse(row.parts);
  if (version > VERSION) throw new Failure(`A newer Belay wrote manifest ${row.id}. Upgrade this one.`);
  return { ...row, status: row.status as ManifestStatus, parts, detail: JSON.parse(row.detail ?? "null") };
}

export function manifestRecords(store: Store, home?: Home) {
  const newestFirst = store.selectFrom("manifest").selectAll().orderBy("createdAt", "desc");

  return {
    /** Each new status is an entry in the chain. A new manifest is tied to this home unless its resources are `shared`. */
    save: ({ parts, detail, ...manifest }: Manifest, shared: readonly string[] = []): Promise<void> =>
      atomically(store, async (transaction) => {
        const { id, run, approval, status } = manifest;
        const earlier = await transaction.selectFrom("manifest").select("status").where("id", "=", id).execute();
        const asked = transaction.selectFrom("approval").select("preview").where("id", "=", approval);
        const isOpen = status === "prepared" || status === "committing";
        const keepsDetail = detail !== null && (isOpen || (await asked.executeTakeFirstOrThrow()).preview !== null);
        const progress = {
          status,
          parts: JSON.stringify({ version: VERSION, parts }),
          detail: keepsDetail ? JSON.stringify(detail) : null,
        };
        await transaction
          .insertInto("manifest")
          .values({ ...manifest, ...progress })
          .onConflict((conflict) => conflict.column("id").doUpdateSet(progress))
          .execute();
        if (earlier.length === 0 && needsHome(parts, shared)) await reside(transaction, home, id);
        if (earlier[0]?.status === status) return;
        await appendEntry(transaction, { kind: `manifest.${status}`, run, subject: id, evidence: { approval, parts } });
      }),

    /** By its own id, or by its approval's. */
    async find(id: string): Promise<Manifest | undefined> {
      const row = await newestFirst.where((where) => where.or({ id, approval: id })).executeTakeFirst();
      return row && decode(row);
    },

    /** Where it has to be committed, if another home has its images. */
    async placeElsewhere(id: string): Promise<string | undefined> {
      const found = store.selectFrom("manifest").select(placeElsewhere(home, "manifest.id").as("place"));
      return (await found.where("id", "=", id).executeTakeFirst())?.place ?? undefined;
    },

    /** Oldest first. */
    async list({ runs, statuses, limit }: ManifestFilter = {}): Promise<Manifest[]> {
      let query = newestFirst;
      if (runs) query = query.where("run", "in", runs);
      if (statuses) query = query.where("status", "in", statuses);
      if (limit) query = query.limit(limit);
      return (await query.execute()).map(decode).toReversed();
    },
  };
}
