import { awaitedLater } from "../../../base/promises.ts";
import { noteCaptured } from "../../../base/measurements.ts";
import type { Settings } from "../../../base/settings.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import {
  buildProof,
  type CatalogStamps,
  imageBytes,
  type ProofReport,
  type SchemaSummary,
  withEarlierDrills,
  witnessedHazards,
} from "../../../capture/postgres/proof/proof.ts";
import type { Change } from "../../../capture/postgres/images/changes.ts";
import type { Effect, Hazard } from "../../../oracle/effect.ts";
import type { Proof } from "../../../oracle/proof.ts";
import type { TableRule } from "../../../policy/tables.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { ClassificationCache } from "../classify/cache.ts";
import { OfferedProofs } from "./offered-proofs.ts";
import { leavesTransaction, type Transaction } from "./transaction.ts";

export interface Proven {
  changes: Change[];
  hazards: Hazard[];
  effects: Effect[];
  proof: Proof;
  /** Tables that it wrote without capture triggers. */
  unarmed: number[];
}

export type ProvedRows = Omit<SchemaSummary, "changed" | "effects" | "bytes">;

interface Examined {
  report: ProofReport;
  found: Hazard[];
}

type ProofCall = "prove" | "prove-so-far";

const fromStep = (report: ProofReport, first: number): ProofReport => ({
  ...report,
  changes: report.changes.filter(({ step }) => step >= first),
});

/** Measures and drills a transaction that is about to commit. */
export class Prover {
  /** Whether the backend may still be counting an earlier transaction's catalog writes. */
  #countersStale = false;
  /** The same for its writes to tables. A proof has Postgres flush them, which it does only once it is idle. */
  #rowCounters: "clean" | "stale" | "flushing" = "clean";
  readonly #offered: OfferedProofs;

  constructor(
    private readonly internal: InternalQueries,
    private readonly classifications: ClassificationCache,
    private readonly database: ProtectedDatabase,
    private readonly settings: Settings,
    private readonly tables: () => readonly TableRule[],
  ) {
    this.#offered = new OfferedProofs(internal, database.compiledProofs.offers);
  }

  /** The next transaction's first write has to wait until the catalog counters have been read. */
  get needsBaseline(): boolean {
    return this.#countersStale;
  }

  /** Before a transaction's first write. */
  begin(transaction: Transaction): void {
    transaction.staleCounters = this.#rowCounters !== "clean";
    this.distrustCounters();
  }

  distrustCounters(): void {
    this.#countersStale = true;
    this.#rowCounters = "stale";
  }

