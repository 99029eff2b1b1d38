import type { CommitKeys } from "../../../ledger/recovery/machines.ts";
import type { Effect, Hazard } from "../../../oracle/effect.ts";
import {
  type ObligationCheck,
  type Obligation,
  type Proof,
  proofFrom,
  unless,
  UNREHEARSED,
} from "../../../oracle/proof.ts";
import type { Change } from "../images/changes.ts";
import type { Undrilled } from "../schema/drill-locks.ts";
import { TAMPERED } from "../schema/task.ts";

export type CatalogCounters = Record<string, number>;

/** From `belay.catalog_stamps`. */
export interface CatalogStamps {
  ids: string[];
  /** By an object's id or a catalog's name. Null where there is no telling. */
  stamps: Record<string, number | string | null>;
}

/** What is kept of a schema change, and of the proof of the rows before it, until the transaction commits. */
export interface SchemaSummary extends Pick<ProofReport, "drilled" | "drillFailure" | "missingPrivileges"> {
  /** False if it turned out to change nothing. */
  changed: boolean;
  hazards: Hazard[];
  effects: Effect[];
  bytes: number;
  undrilled?: Undrilled;
  /** The objects that it touched, as it left them. */
  stamps?: CatalogStamps["stamps"];
}

/** A routine that `belay.compile_proof` wrote. */
export interface CompiledProof {
  routine: number;
  name: string;
  /** Its place may since have been given to another, whose answers bear another stamp. */
  stamp: string;
  tables: Pick<Change, "table" | "layout" | "schema" | "name" | "parents">[];
}

/** What `belay.prove` saw. */
export interface ProofReport {
  changes: Change[];
  /** Writes that the witness saw and capture did not. */
  missed: string[];
  /** The tables among those that have no capture triggers. */
  unarmed?: number[];
  outside: string[];
  tampered: boolean;
  catalogs: CatalogCounters;
  /** Trigger functions that the gateway has yet to look at. They keep the drill from running. */
  unvetted: number[];
  drilled: boolean;
  drillFailure: string | null;
  /** Some rows were drilled on a temporary copy of their tables. */
  onCopy?: boolean | null;
  missingPrivileges: string[];
  signs?: CommitKeys;
  /** The routine that could prove the next transaction like this one. */
  compiled?: CompiledProof | null;
  schemaChanges?: (SchemaSummary & { step: number })[];
}

type DrillReport = Pick<
  ProofReport,
  "changes" | "schemaChanges" | "drilled" | "drillFailure" | "onCopy" | "missingPrivileges"
>;

export interface Retention {
  maxImageBytes: number;
}

export function unsavedRows(changes: readonly Change[]): Hazard[] {
  const hazards: Hazard[] = [];
  for (const { schema, name, incomplete, layout } of changes) {
    if (incomplete) {
      const reason = `the rows of ${schema}.${name} could not be saved before TRUNCATE, which takes READ COMMITTED and sight of every row`;
      hazards.push({ kind: "uncaptured", reason });
    } else if (layout === null) hazards.push({ kind: "uncaptured", reason: "it wrote to a table and then dropped it" });
  }
  return hazards;
}

/** What the witness adds to the hazards that were read from the statements. */
export function witnessedHazards(report: ProofReport, changedCatalogs: readonly string[]): Hazard[] {
  const hazards: Hazard[] = [
    ...report.outside.map((reason) => ({ kind: "outside" as const, reason })),
    ...report.missed.map((reason) => ({ kind: "uncaptured" as const, reason })),
  ];
  if (report.tampered) hazards.push({ kind: "forbidden", reason: TAMPERED });
  hazards.push(...unsavedRows(report.changes));
  if (changedCatalogs.some((name) => name.startsWith("pg_largeobject"))) {
    hazards.push({ kind: "uncaptured", reason: "it changed a large object, of which there is no image" });
  } else if (changedCatalogs.length > 0) {
    hazards.push({
      kind: "schema",
      reason: "it changed the lasting schema at a point where the change could not be captured",
    });
  }
  return hazards;
}

function invertibility(report: DrillReport, objection: string | undefined): ObligationCheck {
  if (objection ?? report.drillFailure) return unless(objection ?? report.drillFailure, "");
  if (report.onCopy) return [true, "the undo was run on a temporary copy of the rows, and their constraints were read"];
  if (report.drilled) return [true, "the undo was run, gave back the before-state, and was rolled back"];
  return report.changes.length > 0 ? [false, UNREHEARSED] : [true, "there are no rows to take back"];
}

/** Rows are drilled before each change of schema, and the change right after it. The whole holds if every part did. */
export function withEarlierDrills(report: ProofReport): ProofReport {
  const { schemaChanges = [], changes } = report;
  const last = schemaChanges.at(-1);
  if (!last) return report;
  const parts = changes.some(({ step }) => step > last.step) ? [...schemaChanges, report] : schemaChanges;
  return {
    ...report,
    drilled: parts.every(({ drilled }) => drilled) || parts.some(({ drillFailure }) => drillFailure),
    drillFailure: parts.find(({ drillFailure }) => drillFailure)?.drillFailure ?? null,
    missingPrivileges: [...new Set(parts.flatMap(({ missingPrivileges }) => missingPrivileges))],
  };
}

export const imageBytes = ({ changes, schemaChanges = [] }: DrillReport): number =>
  [...changes, ...schemaChanges].reduce((sum, part) => sum + part.bytes, 0);

export function buildProof(report: DrillReport, hazards: readonly Hazard[], { maxImageBytes }: Retention): Proof {
  const reasonFor = (...kinds: Hazard["kind"][]): string | undefined =>
    hazards.find(({ kind }) => kinds.includes(kind))?.reason;
  const bytes = imageBytes(report);
  const findings: Record<Obligation, ObligationCheck> = {
    capture: unless(
      reasonFor("uncaptured", "forbidden"),
      "Postgres's locks and counters show no write without an image",
    ),
    invertible: invertibility(report, reasonFor("schema", "uncaptured")),
    retention: unless(
      bytes > maxImageBytes ? `its images take ${bytes} bytes, over BELAY_MAX_IMAGE_BYTES (${maxImageBytes})` : null,
      `its images take ${bytes} bytes`,
    ),
    compensation: unless(reasonFor("outside", "unknown"), "it has no effect outside the transaction"),
    executor: unless(report.missingPrivileges.join("; "), "the role that undoes holds the privileges for it"),
  };
  const undrilled = report.schemaChanges?.flatMap((summary) => summary.undrilled ?? []) ?? [];
  const weakest = undrilled.find(({ exact }) => !exact) ?? undrilled[0];
  if (!weakest || !findings.invertible[0]) return proofFrom(findings, report.drilled);
  const proof = proofFrom({ ...findings, invertible: [weakest.exact, weakest.reason] }, false);
  return { ...proof, recordedOnly: weakest.exact };
}
