import { Connections } from "../connections.ts";
import type { ProtectedDatabase } from "../database.ts";
import { rowsOf } from "../query.ts";

/** A session that waits for a lock. */
export interface Waiter {
  pid: number;
  user: string | null;
  application: string;
}

export interface PreparedTransaction {
  gid: string;
  ageSeconds: number;
  waiters: Waiter[];
}

/** An agent's open transaction, in which Postgres waits for the agent. */
export interface IdleTransaction {
  run: string;
  pid: number;
  ageSeconds: number;
  waiters: Waiter[];
}

/** Gives a way to look up who waits for each of these backends. */
export async function lockWaiters(admin: Connections, pids: number[]): Promise<(pid: number) => Waiter[]> {
  const rows =
    pids.length > 0
      ? await admin.use((client) => rowsOf<Waiter & { blocker: number }>(client, "sessions/lock-waiters", pids))
      : [];
  return (pid) => rows.flatMap(({ blocker, ...waiter }) => (blocker === pid ? [waiter] : []));
}

export const preparedByAgents = (admin: Connections): Promise<PreparedTransaction[]> =>
  admin.use((client) => rowsOf(client, "sessions/prepared-by-agents"));

async function idleTransactions({ admin, backend }: ProtectedDatabase): Promise<IdleTransaction[]> {
  const sessions = await admin.use((client) =>
    rowsOf<{ pid: number; run: string }>(client, "sessions/agents-sessions"),
  );
  if (sessions.length === 0) return [];
  const runs = new Map(sessions.map(({ pid, run }) => [pid, run]));
  // Only the agents' own role is sure to see what their sessions are doing.
  const idle = await new Connections(backend).useOnce((client) =>
    rowsOf<{ pid: number; ageSeconds: number }>(client, "sessions/waiting-for-client", [...runs.keys()]),
  );
  const waitersOf = await lockWaiters(admin, [...runs.keys()]);
  return idle.map(({ pid, ageSeconds }) => ({ run: runs.get(pid) ?? "", pid, ageSeconds, waiters: waitersOf(pid) }));
}

export interface OpenTransactions {
  idle: IdleTransaction[];
  prepared: PreparedTransaction[];
}

/** What agents have left open through any gateway, oldest first. */
export async function openTransactions(database: ProtectedDatabase): Promise<OpenTransactions> {
  if (!(await database.isInstalled())) return { idle: [], prepared: [] };
  return { idle: await idleTransactions(database), prepared: await preparedByAgents(database.admin) };
}
