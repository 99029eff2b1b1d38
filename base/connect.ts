/** Connections for Belay's own queries, from the check for a pooler to leaving nothing behind. */

import { LRUCache } from "lru-cache";
import pg from "pg";
import { type Backend, describeBackend } from "./backend.ts";
import { ConnectError } from "./connect-attempts.ts";
import { Failure, messageOf } from "./errors.ts";
import { type Login, logIn } from "./log-in.ts";
import { type Served, sharesBackends, TransactionPooler } from "./pooler.ts";
import { sqlFiles } from "./sql-file.ts";
import { LATE, within } from "./within.ts";

const queryText = sqlFiles(new URL("sql/", import.meta.url));

/** Short, since a pool's mode can be changed while Belay runs. */
const REMEMBERED_MS = 5000;
const SECOND_CONNECTION_MS = 1000;
const FAREWELL_MS = 1000;
const MOST_CANCELLED = 20;

interface Route {
  isDirect: boolean;
  role: string;
}

/** The addresses where a transaction pooler has been ruled out, and when. */
const routes = new LRUCache<string, Route & { at: number }>({ max: 100 });

/** The pooled backends that Belay's own connections have lately set up for themselves, with their addresses. */
const borrowed = new LRUCache<number, string>({ max: 100, ttl: 60_000 });

/** Gives each of them once. */
export function takeBorrowedPids(backend: Backend): number[] {
  const pids = [...borrowed.keys()].filter((pid) => borrowed.peek(pid) === describeBackend(backend));
  for (const pid of pids) borrowed.delete(pid);
  return pids;
}

const isFresh = (backend: Backend): boolean =>
  performance.now() - (routes.get(describeBackend(backend))?.at ?? -Infinity) < REMEMBERED_MS;

/** Whether the last look found Postgres itself at this address. */
export const isDirect = (backend: Backend): boolean => routes.get(describeBackend(backend))?.isDirect === true;

/** The role that the last look logged in as. Behind a pooler a login may have another name, such as `postgres.PROJECT`. */
export const roleOf = (backend: Backend): string => routes.get(describeBackend(backend))?.role ?? backend.user;

export function optionsWithoutTimeouts({ options = "" }: Backend, major: number): string {
  const names = ["statement_timeout", "idle_session_timeout", ...(major >= 17 ? ["transaction_timeout"] : [])];
  return [options, ...names.map((name) => `-c ${name}=0`)].join(" ").trim();
}

/** A connection's first queries, which a pooler may hold back and which a short statement_timeout can still cancel. */
async function firstQuery<Row extends object>(client: pg.Client, backend: Backend, name: string): Promise<Row[]> {
  for (let tries = 1; ; tries++) {
    try {
      const results = await within(backend.connectTimeoutMs, client.query<Row>(queryText(name)));
      if (results !== LATE) return [results].flat().at(-1)?.rows ?? [];
      throw new ConnectError(
        `the login worked, but no backend answered within ${backend.connectTimeoutMs / 1000} s (connect_timeout); ` +
          "if a pooler is in between, its pool is full, so make it larger",
      );
    } catch (error) {
      if (!(error instanceof pg.DatabaseError) || error.code !== "57014" || tries === MOST_CANCELLED) throw error;
    }
  }
}

async function routeOf({ client, keyPid }: Login, backend: Backend, loginMs: number): Promise<Route> {
  async function ask(asker: pg.Client): Promise<Served> {
    const [served] = await firstQuery<Served>(asker, backend, "backend-pid");
    if (!served) throw new ConnectError("the server does not answer like Postgres");
    return served;
  }
  const served = await ask(client);
  const { role } = served;
  if (served.pid === keyPid) return { isDirect: true, role };
  const isShared = await sharesBackends({
    first: client,
    served,
    ask,
    openSecond: async () => (await logIn(backend, "belay")).client,
    patienceMs: SECOND_CONNECTION_MS + 3 * loginMs,
  }).catch((error: unknown) => {
    // With no room for a second connection just now, the last answer stands.
    if (error instanceof ConnectError && routes.get(describeBackend(backend))?.isDirect === false) return false;
    throw error;
  });
  if (!isShared) return { isDirect: false, role };
  routes.delete(describeBackend(backend));
  throw new TransactionPooler(backend, served);
}

async function open(backend: Backend, applicationName: string, isRetry = false): Promise<pg.Client> {
  const began = performance.now();
  const login = await logIn(backend, applicationName);
  try {
    if (!isFresh(backend)) {
      const route = await routeOf(login, backend, performance.now() - began);
      routes.set(describeBackend(backend), { ...route, at: performance.now() });
    }
    const [served] = await firstQuery<Pick<Served, "pid">>(login.client, backend, "lift-timeouts");
    if (served && !isDirect(backend)) borrowed.set(served.pid, describeBackend(backend));
    return login.client;
  } catch (error) {
    login.client.connection.stream.destroy();
    if (isRetry || error instanceof ConnectError || error instanceof Failure) throw error;
    // A timeout may have ended the session before it could be lifted. Options come second, since a pooler may refuse them.
    const options = optionsWithoutTimeouts(backend, login.major);
    return open({ ...backend, options }, applicationName, true).catch((second: unknown) => {
      throw second instanceof TransactionPooler ? second : error;
    });
  }
}

/** Has a backend to itself, and no timeouts. Close it with `disconnectClient`. Throws `TransactionPooler`. */
export async function connectClient(backend: Backend, applicationName: string): Promise<pg.Client> {
  try {
    return await open(backend, applicationName);
  } catch (error) {
    if (error instanceof TransactionPooler) throw error;
    throw new Failure(`cannot connect to Postgres at ${describeBackend(backend)}: ${messageOf(error)}`);
  }
}

/**
 * A session pooler hands the backend to the application next, perhaps with no reset query.
 * `spoiled` is for what DISCARD cannot take back, such as a custom setting having been defined.
 */
export async function disconnectClient(client: pg.Client, { spoiled = false } = {}): Promise<void> {
  async function leave(): Promise<void> {
    await client.query("discard all").catch(async () => {
      await client.query("rollback");
      await client.query("discard all");
    });
    // PgBouncer closes a backend that is left inside a transaction.
    if (spoiled) await client.query("begin");
    await client.end();
  }
  await within(FAREWELL_MS, leave()).catch(() => {});
  client.connection.stream.destroy();
}

/** For connections that are opened in another way. Costs nothing on a direct route, or while the answer is remembered. */
export async function refuseTransactionPooler(backend: Backend): Promise<void> {
  if (!isFresh(backend) && !isDirect(backend)) await disconnectClient(await connectClient(backend, "belay"));
}
