import type { Ledger } from "../../ledger/ledger.ts";
import { JournalResource } from "../journal/resource.ts";
import type { Depth, Inventory, Marks, ResourceType, Site } from "../resource.ts";
import type { VaultRecords } from "./inventory.ts";
import type { ObjectStore } from "./store.ts";

/** Objects and buckets. The AWS SDK takes longer to load than most commands run, so it waits for the first request. */
export class Objects extends JournalResource {
  override readonly isConfigured: boolean;
  readonly marks: Marks;
  #store: Promise<ObjectStore> | undefined;

  /** `store` is one that is open already. */
  constructor(site: Site, store?: ObjectStore) {
    super(s3, site);
    const [{ s3: given }, isSample] = [site.settings, site.samples?.[this.id] !== undefined];
    this.#store = store && Promise.resolve(store);
    this.isConfigured = isSample || given !== undefined;
    this.marks = {
      place: isSample ? null : `${given?.endpoint ?? "s3:/"}/${given?.vault}`,
      read: async (installation) => (await this.#records()).readMark(installation),
      write: async (installation, mark, ledger) => (await this.#records()).writeMark(installation, mark, ledger),
    };
  }

  protected async openDriver() {
    return (await this.#open()).driver;
  }

  async prepare(): Promise<void> {
    if (this.isConfigured) await (await this.#open()).prepare();
  }

  override async inventory(ledger: Ledger, depth: Depth): Promise<Inventory> {
    return (await this.#records()).inventory(ledger, depth);
  }

  async importRecords(ledger: Ledger): Promise<void> {
    await (await this.#records()).importInto(ledger);
  }

  override async close(): Promise<void> {
    await (await this.#store?.catch(() => undefined))?.close();
  }

  #open(): Promise<ObjectStore> {
    const { samples, settings } = this.site;
    return (this.#store ??= import("./store.ts").then(async ({ openObjectStore }) =>
      openObjectStore((await samples?.[this.id]?.()) ?? settings),
    ));
  }

  async #records(): Promise<VaultRecords> {
    const [{ VaultRecords }, { access }] = await Promise.all([import("./inventory.ts"), this.#open()]);
    return new VaultRecords(this.id, access);
  }
}

export const s3: ResourceType = {
  id: "s3",
  entry: "s3",
  machine: { tool: "s3.write", preset: "s3-write" },
  store: { name: "vault", setting: "BELAY_S3_ENDPOINT" },
  isShared: true,
  open: (site) => new Objects(site),
};
