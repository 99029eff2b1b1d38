import type pg from "pg";
import type { Backend } from "../../base/backend.ts";
import { connectClient, disconnectClient } from "../../base/connect.ts";
import { run } from "./query.ts";

const MOST_IDLE = 2;
/** An idle connection takes a place in a pooler's pool, and goes stale when a host suspends the database. */
const IDLE_MS = 3000;

/** Belay's own connections as one role. pg.Pool cannot follow libpq's sslmode, which `connectClient` does. */
export class Connections {
  /** Each with the timer that closes it. The most recently used comes last. */
  readonly #idle = new Map<pg.Client, NodeJS.Timeout>();
  readonly #closing = new Set<Promise<void>>();
  #closed = false;

  constructor(
    readonly backend: Backend,
    private readonly prepare: (client: pg.Client) => Promise<void> = async () => {},
  ) {}

  async use<Result>(work: (client: pg.Client) => Promise<Result>): Promise<Result> {
    const client = [...this.#idle.keys()].at(-1) ?? (await this.#open());
    this.#take(client);
    let reusable = false;
    try {
      const result = await work(client);
      reusable = !this.#closed && this.#idle.size < MOST_IDLE;
      return result;
    } finally {
      if (reusable) this.#idle.set(client, setTimeout(() => this.#retire(client), IDLE_MS).unref());
      else await disconnectClient(client);
    }
  }

  /** For work that leaves its backend unfit for anything else. */
  async useOnce<Result>(work: (client: pg.Client) => Promise<Result>): Promise<Result> {
    const client = await this.#open();
    return work(client).finally(() => disconnectClient(client, { spoiled: true }));
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const client of this.#idle.keys()) this.#retire(client);
    await Promise.all(this.#closing);
  }

  #take(client: pg.Client): void {
    clearTimeout(this.#idle.get(client));
    this.#idle.delete(client);
  }

  #retire(client: pg.Client): void {
    this.#take(client);
    const closing = disconnectClient(client).finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  async #open(): Promise<pg.Client> {
    const client = await connectClient(this.backend, "belay");
    client.on("error", () => this.#take(client)).on("end", () => this.#take(client));
    try {
      await run(client, "prepare-connection");
      await this.prepare(client);
    } catch (error) {
      await disconnectClient(client);
      throw error;
    }
    return client;
  }
}
