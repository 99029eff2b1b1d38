import type pg from "pg";
import type { Ledger } from "../../ledger/ledger.ts";
import type { OwnDatabase } from "../../ledger/runs/own-databases.ts";
import { allowConnections, dropStatement, waitUntilAlone } from "../dump/drop.ts";
import { lookUp } from "../dump/properties.ts";
import type { Server } from "../dump/server.ts";
import { type Driver, type Label, type Move, type Obstacle, type Outcome } from "../journal/driver.ts";
import { Overtaken, type Unsettled } from "../journal/driver.ts";
import type { Values } from "../undo-plan.ts";
import { doubtAbout, lookByName, lookFor, queryText } from "./evidence.ts";

export interface State {
  exists: boolean;
}

export interface Intent {
  /** The backend that was sent the CREATE. */
  pid: number;
  /** The OID of the database that had the name then. */
  taken?: string;
}

export const [ABSENT, PRESENT] = [{ exists: false }, { exists: true }];

/** A name may be used again, so a target is one creation. */
export const targetOf = (action: string, name: string): string => `${action} ${name}`;

function partsOf(target: string): { action: string; name: string } {
  const at = target.indexOf(" ");
  return { action: target.slice(0, at), name: target.slice(at + 1) };
}

const UNSURE = "its CREATE got no answer, so it is not known who made it";

/** Drops the databases that a run created. It reaches the server as the backend's role, which made them. */
export class OwnDatabaseDriver implements Driver<State, Intent> {
  /** Nothing in such a database is captured. */
  readonly skipsRedo = true;

  constructor(
    private readonly server: Server,
    private readonly ledger: Ledger,
    private readonly reserved: readonly string[],
  ) {}

  async observe(target: string): Promise<State> {
    const { action, name } = partsOf(target);
    const own = await this.ledger.ownDatabases.madeBy(action);
    if (!own && !(await this.#isUnsettled(action))) return ABSENT;
    const seen = await this.server.outside((client) => (own ? lookFor(client, own) : lookByName(client, name)));
    return seen ? PRESENT : ABSENT;
  }

  identity({ exists }: State): string {
    return exists ? "present" : "absent";
  }

  async holds({ current, wanted }: Move<State>): Promise<boolean> {
    return current.exists === wanted.exists;
  }

  /** Others' use is an obstacle, which `overwrite` cannot force, since no image would hold their work. */
  async obstacles(moves: Move<State>[]): Promise<Obstacle[]> {
    const found: Obstacle[] = [];
    for (const { target } of moves) {
      const { action, name } = partsOf(target);
      const own = await this.ledger.ownDatabases.madeBy(action);
      const objection = own ? await this.server.outside((client) => this.#objection(client, own)) : UNSURE;
      const reason = `database ${name} is not dropped: ${objection}`;
      if (objection) found.push({ target, kind: own ? "in-use" : "outcome-unknown", reason });
    }
    return found;
  }

  stage(): number {
    return 0;
  }

  async keep({ current }: Move<State>): Promise<State> {
    return current;
  }

  async restore({ target }: Move<State>): Promise<State> {
    const own = await this.ledger.ownDatabases.madeBy(partsOf(target).action);
    if (!own) return ABSENT;
    await this.server.outside((client) => this.#drop(client, own));
    await this.erase([own.action]);
    return ABSENT;
  }

  async outcome({ action, intent, changes }: Unsettled<State, Intent>): Promise<Outcome<State>> {
    const { ownDatabases } = this.ledger;
    if (await ownDatabases.madeBy(action))
      return { outcome: "applied", changes: changes.map((change) => ({ ...change, after: PRESENT })) };
    return this.server.outside(async (client) => {
      if ((await client.query(queryText("is-at-work"), [intent.pid])).rowCount)
        return { outcome: "unknown", reason: "the CREATE is still under way" };
      const seen = await lookByName(client, partsOf(changes[0]?.target ?? "").name);
      const isAnothers = !seen || seen.oid === intent.taken || (await ownDatabases.withOid(seen.server, seen.oid));
      return isAnothers ? { outcome: "not-applied" } : { outcome: "unknown", reason: UNSURE };
    });
  }

  erase(actions: string[]): Promise<void> {
    return this.ledger.ownDatabases.remove(actions);
  }

  label(target: string): Label {
    return { noun: "database", place: "the Postgres server", key: { database: partsOf(target).name } };
  }

  values({ exists }: State): Values | null {
    return exists ? {} : null;
  }

  async #isUnsettled(action: string): Promise<boolean> {
    const [change] = await this.ledger.journal.changesOf(action, 1);
    return change?.after === null;
  }

  async #objection(client: pg.Client, own: OwnDatabase): Promise<string | undefined> {
    const seen = await lookFor(client, own);
    if (!seen) return undefined;
    if (this.reserved.includes(seen.name)) return "Belay's settings name it";
    return (await doubtAbout(client, this.ledger, own)) ?? (await lookUp(client, seen.name))?.objections[0];
  }

  /** The last look comes once it admits nobody, so that no session can fall between the look and the drop. */
  async #drop(client: pg.Client, own: OwnDatabase): Promise<void> {
    const { name } = (await lookFor(client, own)) ?? {};
    const listed = name === undefined ? undefined : await lookUp(client, name);
    if (name === undefined || !listed) return;
    const closes = listed.isOpen && !listed.isHalfDropped;
    if (listed.oid !== own.oid) throw new Overtaken();
    if (closes) await allowConnections(client, name, false);
    try {
      await client.query(queryText("end-backends"), [own.oid, await this.ledger.ownDatabases.sessionsIn(own.action)]);
      await waitUntilAlone(client, name, own.oid, 0);
      if ((await this.#objection(client, own)) || (await lookByName(client, name))?.oid !== own.oid)
        throw new Overtaken();
      await client.query(dropStatement(name));
    } catch (error) {
      if (closes) await allowConnections(client, name, true).catch(() => {});
      throw error;
    }
  }
}
