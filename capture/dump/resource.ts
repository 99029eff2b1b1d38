import type { Ledger } from "../../ledger/ledger.ts";
import { JournalResource } from "../journal/resource.ts";
import type { Depth, Inventory, ResourceType } from "../resource.ts";

const dumps = () => import("./inventory.ts");

/** The other databases on the protected database's server, each saved whole by pg_dump. */
class WholeDatabases extends JournalResource {
  readonly #home = this.site.settings.home;

  protected async openDriver() {
    const [{ DumpDriver }, { Dumps }] = await Promise.all([import("./driver.ts"), import("./dumps.ts")]);
    return new DumpDriver(Dumps.of(this.site.settings));
  }

  override async inventory(ledger: Ledger, depth: Depth, folder = this.#home): Promise<Inventory> {
    return (await dumps()).inventoryOf(folder, ledger.reconciliation.keptChanges(this.id), depth);
  }

  async copyTo(folder: string): Promise<string[]> {
    return (await dumps()).copyDumps(this.#home, folder);
  }

  async fillFrom(folder: string): Promise<void> {
    await (await dumps()).fillDumps(this.#home, folder);
  }
}

export const dump: ResourceType = {
  id: "dump",
  store: { name: "dumps" },
  open: (site) => new WholeDatabases(dump, site),
};
