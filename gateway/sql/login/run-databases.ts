import pLimit from "p-limit";
import { Server } from "../../../capture/dump/server.ts";
import { ABSENT, type Intent, PRESENT, targetOf } from "../../../capture/own-database/driver.ts";
import { doubtAbout, lookByName, type Seen, takenOver, useCounter } from "../../../capture/own-database/evidence.ts";
import { ownDatabase } from "../../../capture/own-database/resource.ts";
import type { Connections } from "../../../capture/postgres/connections.ts";
import { newId } from "../../../base/ids.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { OwnDatabase } from "../../../ledger/runs/own-databases.ts";
import type { Recorder } from "../../path/recorder.ts";
import type { Ownership, Standing } from "../classify/scratch.ts";
import type { OwnChange } from "../classify/types.ts";
import type { Outcome } from "../wire/replies.ts";
import { UseWatch } from "./use-watch.ts";

/** What a backend says of itself. */
export interface Session {
  oid: string;
  backend: string;
  ageMs: number;
}

/** As many as stay connected. With more, a parallel test runner would have Belay log in for each statement. */
const counting = pLimit(2);

/** The databases that one run, or a run above it, has created. */
export class RunDatabases implements Ownership {
  readonly #server: Server;

  constructor(
    private readonly recorder: Recorder,
    backendUrl: string,
  ) {
    this.#server = new Server(backendUrl, "BELAY_BACKEND_URL");
  }

  get #records() {
    return this.recorder.parts.ledger.ownDatabases;
  }

  async find(name: string): Promise<OwnDatabase | undefined> {
    return this.#own(await this.#look(name));
  }

  standingOf(name: string): Promise<Standing> {
    return this.#server
      .outside(async (client): Promise<Standing> => {
        const seen = await lookByName(client, name);
        const own = await this.#own(seen);
        if (!own) return { is: seen ? "other" : "absent" };
        const doubt = await doubtAbout(client, this.recorder.parts.ledger, own);
        // A rename may have committed while that waited.
        return (await lookByName(client, name))?.oid === own.oid ? { is: "own", doubt } : { is: "other" };
      })
      .catch((error: unknown) => {
        this.recorder.warn("tell whose a database is", error);
        return { is: "other" };
      });
  }

  /** `admin` stays connected, which a question before each statement needs. */
  watch(own: OwnDatabase, admin: Connections): UseWatch {
    const { ledger } = this.recorder.parts;
    return new UseWatch({
      counter: () => counting(() => admin.use((client) => useCounter(client, own))),
      // With any name that the run has given it since.
      doubt: async () => {
        const now = (await this.#records.madeBy(own.action)) ?? own;
        return this.#server.outside((client) => doubtAbout(client, ledger, now));
      },
    });
  }

  /** Counts a session as the run's, unless a pooler has handed out a backend that someone may have had before. */
  async enter(own: OwnDatabase, { oid, backend, ageMs }: Session, connectingMs: number): Promise<void> {
    if (oid !== own.oid) throw new Error("another database has taken the name of the run's own");
    if (ageMs <= connectingMs) await this.#records.addSession(own.action, backend);
  }

  /** Sends a statement that creates, renames or drops one of them, and keeps the ledger in step. */
  async follow(change: OwnChange, record: ActionRecord, pid: number, send: () => Promise<Outcome>): Promise<Outcome> {
    if (change.op === "create") return this.#create(change.name, record, pid, send);
    const own = await this.find(change.name);
    // Beforehand, since the rename may commit later or never.
    if (own && change.newName !== undefined) await this.#records.addName(own, change.newName);
    const outcome = await send();
    if (own && change.op === "drop" && outcome === "done")
      await this.#records.remove([own.action]).catch((error: unknown) => this.recorder.warn("note a drop", error));
    return outcome;
  }

  async #create(name: string, record: ActionRecord, pid: number, send: () => Promise<Outcome>): Promise<Outcome> {
    const { recorder } = this;
    const action = newId("act");
    const intent: Intent = { pid, taken: (await this.#look(name))?.oid };
    const change = { target: targetOf(action, name), before: ABSENT, after: null };
    const pending = await recorder.begin(record, { action, kind: ownDatabase.id, intent, changes: [change] });
    const settle = async (outcome?: Outcome): Promise<void> => {
      if (outcome && outcome !== "done") return pending.notApplied();
      const made = outcome && (await this.#look(name));
      if (!made || made.oid === intent.taken) return pending.unknown();
      const { server, oid, xid, owner, epoch } = made;
      await this.#records.add({ action, run: recorder.run, server, oid, xid, owner, epoch, names: [name] });
      await pending.applied([{ ...change, after: PRESENT }]);
    };
    let outcome: Outcome | undefined;
    try {
      return (outcome = await send());
    } finally {
      await settle(outcome)
        .catch(() => pending.unknown())
        .catch((error: unknown) => recorder.warn(`settle action ${action}`, error));
    }
  }

  #look(name: string): Promise<Seen | undefined> {
    return this.#server.outside((client) => lookByName(client, name));
  }

  async #own(seen: Seen | undefined): Promise<OwnDatabase | undefined> {
    const own = seen && (await this.#records.withOid(seen.server, seen.oid));
    if (!own || takenOver(own, seen)) return undefined;
    const { parts, run } = this.recorder;
    return (await parts.ledger.family(own.run)).includes(run) ? own : undefined;
  }
}
