import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../base/errors.ts";
import type { Connections } from "../../../capture/postgres/connections.ts";
import { type ExplainSession, sqlText } from "./session.ts";

const LOOK_MS = 15;
const RELEASE_MS = 2000;

const CAUSES = {
  blocks: "another session waited for one of its locks",
  waits: "it would have had to wait for another session's lock",
  crowds: "it had taken half of Postgres's lock table",
};

/** Watches a rehearsal from another connection, and ends it as soon as it is in anyone's way. */
export class GiveWay {
  /** Why it was ended, if it was. */
  cause: string | undefined;
  #isOver = false;
  #watching: Promise<void> | undefined;

  constructor(
    private readonly admin: Connections,
    private readonly session: ExplainSession,
  ) {}

  /** Resolves once it is watching. */
  start(): Promise<void> {
    return new Promise((resolve) => {
      this.#watching = this.#watch(resolve)
        .catch((error: unknown) => `its locks could not be watched (${messageOf(error)})`)
        .then(async (cause) => {
          this.cause = cause;
          if (cause) await this.session.abort();
          resolve();
        });
    });
  }

  #watch(onWatching: () => void): Promise<string | undefined> {
    return this.admin.use(async (client) => {
      for (; !this.#isOver; await sleep(LOOK_MS)) {
        const { rows } = await client.query<Record<string, boolean>>(sqlText("pressure"), [this.session.backendPid]);
        const cause = Object.entries(CAUSES).find(([name]) => rows[0]?.[name])?.[1];
        if (cause) return cause;
        onWatching();
      }
      return undefined;
    });
  }

  /** An ended backend keeps its locks for a moment, and they would pass for another session's. */
  async released(): Promise<void> {
    await this.#watching;
    await this.admin.use(async (client) => {
      for (const deadline = Date.now() + RELEASE_MS; Date.now() < deadline; await sleep(LOOK_MS))
        if ((await client.query(sqlText("locks-of"), [this.session.backendPid])).rowCount === 0) return;
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isOver = true;
    await this.#watching;
  }
}
