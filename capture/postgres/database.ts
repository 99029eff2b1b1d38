import { randomBytes } from "node:crypto";
import { type Backend, parseBackendUrl } from "../../base/backend.ts";
import { roleOf } from "../../base/connect.ts";
import { Failure, UsageError } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { CommitKeys } from "../../ledger/recovery/machines.ts";
import type { TableName } from "../../oracle/effect.ts";
import type { ImpactRequest, TracedImpact } from "../impact.ts";
import type { ActionFilter, BackgroundWork, Depth, Inventory, Marks, Resource } from "../resource.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "../undo-plan.ts";
import { RestingDatabase } from "./idle/resting-database.ts";
import { everyRecord, inventoryOf, marksIn } from "./images/inventory.ts";
import { Arming, armingFindings, type Obstacle } from "./install/arming.ts";
import { awaitEnd } from "./sessions/await-end.ts";
import { commitOutcome } from "./sessions/commit-outcome.ts";
import { terminate } from "./sessions/terminate.ts";
import { CompiledProofs } from "./proof/compiled-proofs.ts";
import { Connections } from "./connections.ts";
import { diagnose } from "./install/diagnose.ts";
import { type Diagnosis, sentenceOf } from "./install/diagnosis.ts";
import { transactionOf } from "./images/changes.ts";
import { drainActions, type Drained } from "./images/drain.ts";
import { eraseImages } from "./images/erase.ts";
import { changedRows, findActions } from "./images/history.ts";
import { traceImpact } from "./impact/trace.ts";
import { preflight } from "./install/preflight.ts";
import { call, rowsOf, run } from "./query.ts";
import { postgres } from "./resource.ts";
import { installedSchema, installSchema, uninstallSchema, upgradeSchema } from "./install/install.ts";
import type { CatalogStamps } from "./proof/proof.ts";
import { aroundIndexChange, type IndexChange } from "./schema/concurrent-index.ts";
import { type SchemaDiff, schemaDiffs } from "./schema/diff.ts";
import { applyUndo } from "./undo/apply.ts";
import { givingWay } from "./undo/give-way.ts";
import { previewUndo } from "./undo/preview.ts";
import { scriptUndo } from "./undo/script/print.ts";
import { type TriggerPolicy, UNEXAMINED } from "./undo/trigger-policy.ts";
import { openWorkspace } from "./undo/workspace.ts";

interface DatabaseOptions {
  backendUrl: string;
  adminUrl?: string;
  isSample?: boolean;
  triggerPolicy?: TriggerPolicy;
}

/** The Postgres database that Belay protects, reached as the role that installs capture and undoes. */
export class ProtectedDatabase implements Resource {
  readonly id = postgres.id;
  readonly type = postgres;
  readonly isConfigured = true;
  readonly marks: Marks;
  /** Lets this process, and not the agent, call Belay's routines on an agent's connection. */
  readonly gatewayKey = randomBytes(24).toString("hex");
  readonly compiledProofs = new CompiledProofs((changes) =>
    this.admin.use((client) => call(client, "compile_proof", JSON.stringify(changes))),
  );
  readonly admin: Connections;
  readonly #undoers: Connections;
  readonly #arming: Arming;
  #lastArming: Promise<unknown> = Promise.resolve();

