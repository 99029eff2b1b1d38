import type { Ledger } from "../../ledger/ledger.ts";
import { JournalResource } from "../journal/resource.ts";
import type { Depth, Inventory, ResourceType } from "../resource.ts";

const images = () => import("./inventory.ts");

/** Files, git repositories and SQLite databases. */
class Files extends JournalResource {
  readonly #home = this.site.settings.home;

  protected async openDriver() {
    const { ProjectDriver } = await import("./project/driver.ts");
    return new ProjectDriver(this.#home, this.site.ledger);
  }

  override async inventory(ledger: Ledger, depth: Depth, folder = this.#home): Promise<Inventory> {
    return (await images()).inventoryOf(folder, ledger.reconciliation.keptChanges(this.id), depth);
  }

  async copyTo(folder: string): Promise<string[]> {
    return (await images()).copyImages(this.#home, folder);
  }

  async fillFrom(folder: string): Promise<void> {
    await (await images()).fillImages(this.#home, folder);
  }
}

export const files: ResourceType = {
  id: "project",
  entry: "shell",
  store: { name: "files" },
  findsChangesLater: true,
  open: (site) => new Files(files, site),
};
