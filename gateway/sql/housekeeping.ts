import { refuseTransactionPooler, roleOf, takeBorrowedPids } from "../../base/connect.ts";
import { logIn } from "../../base/log-in.ts";
import { TransactionPooler } from "../../base/pooler.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { runOwnDdl } from "../../capture/postgres/install/own-ddl.ts";
import { generated, inTransaction, run, setLocal } from "../../capture/postgres/query.ts";
import type { AgentConnection } from "./login/login.ts";

/** A pool that is switched to transaction mode lends Belay's backends to the application, marks and settings and all. */
async function leaveTransactionPooler({ admin, backend }: ProtectedDatabase, connections: Iterable<AgentConnection>) {
  try {
    await refuseTransactionPooler(backend);
  } catch (error) {
    if (!(error instanceof TransactionPooler)) return;
    const pids = [...connections].map(({ clientSession, backendPid }) => {
      clientSession.end("08004", error.fault);
      return backendPid;
    });
    const used = [...pids, ...takeBorrowedPids(backend)];
    if (used.length === 0) throw error;
    // Belay's usual connections refuse this pooler. Nothing that is set here outlasts its transaction.
    const { client } = await logIn(admin.backend, "belay");
    await inTransaction(client, async () => {
      await client.query("reset all");
      await setLocal(client, { "belay.own_write": "yes" });
      await run(client, "sessions/forget-sessions", pids);
      await run(client, "sessions/end-pooled", used);
    }).finally(() => client.end());
    throw error;
  }
}

/** What has to follow the database and its pooler as they change, while agents are connected. */
export async function keepHouse(database: ProtectedDatabase, connections: Iterable<AgentConnection>): Promise<void> {
  await leaveTransactionPooler(database, connections);
  await database.arm();
  await database.sweep();
  await database.admin.use(async (client) =>
    runOwnDdl(client, await generated(client, "install/follow-agents-rights", roleOf(database.backend))),
  );
}
