import type pg from "pg";
import type { Action, ActionRecord, RunIdentity } from "../../../ledger/actions/records.ts";
import { assess } from "../../../oracle/assess.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import type { Names } from "../names.ts";
import { actionId, type Change, measuredEffects } from "./changes.ts";
import { buildProof, type ProofReport, type Retention, unsavedRows } from "../proof/proof.ts";
import { rowOf, rowsOf } from "../query.ts";

/** What the database has committed since a cursor. */
export interface Drained {
  runs: RunIdentity[];
  actions: Action[];
  /** Store it with the batch, and pass it to the next call. */
  cursor: string;
  more: boolean;
}

/** From `belay.prove_at_seal`, which records only a proof that found nothing wrong. */
type SealProof = Retention & Pick<ProofReport, "onCopy">;

interface StoredAction {
  tx: string;
  xid: string;
  run: string;
  at: Date;
  record: (ActionRecord & { sealProof?: SealProof }) | null;
  /** Only where no proof covered all of them. */
  changes: Change[] | null;
  images: Action["images"];
  expiresAt: Date | null;
  status: Action["status"];
  reversal: boolean;
}

/** Transactions commit out of order, so the place reached is a snapshot rather than a number. */
interface Cursor {
  lineage: string;
  /** Everything visible to this snapshot has been drained. */
  seen: string | null;
  /** Part-way through the pages: the snapshot at the first, and the last row read. */
  paging?: { snapshot: string; xid: string; tx: string };
}

const PAGE = 1000;

const UNPROVEN: Hazard = { kind: "unproven", reason: "it committed at a point where no proof could run first" };

/** `earlier` is the statement's verdict, or that of a proof that ran before the last rows were written. */
function sealedRecord(changes: Change[], earlier: StoredAction["record"]): ActionRecord {
  const { sealProof } = earlier ?? {};
  const hazards = [...(sealProof ? [] : [UNPROVEN]), ...(earlier?.hazards ?? []), ...unsavedRows(changes)];
  const drill = { changes, drilled: true, drillFailure: null, missingPrivileges: [], onCopy: sealProof?.onCopy };
  const proof = sealProof ? buildProof(drill, hazards, sealProof) : null;
  const assessment = assess({ changesData: true, hazards, proof: proof ?? earlier?.proof ?? undefined });
  const effects = measuredEffects(changes);
  return {
    ...assessment,
    verdict: earlier?.verdict ?? "allow",
    grounds: earlier?.grounds ?? [],
    rules: earlier?.rules ?? [],
    statements: earlier?.statements ?? [],
    effects,
    hazards,
    proof,
    approval: null,
  };
}

// Several times as fast as a spread that more keys follow. The ledger's digest depends on the order of the keys.
const toAction = ({ tx, run, at, record, changes, images, expiresAt, status }: StoredAction, names: Names): Action =>
  Object.assign(record && !changes ? record : sealedRecord(changes ?? [], record), {
    id: names.outerId(actionId(tx)),
    run,
    entry: "sql",
    at: at.toISOString(),
    status,
    images,
    expiresAt: expiresAt?.toISOString(),
  } as const);

const horizon = (snapshot: string | null): bigint => BigInt(snapshot?.split(":")[1] ?? 0);

export async function drainActions(client: pg.Client, names: Names, position: string | null): Promise<Drained> {
  const now = await rowOf<{ lineage: string; snapshot: string }>(client, "images/drain-position");
  const stored: Cursor | null = JSON.parse(position ?? "null");
  const continues = stored?.lineage === now.lineage && horizon(stored.seen) <= horizon(now.snapshot);
  const { seen, paging = { snapshot: now.snapshot, xid: "0", tx: "0" } } = continues ? stored : { seen: null };

  const rows = await rowsOf<StoredAction>(client, "images/drain", seen, paging.xid, paging.tx, PAGE);
  const last = rows.length === PAGE ? rows.at(-1) : undefined;
  const next: Cursor = last
    ? { lineage: now.lineage, seen, paging: { snapshot: paging.snapshot, xid: last.xid, tx: last.tx } }
    : { lineage: now.lineage, seen: paging.snapshot };

  const runIds = [...new Set(rows.map(({ run }) => run))];
  const runs =
    runIds.length > 0
      ? await rowsOf<Omit<RunIdentity, "createdAt"> & { createdAt: Date }>(client, "images/runs", runIds)
      : [];
  return {
    runs: runs.map(({ id, name, parent, createdAt }) => ({ id, name, parent, createdAt: createdAt.toISOString() })),
    actions: rows.filter(({ reversal }) => !reversal).map((row) => toAction(row, names)),
    cursor: JSON.stringify(next),
    more: last !== undefined,
  };
}
