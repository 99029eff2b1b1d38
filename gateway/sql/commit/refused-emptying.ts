import { LRUCache } from "lru-cache";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import { call, inTransaction, setLocal } from "../../../capture/postgres/query.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Effect, TableName } from "../../../oracle/effect.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { blockedFor } from "../../path/write-blockers.ts";
import type { Statement } from "../classify/parse.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";

/**
 * The programs that go on after an error, and how long a load on another connection can belong to the same work: a
 * parallel restore's, or a shell script's next line. A driver throws, so whoever goes on has seen the refusal.
 */
const GOES_ON_MS = new Map([
  ["pg_restore", 60 * 60_000],
  ["psql", 10_000],
]);
const MOST_REMEMBERED = 100;

interface Belief {
  /** The connection that was refused. */
  by: RefusedEmptying;
  at: number;
  /** Statements that were refused for it. A tool never sends one twice, so a second time is meant. */
  refused: Set<string>;
}

/** For each run, the tables that it may believe to be empty. */
export type Beliefs = LRUCache<string, Map<string, Belief>>;
export const noBeliefs = (): Beliefs => new LRUCache({ max: 1000 });

interface Parts {
  beliefs: Beliefs;
  gatekeeper: Gatekeeper;
  connection: BackendConnection;
  internal: InternalQueries;
  database: ProtectedDatabase;
}

const keyOf = ({ schema, name }: TableName): string => JSON.stringify([schema, name]);

const namesOf = ({ table, parents = [] }: Effect): TableName[] => (table ? [table, ...parents] : []);

function empties({ op, subject, noWhere, dropsData, exempt }: Effect): boolean {
  const dropsTable = dropsData === true && subject.startsWith("table ");
  return !exempt && (dropsTable || op === "truncate" || (op === "delete" && noWhere === true));
}

/**
 * Tools go on after an error. Refused its DROP TABLE or TRUNCATE, a restore or a seed script would load every row a second
 * time and set the sequence back, so those statements are refused too.
 */
export class RefusedEmptying {
  constructor(private readonly parts: Parts) {}

  get #tables(): Map<string, Belief> | undefined {
    return this.parts.beliefs.peek(this.parts.gatekeeper.run);
  }

  concerns({ effects }: StatementPlan): boolean {
    const tables = this.#tables;
    return tables !== undefined && effects.flatMap(namesOf).some((table) => tables.has(keyOf(table)));
  }

  noteRefusal(effects: readonly Effect[]): void {
    for (const { table, spared } of effects.filter(empties)) {
      if (!table || spared === "empty") continue;
      const tables = this.#tables ?? new Map<string, Belief>();
      tables.set(keyOf(table), { by: this, at: Date.now(), refused: new Set() });
      this.parts.beliefs.set(this.parts.gatekeeper.run, tables);
    }
  }

  noteEmptied(effects: readonly Effect[]): void {
    if (this.#tables) this.#forget(effects.filter(empties));
  }

  async judge(
    { text, awaitsData }: Statement,
    { effects, setsSequences }: StatementPlan,
    record: ActionRecord,
  ): Promise<ActionRecord> {
    if (!this.#tables?.size || record.verdict === "block") return record;
    // A narrower delete, an update or an upsert shows that the agent knows of the rows.
    this.#forget(effects.filter((effect) => effect.op === "update" || (effect.op === "delete" && !empties(effect))));

    const fed = await this.#tablesFedBy(setsSequences);
    const loaded = effects.filter(({ op }) => op === "insert").flatMap(namesOf);
    const isBulk = fed.length > 0 || awaitsData === true;
    const mistaken = [...loaded, ...fed].find((table) => this.#isMistaken(table, text, isBulk));
    if (!mistaken) return record;
    if (fed.length > 0) await this.#keepSequencesAhead(fed.map(({ oid }) => oid));
    const name = `${mistaken.schema}.${mistaken.name}`;
    return blockedFor(
      `emptying or dropping table ${name} was refused just before, so it still has its rows. If you mean this all the same, send it again`,
      record,
    );
  }

  #forget(effects: readonly Effect[]): void {
    for (const table of effects.flatMap(namesOf)) this.#tables?.delete(keyOf(table));
  }

  #isMistaken(table: TableName, text: string, isBulk: boolean): boolean {
    const belief = this.#tables?.get(keyOf(table));
    if (!belief) return false;
    const goesOnMs = GOES_ON_MS.get(this.parts.connection.applicationName);
    // An INSERT on another connection is more likely from an agent that has read the refusal.
    const isSameWork =
      belief.by === this ? isBulk || goesOnMs !== undefined : isBulk && Date.now() - belief.at < (goesOnMs ?? 0);
    if (!isSameWork) return false;
    if (belief.refused.has(text)) return !this.#tables?.delete(keyOf(table));
    if (belief.refused.size < MOST_REMEMBERED) belief.refused.add(text);
    return true;
  }

  async #tablesFedBy(setsSequences: string[]): Promise<(TableName & { oid: number })[]> {
    return setsSequences.length > 0 ? this.parts.internal.call("tables-fed-by", { setsSequences }) : [];
  }

  /** The restore may have dropped the sequence and made it anew. Moving it forward loses nothing, like nextval. */
  async #keepSequencesAhead(tables: number[]): Promise<void> {
    const { database, gatekeeper } = this.parts;
    await database.admin
      .use((client) =>
        inTransaction(client, async () => {
          await setLocal(client, { lock_timeout: "250ms" });
          await call(client, "advance_sequences", tables, false);
        }),
      )
      .catch((error: unknown) => gatekeeper.warn("move a sequence past its table's keys", error));
  }
}
