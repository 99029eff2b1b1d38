import { existsSync } from "node:fs";
import { Failure, messageOf, UsageError } from "../base/errors.ts";
import { readGatewayRecord, type GatewayRecord } from "../base/home.ts";
import type { S3Settings } from "../base/s3-settings.ts";
import { homeOf, settingsFrom, type Settings } from "../base/settings.ts";
import { Variables } from "../base/variables.ts";
import type { Resource } from "../capture/resource.ts";
import { ProtectedDatabase } from "../capture/postgres/database.ts";
import { postgres } from "../capture/postgres/resource.ts";
import { openResources, type Resources, unreachable } from "../capture/registry.ts";
import { ledgerFile, openLedger, type Ledger } from "../ledger/ledger.ts";
import { compareWithStores } from "../recovery/fence/watch.ts";
import { Cleanup } from "./cleanup.ts";
import { openSampleStore } from "./local/sample-store.ts";
import { openSample } from "./local/sample.ts";
import { triggerPolicyOf } from "../gateway/sql/classify/trigger-policy.ts";
import { loadPolicy, type Policy } from "../policy/policy.ts";
import { commandLine, warn } from "./output.ts";
import type { GlobalOptions } from "./global-options.ts";

/** What a command other than `protect` works with. It needs no running gateway, and opens only what is asked for. */
export class Workspace extends Cleanup {
  /** The variables, over what the last `protect` in this home ran with. */
  settings: Settings;
  readonly record: GatewayRecord | undefined;
  readonly usesSample: boolean;
  readonly #variables: Variables;
  #ledger: Promise<Ledger> | undefined;
  #database: Promise<ProtectedDatabase> | undefined;
  #registry: Promise<Resources> | undefined;
  #sampleStore: Promise<{ s3: S3Settings }> | undefined;

  constructor({ config }: GlobalOptions) {
    super();
    this.#variables = new Variables(process.env, config);
    this.record = readGatewayRecord(homeOf(this.#variables));
    this.settings = settingsFrom(this.#variables, this.record?.settings);
    this.usesSample = !this.settings.backendUrl && this.record?.sample === true;
  }

  commandLine(words: string): string {
    return commandLine(words, this.#variables.path("HOME"));
  }

  noBackend(): UsageError {
    return new UsageError(
      `No gateway has run in ${this.settings.home}. Set BELAY_HOME to its home, or set BELAY_BACKEND_URL.`,
    );
  }

  ledger(): Promise<Ledger> {
    return (this.#ledger ??= openLedger(this.settings.home, this.settings.ledgerUrl).then((ledger) =>
      this.closing(ledger),
    ));
  }

  database(): Promise<ProtectedDatabase> {
    return (this.#database ??= this.#connect());
  }

  async installedDatabase(): Promise<ProtectedDatabase> {
    const database = await this.database();
    if (await database.isInstalled()) return database;
    throw new Failure(`Belay is not installed in database ${database.databaseName}. "belay protect" installs it.`);
  }

  /** Lets this process call the routines that are for a gateway alone, until the workspace closes. */
  async actAsGateway(): Promise<ProtectedDatabase> {
    const database = await this.installedDatabase();
    await database.registerGateway();
    this.defer(() => database.deregisterGateway());
    return database;
  }

  get hasDatabase(): boolean {
    return this.usesSample || this.settings.backendUrl !== undefined;
  }

  get hasLedger(): boolean {
    return this.settings.ledgerUrl !== undefined || existsSync(ledgerFile(this.settings.home));
  }

  get hasStore(): boolean {
    return this.settings.s3 !== undefined || this.record?.sampleStore !== undefined;
  }

  /** The settings, once the sample store runs, if that is the store. */
  async settingsWithStore(): Promise<Settings> {
    const program = this.record?.sampleStore;
    if (this.settings.s3 || !program) return this.settings;
    this.#sampleStore ??= openSampleStore(this.settings.home, program, "borrow").then((store) => this.closing(store));
    return { ...this.settings, s3: (await this.#sampleStore).s3 };
  }

  /** All that the runs in this home can have changed. */
  async resources(): Promise<Resources> {
    if (!this.hasDatabase && !this.hasLedger) throw this.noBackend();
    const database = this.hasDatabase ? await this.installedDatabase() : undefined;
    await compareWithStores(await this.ledger(), database ? [database] : [], "leave");
    return this.#resources();
  }

  /** The resources that keep images, also those that cannot be reached. */
  async stores(): Promise<Resource[]> {
    return (await this.#resources()).stores;
  }

  /**
   * Raises the fence if a store shows that the ledger was put back. With no gateway up, nothing else would before a
   * command spends an approval or undoes. A store that fails here is reported by the work that needs it.
   */
  async compareStores(): Promise<void> {
    if (!this.hasLedger && !this.hasDatabase) return;
    const ledger = await this.ledger();
    for (const store of await this.stores()) await compareWithStores(ledger, [store], "leave").catch(() => {});
  }

  /** The ledger, caught up with the resources if they can be reached. */
  async freshLedger(): Promise<Ledger> {
    try {
      await (await this.resources()).sync(await this.ledger());
    } catch (error) {
      warn(`Showing only what the ledger already has: ${messageOf(error)}`);
    }
    return this.ledger();
  }

  #resources(): Promise<Resources> {
    const open = async () => {
      const ledger = await this.ledger();
      const database = this.hasDatabase
        ? await this.database().catch((error: unknown) => unreachable(postgres, error))
        : undefined;
      const samples = this.hasStore && !this.settings.s3 ? { s3: () => this.settingsWithStore() } : {};
      return this.closing(openResources({ ledger, settings: this.settings, database, samples }));
    };
    return (this.#registry ??= open());
  }

  async #connect(): Promise<ProtectedDatabase> {
    if (this.usesSample)
      this.settings = { ...this.settings, ...this.closing(await openSample(this.settings.home, "borrow")).urls };
    const { backendUrl, adminUrl } = this.settings;
    if (!backendUrl) throw this.noBackend();
    let policy: Policy | undefined;
    const triggerPolicy = triggerPolicyOf(() => (policy ??= loadPolicy(this.settings)).tables);
    return this.closing(
      await ProtectedDatabase.open({
        backendUrl,
        adminUrl: adminUrl ?? backendUrl,
        isSample: this.usesSample,
        triggerPolicy,
      }),
    );
  }
}
