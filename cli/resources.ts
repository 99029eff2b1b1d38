import type { Settings } from "../base/settings.ts";
import { type Drivers, Journal } from "../capture/journal/journal.ts";
import type { Resource } from "../capture/resource.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { Resources } from "../recovery/resources.ts";
import type { Cleanup } from "./cleanup.ts";

/** A driver's module is loaded only once a change of its kind is met, since some take longer to load than most commands run. */
export function driversFor(cleanup: Cleanup, home: string, settings: () => Promise<Settings>): Drivers {
  return {
    async project(ledger) {
      const { ProjectDriver } = await import("../capture/files/project/driver.ts");
      return cleanup.closing(new ProjectDriver(home, ledger));
    },
    async dump() {
      const [{ DumpDriver }, { Dumps }] = await Promise.all([
        import("../capture/dump/driver.ts"),
        import("../capture/dump/dumps.ts"),
      ]);
      return new DumpDriver(Dumps.of(await settings()));
    },
    async tool(ledger) {
      const [{ ToolDriver }, { Connections }, { loadServers }] = await Promise.all([
        import("../capture/tool/driver.ts"),
        import("../capture/tool/connections.ts"),
        import("../capture/tool/declarations.ts"),
      ]);
      return new ToolDriver(cleanup.closing(new Connections(loadServers(await settings()), process.env)), ledger);
    },
    async s3() {
      const { openObjectStore } = await import("../capture/s3/store.ts");
      return cleanup.closing(openObjectStore(await settings())).driver;
    },
  };
}

/** All that a run can have changed. */
export const allResources = (ledger: Ledger, database: Resource | undefined, drivers: Drivers): Resource =>
  new Resources([...(database ? [database] : []), new Journal(ledger, drivers)]);
