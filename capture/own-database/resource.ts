import { reservedDatabases } from "../../base/database-settings.ts";
import { Failure } from "../../base/errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { JournalResource } from "../journal/resource.ts";
import type { BackgroundWork, ResourceType } from "../resource.ts";
import type { UndoPlan, UndoRequest } from "../undo-plan.ts";

/** The databases that runs have created on the main server. */
class OwnDatabases extends JournalResource {
  protected async openDriver() {
    const [{ OwnDatabaseDriver }, { Server }] = await Promise.all([import("./driver.ts"), import("../dump/server.ts")]);
    const { settings, ledger } = this.site;
    if (!settings.backendUrl)
      throw new Failure("Belay needs the server on which the run created a database. Set BELAY_BACKEND_URL.");
    const server = new Server(settings.backendUrl, "BELAY_BACKEND_URL");
    return new OwnDatabaseDriver(server, ledger, reservedDatabases(settings));
  }

  /** While nothing is going on, the last plans stand, so that a host may suspend the server. */
  resting({ activity }: Ledger): BackgroundWork {
    const drain = activity.chore(() => this.sync());
    let latest = new Map<string, UndoPlan>();
    return {
      sync: () => drain.run(),
      expire: (now, straysBefore) => this.expire(now, straysBefore),
      startRound: () => {
        const plans = new Map<string, UndoPlan>();
        return {
          planUndo: async (request: UndoRequest) => {
            const key = JSON.stringify(request);
            const plan = (activity.quietMs > 0 && latest.get(key)) || (await this.planUndo(request));
            plans.set(key, plan);
            return plan;
          },
          end: async () => void (latest = plans),
        };
      },
    };
  }
}

export const ownDatabase: ResourceType = {
  id: "own-database",
  isShared: true,
  open: (site) => new OwnDatabases(ownDatabase, site),
};