  noteIdle(): void {
    if (this.#rowCounters === "flushing") this.#rowCounters = "clean";
  }

  /** Undefined when the transaction changed nothing that lasts, and is not held. */
  async prove(transaction: Transaction, call: ProofCall = "prove"): Promise<Proven | undefined> {
    const step = await transaction.finishStepAhead();
    const examine = (): Promise<Examined> =>
      this.internal.stopwatch.time(
        "proof",
        async () => (await this.#compiledReport(transaction)) ?? this.#examine(transaction, call),
      );
    let examined = awaitedLater(examine());
    if (step && !(await step.standsAsStored)) examined = examined.then(examine);
    const { report: whole, found } = await examined;
    const report = transaction.firstStep > 0 ? fromStep(whole, transaction.firstStep) : whole;
    noteCaptured("postgres", imageBytes(report));
    this.#countersStale = Object.keys(report.catalogs).length > 0;
    this.#rowCounters = "flushing";
    transaction.commitKeys = report.signs;
    const summaries = report.schemaChanges ?? [];
    const witnessed = [...summaries.flatMap((summary) => summary.hazards), ...found];
    const matters = report.changes.length > 0 || witnessed.length > 0 || summaries.some(({ changed }) => changed);
    if (!matters && transaction.holds.length === 0) return undefined;

    const all = [...transaction.hazards.filter(leavesTransaction), ...witnessed];
    const hazards = [...new Map(all.map((hazard) => [hazard.reason, hazard])).values()];
    const changes = report.changes.map((change) => {
      const deltas = transaction.steps.deltas(change.step, change.table);
      return { deltas, nestedDeltas: deltas.length > 0 || undefined, ...change };
    });
    const effects = transaction.effects(
      changes,
      summaries.flatMap((summary) => summary.effects),
    );
    const proof = buildProof(withEarlierDrills(report), hazards, this.settings);
    return { changes, hazards, effects, proof, unarmed: report.unarmed ?? [] };
  }

  /** Proves the rows written so far, before a change of schema takes away the tables that they know. */
  async proveSoFar(transaction: Transaction): Promise<ProvedRows> {
    if (!transaction.unproved) return { hazards: [], drilled: true, drillFailure: null, missingPrivileges: [] };
    const { report, found } = await this.#examine(transaction, "prove-so-far");
    const lastProved = report.schemaChanges?.at(-1)?.step ?? transaction.firstStep - 1;
    const drilled = report.drilled || report.changes.every(({ step }) => step <= lastProved);
    return { hazards: found, drilled, drillFailure: report.drillFailure, missingPrivileges: report.missingPrivileges };
  }

  async #examine(transaction: Transaction, call: ProofCall): Promise<Examined> {
    let report = await this.#report(transaction, call);
    if (report.unvetted.length > 0) {
      // Triggers that the statements did not lead to: they were made a moment ago, or only the undo would fire them.
      transaction.addHazards((await this.classifications.classifyTriggers(report.unvetted)).filter(leavesTransaction));
      for (const routine of report.unvetted) transaction.vetted.add(routine);
      report = await this.#report(transaction, call);
    }

    const changedCatalogs = await this.#changedCatalogs(report, transaction);
    // With the catalog as it was, a change that was predicted did nothing or was rolled back to a savepoint.
    const predicted =
      changedCatalogs.length > 0
        ? transaction.hazards.filter(({ kind }) => kind === "schema" || kind === "uncaptured")
        : [];
    // Postgres does not show which role it was, nor whether a password has changed.
    if (
      changedCatalogs.some((name) => name.startsWith("pg_auth")) &&
      transaction.hazards.some(({ kind }) => kind === "unknown")
    )
      predicted.push({
        kind: "forbidden",
        reason: "code that could not be followed changed a role, which may be Belay's own login",
      });
    return { report, found: [...predicted, ...witnessedHazards(report, predicted.length > 0 ? [] : changedCatalogs)] };
  }

  async #compiledReport(transaction: Transaction): Promise<Examined | undefined> {
    const { barsDrill, changedSchema, pattern } = transaction;
    if (barsDrill || changedSchema || !this.#offered.has(pattern)) return undefined;
    // One that declines may have drilled first.
    transaction.hasSubtransactions = true;
    const report = await this.#offered.prove(pattern, this.settings.gate.mode === "guarantee");
    return report && imageBytes(report) <= this.settings.maxImageBytes ? { report, found: [] } : undefined;
  }

  async #report(transaction: Transaction, call: ProofCall, firstStep = transaction.firstStep): Promise<ProofReport> {
    const { barsDrill, vetted, changedSchema, pattern, staleCounters, hasSubtransactions } = transaction;
    const usual = this.settings.gate.mode === "guarantee" ? "always" : "if-doubted";
    // What a rollback cannot take back is never rehearsed.
    const drill = barsDrill ? "never" : usual;
    const report = await this.internal.call<ProofReport>(call, {
      drill,
      maxBytes: this.settings.maxImageBytes,
      vetted: [...vetted],
      tables: this.tables(),
      soFar: call === "prove-so-far",
      schemaChanges: changedSchema,
      firstStep: firstStep || undefined,
      staleCounters,
      subtransactions: hasSubtransactions || vetted.size > 0,
    });
    transaction.hasSubtransactions ||= report.drilled;
    if (call !== "prove" || changedSchema) return report;
    if (!report.compiled || !this.#offered.take(pattern, report.compiled))
      this.database.compiledProofs.noteGeneralProof(report.changes);
    return report;
  }

  /** The objects and catalogs that were changed outside any captured step. */
  async #changedCatalogs(report: ProofReport, transaction: Transaction): Promise<string[]> {
    const baseline = await transaction.baseline;
    const catalogs = Object.keys(report.catalogs).filter((name) => report.catalogs[name] !== baseline[name]);
    if (catalogs.length === 0) return [];
    // In the rehearsal of a script, no one else sees what its earlier transactions left.
    const { schemaChanges } = transaction.firstStep > 0 ? await this.#report(transaction, "prove-so-far", 0) : report;
    const { ids, stamps } = await this.internal.call<CatalogStamps>("catalog-stamps", { catalogs });
    const stepped = Object.fromEntries(
      (schemaChanges ?? []).flatMap((summary) => Object.entries(summary.stamps ?? {})),
    );
    const committed = await this.database.committedStamps({ catalogs, ids: ids.filter((id) => !(id in stepped)) });
    const known = { ...committed.stamps, ...stepped };
    return Object.keys(stamps).filter((name) => stamps[name] === null || stamps[name] !== known[name]);
  }
}
