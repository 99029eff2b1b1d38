import pg from "pg";
import type { CommitKeys, Verified, ServerIdentity } from "../../../ledger/recovery/machines.ts";
import type { Connections } from "../connections.ts";
import { call, rowOf, run } from "../query.ts";

const ID_IN_THE_FUTURE = "22023";

async function statusOf(client: pg.Client, xid: string): Promise<string> {
  try {
    return (
      (await rowOf<{ status: string | null }>(client, "sessions/transaction-status", xid)).status ??
      "too old to ask about"
    );
  } catch (error) {
    if (error instanceof pg.DatabaseError && error.code === ID_IN_THE_FUTURE) return "not known to the server";
    throw error;
  }
}

/** Whether this is the server that was sent the commit, though it may have crashed since. A copy would lag behind it. */
async function isSameServer(client: pg.Client, then: ServerIdentity): Promise<boolean> {
  const now = await call<ServerIdentity | null>(client, "server_identity");
  return now?.history === then.history && BigInt(now.flushed) >= BigInt(then.flushed);
}

/** Ends the transaction if it only waits for its client. `backend` is the agents' role, which may end their sessions. */
async function isStillOpen(client: pg.Client, backend: Connections, { xid, tx, server }: CommitKeys) {
  const look = () => rowOf<{ pid: number | null; prepared: boolean }>(client, "sessions/still-open", xid, server?.pid);
  const { pid } = await look();
  if (pid !== null) await backend.useOnce((own) => run(own, "sessions/end-abandoned", pid, xid, tx));
  // A second look in any case, since a transaction that was being prepared can slip between the first one's two halves.
  const after = await look();
  return after.pid !== null || after.prepared;
}

/** Why the transaction's record may be absent here although it has committed, or will. */
async function doubtAbout(client: pg.Client, backend: Connections, signs: CommitKeys): Promise<string | undefined> {
  const { xid, tx, server } = signs;
  if (server && !(await isSameServer(client, server)))
    return "was sent to another server, or to this one before a restore";
  if (await isStillOpen(client, backend, signs)) return "is in progress";
  if (server) return undefined;
  // A promoted standby calls a transaction aborted if it never received the commit.
  const status = await statusOf(client, xid);
  if (status !== "aborted") return `is ${status}`;
  const { holds } = await rowOf<{ holds: boolean }>(client, "sessions/never-promoted", tx);
  return holds ? undefined : "is aborted on a server that may have been a standby";
}

/** Learns what became of a commit whose answer was lost. Its record commits with it, and a crash may reuse its id. */
export function commitOutcome(
  admin: Connections,
  backend: Connections,
  signs: CommitKeys,
): Promise<{ finding: Verified; reason: string }> {
  // On one connection, so that every answer is from one server.
  return admin.use(async (client) => {
    const doubt = await doubtAbout(client, backend, signs);
    // Asked last, so that it sees whatever had committed by the other answers.
    const { recorded } = await rowOf<{ recorded: boolean }>(client, "sessions/is-recorded", signs.tx);
    if (recorded) return { finding: "applied", reason: `the record of transaction ${signs.xid} is there` };
    const reason = `transaction ${signs.xid} ${doubt ?? "has ended"}, and its record is absent`;
    return { finding: doubt ? "unknown" : "not-applied", reason };
  });
}
