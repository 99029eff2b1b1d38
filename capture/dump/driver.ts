import { digestOf } from "../../ledger/chain/chain.ts";
import type { Driver, Label, Move, Obstacle, Outcome, Unsettled } from "../journal/driver.ts";
import type { Values } from "../undo-plan.ts";
import { dropUnchanged, settleDrop } from "./drop.ts";
import type { Dumps } from "./dumps.ts";
import type { Fingerprint } from "./fingerprint.ts";
import type { Image } from "./images.ts";
import { lookUp } from "./properties.ts";
import { rowsOf } from "./server.ts";

export interface StoredDatabase {
  exact: string;
  /** The same for every faithful restore. */
  content: string;
  /** Null where it cannot be read. */
  values: Values | null;
  image?: Image;
}

export interface State {
  database: StoredDatabase | null;
}

export interface Intent {
  oid: string;
}

export const ABSENT: State = { database: null };

/** However short the retention, no effect that awaits its approval is this old. */
const LONGEST_WAIT_MS = 7 * 86_400e3;

export const stateOf = ({ exact, parts, properties, tables, rows }: Fingerprint, image?: Image): State => ({
  database: {
    exact,
    content: digestOf(JSON.stringify(parts)),
    values: { owner: properties.owner, tables: String(tables), rows: String(rows) },
    image,
  },
});

/** Whole databases. A target is a database's name. */
export class DumpDriver implements Driver<State, Intent> {
  constructor(readonly dumps: Dumps) {}

  async observe(name: string): Promise<State> {
    const listed = await this.dumps.server.outside((client) => lookUp(client, name));
    if (!listed) return ABSENT;
    // Whoever has taken the name need not let Belay in.
    const unread = `unread ${listed.oid}`;
    return this.dumps.fingerprint(name).then(stateOf, () => ({
      database: { exact: unread, content: unread, values: null },
    }));
  }

  identity({ database }: State): string {
    return database?.exact ?? "absent";
  }

  async holds({ current, wanted }: Move<State>): Promise<boolean> {
    return current.database?.content === wanted.database?.content;
  }

  async obstacles(moves: Move<State>[]): Promise<Obstacle[]> {
    const found: Obstacle[] = [];
    for (const move of moves) {
      const obstacle = await this.#obstacle(move);
      if (obstacle) found.push({ target: move.target, ...obstacle });
    }
    return found;
  }

  stage(): number {
    return 0;
  }

  async keep({ target, current }: Move<State>, action: string): Promise<State> {
    if (!current.database) return current;
    const { image, fingerprint } = await this.dumps.save(target, action);
    await this.dumps.drill(image);
    return stateOf(fingerprint, image);
  }

  async restore({ target, current, wanted }: Move<State>): Promise<State> {
    const { server } = this.dumps;
    if (wanted.database?.image) return stateOf(await this.dumps.restore(wanted.database.image, target));
    if (wanted.database) throw new Error(`database ${target} has no dump`);
    if (current.database) await dropUnchanged(server, target, current.database.exact);
    return ABSENT;
  }

  async outcome({ intent, changes }: Unsettled<State, Intent>): Promise<Outcome<State>> {
    const ending = await settleDrop(this.dumps.server, changes[0]?.target ?? "", intent.oid);
    if (ending === "under way") return { outcome: "unknown", reason: "the drop is still under way" };
    if (ending === "kept") return { outcome: "not-applied" };
    return { outcome: "applied", changes: changes.map((change) => ({ ...change, after: ABSENT })) };
  }

  erase(actions: string[]): Promise<void> {
    return this.dumps.images.erase(actions);
  }

  async sweep(before: Date, isKept: (action: string) => Promise<boolean>): Promise<void> {
    const time = new Date(Math.min(before.getTime(), Date.now() - LONGEST_WAIT_MS));
    for (const action of await this.dumps.images.actionsBefore(time))
      if (!(await isKept(action))) await this.erase([action]);
  }

  label(name: string): Label {
    return { noun: "database", place: "the Postgres server", key: { database: name } };
  }

  values({ database }: State): Values | null {
    return database && (database.values ?? {});
  }

  async #obstacle({ target, current, wanted }: Move<State>): Promise<Omit<Obstacle, "target"> | undefined> {
    if (!wanted.database) return undefined;
    if (current.database)
      return { kind: "name-taken", reason: `another database is now called ${target}; rename it first` };
    const { image } = wanted.database;
    const fault = image ? await this.dumps.images.fault(image, "presence") : "it has no dump";
    if (!image || fault) return { kind: "images-gone", reason: fault ?? "" };
    const { roles } = await this.dumps.images.describe(image);
    const [missing] = await this.dumps.server.outside((client) =>
      rowsOf<{ name: string }>(client, "missing-roles", roles),
    );
    return missing && { kind: "rejected", reason: `it needs role ${missing.name}, which is gone; create it first` };
  }
}
