/** Tells a pooler that passes backends from client to client from a proxy that gives each client its own. */

import type pg from "pg";
import { type Backend, describeBackend } from "./backend.ts";
import { ConnectError } from "./connect-attempts.ts";
import { messageOf, UsageError } from "./errors.ts";
import { LATE, within } from "./within.ts";

/** What answered a query. */
export interface Served {
  pid: number;
  role: string;
  /** Where Postgres itself listens. Null on a Unix socket. */
  address: string | null;
  port: string;
}

type Place = Pick<Served, "address" | "port">;

function insteadOf({ host, port }: Backend, served: Place): string {
  if (/-pooler\..*\.neon\.tech$/i.test(host)) return `Use the host ${host.replace(/-pooler\./i, ".")} instead`;
  if (/\.supabase\.(com|co)$/i.test(host) && port !== 5432) return `Use port 5432 of ${host} instead`;
  if (/\.proxy-.*\.rds\.amazonaws\.com$/i.test(host)) return "Use the instance's own endpoint instead of RDS Proxy's";
  const where = served.address ? `port ${served.port} of ${served.address}` : `port ${served.port}`;
  return `Connect to Postgres itself, which listens on ${where} as the pooler sees it, or to a pool with pool_mode=session`;
}

export class TransactionPooler extends UsageError {
  readonly fault: string;
  readonly advice: string;

  constructor(backend: Backend, served: Place) {
    const fault =
      `${backend.setting} (${describeBackend(backend)}) leads to a pooler in transaction or statement mode, ` +
      "and Belay needs each connection to keep one backend";
    const advice = `${insteadOf(backend, served)}.`;
    super(`${fault}. ${advice}`);
    this.fault = fault;
    this.advice = advice;
  }
}

interface Probe {
  first: pg.Client;
  served: Served;
  ask: (client: pg.Client) => Promise<Served>;
  openSecond: () => Promise<pg.Client>;
  /** How long the second connection may take over a query before it counts as waiting for a backend. */
  patienceMs: number;
}

/**
 * Two connections take turns at asking for their backend. A pool that lends out its most recently used backend gives
 * both the same one, and a pool that goes round gives one connection several. Nothing that is sent outlasts its query.
 */
export async function sharesBackends({ first, served, ask, openSecond, patienceMs }: Probe): Promise<boolean> {
  const moved = async (): Promise<boolean> => (await ask(first)).pid !== served.pid;
  if (await moved()) return true;
  const opening = openSecond();
  try {
    const second = await within(3 * patienceMs, opening).catch((error: unknown) => {
      // Supavisor turns a client away from a full session pool, and says so.
      if (/session ?mode/i.test(messageOf(error))) return LATE;
      throw new ConnectError(`a second connection, which tells how a pooler works, failed: ${messageOf(error)}`);
    });
    let own: number | undefined;
    for (let round = 0; round < 3 && typeof second !== "symbol"; round++) {
      const asking = ask(second);
      let answer = await within(patienceMs, asking);
      if (await moved()) return true;
      // The pool is full. If it lent out the first one's backend, the second would have been served before the first.
      if (answer === LATE) answer = await within(patienceMs / 10, asking);
      if (answer === LATE) return false;
      own ??= answer.pid;
      if (answer.pid === served.pid || answer.pid !== own) return true;
    }
    return await moved();
  } finally {
    opening.then((second) => second.end()).catch(() => {});
  }
}
