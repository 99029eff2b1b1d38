import { existsSync } from "node:fs";
import { MAIN_DATABASE } from "../base/database-settings.ts";
import { Failure, messageOf, UsageError } from "../base/errors.ts";
import { readGatewayRecord, type GatewayRecord } from "../base/home.ts";
import type { S3Settings } from "../base/s3-settings.ts";
import { homeOf, settingsFrom, type Settings } from "../base/settings.ts";
import { Variables } from "../base/variables.ts";
import type { Resource } from "../capture/resource.ts";
import { ProtectedDatabase } from "../capture/postgres/database.ts";
import { openResources, type Resources } from "../capture/registry.ts";
import { ledgerFile, openLedger, type Ledger } from "../ledger/ledger.ts";
import { compareWithStores } from "../recovery/fence/watch.ts";
import { assertSameDatabase } from "../recovery/same-database.ts";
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
  #databases: Promise<ProtectedDatabase[]> | undefined;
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

  /** The main one first. They have not been asked anything yet. */
  databases(): Promise<ProtectedDatabase[]> {
    return (this.#databases ??= this.#openDatabases());
  }

  async database(name = MAIN_DATABASE): Promise<ProtectedDatabase> {
    const all = await this.databases();
    if (all.length === 0) throw this.noBackend();
    const database = all.find((one) => one.name === name.toLowerCase());
    if (database) return database;
    throw new UsageError(`There is no database ${name}. The names are: ${all.map((one) => one.name).join(", ")}.`);
  }

  async installedDatabase(name?: string): Promise<ProtectedDatabase> {
    const database = await this.database(name);
    if (await database.isInstalled()) return database;
    throw new Failure(`Belay is not installed in database ${database.databaseName}. "belay protect" installs it.`);
  }

  /** Lets this process call the routines that are for a gateway alone, until the workspace closes. */
  async actAsGateway(name?: string): Promise<ProtectedDatabase> {
    const database = await this.installedDatabase(name);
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
    const [databases, ledger] = [await this.databases(), await this.ledger()];
    if (databases.length === 1) await this.installedDatabase();
    await compareWithStores(ledger, [], "leave");
    for (const database of databases) {
      try {
        await assertSameDatabase(ledger, database);
        await compareWithStores(ledger, [database], "leave");
      } catch (error) {
        // Work that needs one of several, which is down, fails when it comes to that.
        if (databases.length === 1 || error instanceof UsageError) throw error;
      }
    }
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
      const databases = await this.databases();
      const warned = new Set<string>();
      function warnOnce(text: string): void {
        if (!warned.has(text)) warn(text);
        warned.add(text);
      }
      const samples = this.hasStore && !this.settings.s3 ? { s3: () => this.settingsWithStore() } : {};
      return this.closing(openResources({ ledger, settings: this.settings, databases, samples, warn: warnOnce }));
    };
    return (this.#registry ??= open());
  }

  async #openDatabases(): Promise<ProtectedDatabase[]> {
    if (this.usesSample)
      this.settings = { ...this.settings, ...this.closing(await openSample(this.settings.home, "borrow")).urls };
    let policy: Policy | undefined;
    const triggerPolicy = triggerPolicyOf(() => (policy ??= loadPolicy(this.settings)).tables);
    const all = ProtectedDatabase.all({ ...this.settings, isSample: this.usesSample, triggerPolicy });
    return all.map((database) => this.closing(database));
  }
}
