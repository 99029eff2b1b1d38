import { randomBytes } from "node:crypto";
import { type Backend, parseBackendUrl } from "../../base/backend.ts";
import { roleOf } from "../../base/connect.ts";
import {
  configuredDatabases,
  type DatabaseSettings,
  type Logins,
  loginUrls,
  placeOf,
  urlSettingOf,
} from "../../base/database-settings.ts";
import { Failure, UsageError } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { CommitKeys } from "../../ledger/recovery/machines.ts";
import type { TableName } from "../../oracle/effect.ts";
import type { ImpactRequest, TracedImpact } from "../impact.ts";
import type { ActionFilter, BackgroundWork, Depth, Inventory, Marks, Resource, ResourceType } from "../resource.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "../undo-plan.ts";
import { RestingDatabase } from "./idle/resting-database.ts";
import { everyRecord, inventoryOf, marksIn } from "./images/inventory.ts";
import { Arming, armingFindings, type Obstacle } from "./install/arming.ts";
import { Names } from "./names.ts";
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
import { postgresNamed } from "./resource.ts";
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

interface DatabaseOptions extends DatabaseSettings {
  isSample?: boolean;
  triggerPolicy?: TriggerPolicy;
}

/** A Postgres database that Belay protects, reached as the role that installs capture and undoes. */
export class ProtectedDatabase implements Resource {
  readonly id: string;
  readonly type: ResourceType;
  readonly names: Names;
  readonly backendUrl: string;
  /** Where the agents' statements run. */
  readonly backend: Backend;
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

  readonly #triggerPolicy: TriggerPolicy;

  private constructor(
    /** As the settings have it. */
    readonly name: string,
    { backendUrl, adminUrl }: Logins,
    { isSample = false, triggerPolicy = UNEXAMINED }: DatabaseOptions,
    /** The logins of all protected databases, which may share a server. No run may change them. */
    readonly ownRoles: string[],
    private readonly log?: Logger,
  ) {
    const [backendSetting, adminSetting] = [urlSettingOf(name), urlSettingOf(name, "admin")];
    const backend = (this.backend = parseBackendUrl(backendUrl, backendSetting));
    const admin = adminUrl === backendUrl ? backend : parseBackendUrl(adminUrl, adminSetting);
    if (admin.database !== backend.database)
      throw new UsageError(
        `${adminSetting} names database ${admin.database}, but ${backendSetting} names ${backend.database}`,
      );
    this.type = postgresNamed(name);
    this.id = this.type.id;
    this.names = new Names(name);
    this.backendUrl = backendUrl;
    this.#triggerPolicy = triggerPolicy;
    this.#arming = new Arming(log);
    this.admin = new Connections(admin);
    this.marks = marksIn(this.admin, isSample ? null : `postgres://${placeOf(backend)}`);
    this.#undoers = new Connections(admin, async (client) => {
      if (!(await upgradeSchema(client, roleOf(backend))))
        throw new Failure("Belay is not installed in this database, so it has no images");
      await openWorkspace(client, admin === backend ? undefined : backend);
    });
  }

  /** The main one first. It connects to none of them. */
  static all(options: DatabaseOptions, log?: Logger): ProtectedDatabase[] {
    const configured = configuredDatabases(options);
    const roles = configured.flatMap((one) =>
      loginUrls(one).map((url) => roleOf(parseBackendUrl(url, urlSettingOf(one.name, "admin")))),
    );
    return configured.map((one) => new ProtectedDatabase(one.name, one, options, roles, log));
  }

  /** The main one, once it has answered. */
  static async open(options: DatabaseOptions & { backendUrl: string }, log?: Logger): Promise<ProtectedDatabase> {
    const database = ProtectedDatabase.all(options, log)[0]!;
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
  async setSeal(pid: number, does: "refuses" | "records" | { proves: object }): Promise<void> {
    const request = typeof does === "object" ? JSON.stringify(does.proves) : null;
    await this.admin.use((client) => run(client, "sessions/set-seal", pid, does !== "records", request));
  }

  /** As everyone but an open transaction sees them. */
  committedStamps(request: { catalogs: string[]; ids: string[] }): Promise<CatalogStamps> {
    return this.admin.use((client) => call(client, "catalog_stamps", { key: this.gatewayKey, ...request }));
  }

  aroundIndexChange<Result>(change: IndexChange, send: () => Promise<Result>): Promise<Result> {
    return aroundIndexChange(this.#undoers, change, send);
  }

  async inventory(ledger: Ledger, depth: Depth): Promise<Inventory> {
    return inventoryOf(this.admin, this.names, await ledger.reconciliation.keptIn(this.id), depth);
  }

  async importRecords(ledger: Ledger): Promise<void> {
    for await (const drained of everyRecord(this.admin, this.names)) await ledger.absorb(this.id, drained);
  }

  resting(ledger: Ledger): BackgroundWork {
    return new RestingDatabase(this, ledger);
  }

  async drain(cursor: string | null): Promise<Drained> {
    if (!(await this.isInstalled())) return { runs: [], actions: [], cursor: "null", more: false };
    return this.admin.use((client) => drainActions(client, this.names, cursor));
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

  planUndo(asked: UndoRequest): Promise<UndoPlan> {
    const request = this.names.innerRequest(asked);
    return this.#undoers.use(async (client) => {
      const preview = () => previewUndo(client, request, this.#triggerPolicy);
      return this.names.outerPlan(await (request.definitionsOnly ? givingWay(client, this.admin, preview) : preview()));
    });
  }

  async applyUndo(asked: UndoRequest): Promise<UndoResult> {
    const request = this.names.innerRequest(asked);
    if (await this.#upgrade()) await this.arm();
    // It defines belay.capture, which nothing undefines.
    const applying = this.#undoers.useOnce((client) =>
      applyUndo(client, request, this.admin.backend, this.#triggerPolicy),
    );
    return this.names.outerPlan(await applying);
  }

  async scriptUndo(asked: UndoRequest, write: (text: string) => Promise<void>): Promise<UndoPlan> {
    const request = this.names.innerRequest(asked);
    return this.names.outerPlan(
      await this.#undoers.use((client) => scriptUndo(client, request, this.#triggerPolicy, write)),
    );
  }

  impact(request: ImpactRequest): Promise<TracedImpact> {
    // It leaves temporary tables of its own.
    return this.#undoers.useOnce((client) => traceImpact(client, this.names.innerImpact(request), this.#triggerPolicy));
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
    const transaction = transactionOf(this.names.innerId(action));
    if (transaction === undefined) return "not-applied";
    await new Connections(this.backend).useOnce((client) => awaitEnd(client, action, transaction));
    await this.sync(ledger);
    return (await ledger.action(action)) ? "applied" : "not-applied";
  }

  async rowsOf(action: string, limit: number): Promise<RowChange[]> {
    const rows = await this.admin.use((client) => changedRows(client, this.names.innerId(action), limit));
    return rows.map((row) => this.names.withOuterTable(row));
  }

  schemaChangesOf(action: string): Promise<SchemaDiff[]> {
    return this.admin.use((client) => schemaDiffs(client, this.names.innerId(action)));
  }

  async findActions({ table, ...rest }: ActionFilter): Promise<string[]> {
    const filter = { ...rest, table: table && this.names.innerTable(table) };
    return (await this.admin.use((client) => findActions(client, filter))).map(this.names.outerId);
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