  private constructor(
    /** Where the agents' statements run. */
    readonly backend: Backend,
    admin: Backend,
    isSample: boolean,
    private readonly triggerPolicy: TriggerPolicy,
    private readonly log?: Logger,
  ) {
    this.#arming = new Arming(log);
    this.admin = new Connections(admin);
    this.marks = marksIn(
      this.admin,
      isSample ? null : `postgres://${backend.host}:${backend.port}/${backend.database}`,
    );
    this.#undoers = new Connections(admin, async (client) => {
      if (!(await upgradeSchema(client, roleOf(backend))))
        throw new Failure("Belay is not installed in this database, so it has no images");
      await openWorkspace(client, admin === backend ? undefined : backend);
    });
  }

  static async open(
    { backendUrl, adminUrl, isSample = false, triggerPolicy = UNEXAMINED }: DatabaseOptions,
    log?: Logger,
  ): Promise<ProtectedDatabase> {
    const backend = parseBackendUrl(backendUrl, "BELAY_BACKEND_URL");
    const admin = adminUrl && adminUrl !== backendUrl ? parseBackendUrl(adminUrl, "BELAY_ADMIN_URL") : backend;
    if (admin.database !== backend.database) {
      throw new UsageError(
        `BELAY_ADMIN_URL names database ${admin.database}, but BELAY_BACKEND_URL names ${backend.database}`,
      );
    }
    const database = new ProtectedDatabase(backend, admin, isSample, triggerPolicy, log);
    await database.isInstalled();
    return database;
  }

  get databaseName(): string {
    return this.backend.database;
  }

  async isInstalled(): Promise<boolean> {
    return (await this.admin.use(installedSchema)) !== undefined;
  }

  #upgrade(): Promise<boolean> {
    return this.admin.use((client) => upgradeSchema(client, roleOf(this.backend)));
  }

  /** Gives what is left amiss, which it also logs. */
  async install(allowedPublications: string[] = []): Promise<Diagnosis[]> {
    const found = await this.admin.use((client) => preflight(client, this.#logins, allowedPublications));
    for (const { stops } of found) if (stops) throw stops;
    await this.admin.use((client) => installSchema(client, roleOf(this.backend)));
    const warnings = found.filter(({ ok }) => !ok);
    for (const warning of warnings) this.log?.warn(sentenceOf(warning));
    return [...warnings, ...armingFindings(await this.arm({ isAsked: true }))];
  }

  uninstall(): Promise<void> {
    return this.admin.use(uninstallSchema);
  }

  /** Gives the tables that are still unarmed. Calls take turns, since two on one table would wait for each other. */
  arm(options?: { isAsked: boolean }): Promise<Obstacle[]> {
    const next = (): Promise<Obstacle[]> => this.admin.use((client) => this.#arming.armTables(client, options));
    const turn = this.#lastArming.then(next, next);
    this.#lastArming = turn;
    return turn;
  }

  diagnose(): Promise<Diagnosis[]> {
    return this.admin.use((client) => diagnose(client, this.#logins));
  }

  tableNames(): Promise<TableName[]> {
    return this.admin.use((client) => rowsOf<TableName>(client, "images/table-names"));
  }

  get #logins(): { admin: Backend; backend: Backend } {
    return { admin: this.admin.backend, backend: this.backend };
  }

  async registerGateway(): Promise<void> {
    await this.admin.use((client) => run(client, "sessions/register-gateway", this.gatewayKey));
  }

  async deregisterGateway(): Promise<void> {
    await this.admin.use((client) => run(client, "sessions/deregister-gateway", this.gatewayKey));
  }

  /** Clears away what ended connections and committed transactions left in Belay's scratch tables. */
  async sweep(): Promise<void> {
    await this.admin.use((client) => run(client, "images/sweep"));
  }

  /** What the seal does with one backend's commits that no proof covered. */
  async setSeal(pid: number, does: "refuses" | "records"): Promise<void> {
    await this.admin.use((client) => run(client, "sessions/set-seal", pid, does === "refuses"));
  }

  /** As everyone but an open transaction sees them. */
  committedStamps(request: { catalogs: string[]; ids: string[] }): Promise<CatalogStamps> {
    return this.admin.use((client) => call(client, "catalog_stamps", { key: this.gatewayKey, ...request }));
  }

  aroundIndexChange<Result>(change: IndexChange, send: () => Promise<Result>): Promise<Result> {
    return aroundIndexChange(this.#undoers, change, send);
  }

  async inventory(ledger: Ledger, depth: Depth): Promise<Inventory> {
    return inventoryOf(this.admin, await ledger.reconciliation.keptIn(this.id), depth);
  }

  async importRecords(ledger: Ledger): Promise<void> {
    for await (const drained of everyRecord(this.admin)) await ledger.absorb(this.id, drained);
  }

  resting(ledger: Ledger): BackgroundWork {
    return new RestingDatabase(this, ledger);
  }

  async drain(cursor: string | null): Promise<Drained> {
    if (!(await this.isInstalled())) return { runs: [], actions: [], cursor: "null", more: false };
    return this.admin.use((client) => drainActions(client, cursor));
  }

  /** Copies the records that were committed together with their images. */
  async sync(ledger: Ledger): Promise<void> {
    for (let more = true; more;) {
      const cursor = await ledger.cursor(this.id);
      const drained = await this.drain(cursor);
      // Where nothing happened, nothing is written.
      if (drained.actions.length === 0 && !drained.more) return;
      more = !(await ledger.absorb(this.id, drained, cursor)) || drained.more;
    }
  }

  /** The ledger cannot tell, since it gets these records late. */
  async mayHaveChanged(): Promise<boolean> {
    return true;
  }

  planUndo(request: UndoRequest): Promise<UndoPlan> {
    return this.#undoers.use((client) => {
      const preview = () => previewUndo(client, request, this.triggerPolicy);
      return request.definitionsOnly ? givingWay(client, this.admin, preview) : preview();
    });
  }

  async applyUndo(request: UndoRequest): Promise<UndoResult> {
    if (await this.#upgrade()) await this.arm();
    // It defines belay.capture, which nothing undefines.
    return this.#undoers.useOnce((client) => applyUndo(client, request, this.admin.backend, this.triggerPolicy));
  }

  scriptUndo(request: UndoRequest, write: (text: string) => Promise<void>): Promise<UndoPlan> {
    return this.#undoers.use((client) => scriptUndo(client, request, this.triggerPolicy, write));
  }

  impact(request: ImpactRequest): Promise<TracedImpact> {
    // It leaves temporary tables of its own.
    return this.#undoers.useOnce((client) => traceImpact(client, request, this.triggerPolicy));
  }

  async disconnect(runs: string[]): Promise<number> {
    if (!(await this.#upgrade())) return 0;
    const sessions = await this.admin.use((client) => rowsOf(client, "sessions/sessions-of", runs));
    if (sessions.length === 0) return 0;
    // A role may always end its own backends.
    return new Connections(this.backend).useOnce((client) => terminate(client, sessions));
  }

  commitOutcome(keys: CommitKeys): ReturnType<typeof commitOutcome> {
    return commitOutcome(this.admin, new Connections(this.backend), keys);
  }

  /** An action takes its transaction's name before the commit is sent, and its record commits with the rows. */
  async outcomeOf(action: string, ledger: Ledger): Promise<"applied" | "not-applied"> {
    const transaction = transactionOf(action);
    if (transaction === undefined) return "not-applied";
    await new Connections(this.backend).useOnce((client) => awaitEnd(client, action, transaction));
    await this.sync(ledger);
    return (await ledger.action(action)) ? "applied" : "not-applied";
  }

  rowsOf(action: string, limit: number): Promise<RowChange[]> {
    return this.admin.use((client) => changedRows(client, action, limit));
  }

  schemaChangesOf(action: string): Promise<SchemaDiff[]> {
    return this.admin.use((client) => schemaDiffs(client, action));
  }

  findActions(filter: ActionFilter): Promise<string[]> {
    return this.admin.use((client) => findActions(client, filter));
  }

  async scheduleExpiry(retentionMs: number): Promise<void> {
    await this.admin.use((client) => run(client, "images/erase-schedule", retentionMs));
  }

  expire(now: Date): Promise<number> {
    return this.admin.use((client) => eraseImages(client, { now }));
  }

  async forget(runs: string[]): Promise<number> {
    await this.#upgrade();
    return this.admin.use((client) => eraseImages(client, { runs }));
  }

  async close(): Promise<void> {
    await this.compiledProofs.close();
    await Promise.all([this.admin.close(), this.#undoers.close()]);
  }
}
