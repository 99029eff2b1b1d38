import { appendEntry, atomically, digestOf } from "../chain/chain.ts";
import { now, type Store } from "../storage/tables.ts";

/** What a person signs. */
export interface Grant {
  version: 1;
  id: string;
  name: string;
  /** It has a run or a role, and null for the other. */
  run: string | null;
  role: string | null;
  /** Globs. Null allows any context. */
  scope: string[] | null;
  /** For each run. Null for no limit. */
  uses: number | null;
  expiresAt: string;
}

export interface Use {
  grant: Grant;
  run: string;
  evidence: object;
}

const entriesOf = (store: Store, grant: string, kind: "use" | "revocation") =>
  store.selectFrom("entry").where("subject", "=", grant).where("kind", "=", kind);

export const isRevoked = async (store: Store, grant: string): Promise<boolean> =>
  (await entriesOf(store, grant, "revocation").select("seq").executeTakeFirst()) !== undefined;

async function countUses(store: Store, grant: string, run?: string): Promise<number> {
  const uses = entriesOf(store, grant, "use").select(({ fn }) => fn.countAll<number>().as("count"));
  return (await (run === undefined ? uses : uses.where("run", "=", run)).executeTakeFirstOrThrow()).count;
}

/** Counts and appends under one lock, so that a race cannot overdraw the budget. False if there is none left. */
export function useGrant(store: Store, { grant, run, evidence }: Use): Promise<boolean> {
  return atomically(store, async (transaction) => {
    if (await isRevoked(transaction, grant.id)) return false;
    if (grant.uses !== null && (await countUses(transaction, grant.id, run)) >= grant.uses) return false;
    await appendEntry(transaction, {
      kind: "use",
      run,
      subject: grant.id,
      evidence: { name: grant.name, ...evidence },
    });
    return true;
  });
}

export function grantRecords(store: Store) {
  const selectGrants = store.selectFrom("standingGrant").selectAll();
  return {
    saveGrant: (grant: Grant, signed: string, keyId: string): Promise<void> =>
      store.transaction().execute(async (transaction) => {
        const { id, name, run, expiresAt } = grant;
        await transaction.insertInto("standingGrant").values({ id, name, expiresAt, signed }).execute();
        await transaction.deleteFrom("grantRequest").where("run", "=", run).where("name", "=", name).execute();
        const evidence = { ...grant, keyId, signatureDigest: digestOf(signed) };
        await appendEntry(transaction, { kind: "grant", run, subject: id, evidence });
      }),

    /** As stored, and not yet verified. */
    storedGrant: (id: string) => selectGrants.where("id", "=", id).executeTakeFirst(),

    /** Those that end soonest come first, so they are used up first. */
    unexpiredGrants(name?: string) {
      const unexpired = selectGrants.where("expiresAt", ">", now()).orderBy("expiresAt");
      return (name === undefined ? unexpired : unexpired.where("name", "=", name)).execute();
    },

    revokeGrant: (id: string): Promise<void> =>
      store.transaction().execute(async (transaction) => {
        if (await isRevoked(transaction, id)) return;
        await appendEntry(transaction, { kind: "revocation", subject: id, evidence: {} });
      }),

    isGrantRevoked: (id: string): Promise<boolean> => isRevoked(store, id),
    grantUses: (id: string, run?: string): Promise<number> => countUses(store, id, run),
    useGrant: (use: Use): Promise<boolean> => useGrant(store, use),

    async roleOf(run: string): Promise<string | null> {
      return (await store.selectFrom("run").select("role").where("id", "=", run).executeTakeFirst())?.role ?? null;
    },
  };
}
