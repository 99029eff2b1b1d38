import { setTimeout as sleep } from "node:timers/promises";
import { Failure, Refused } from "../../../../base/errors.ts";
import { sqlFiles } from "../../../../base/sql-file.ts";
import { transactionOf } from "../../../../capture/postgres/images/changes.ts";
import { Connections } from "../../../../capture/postgres/connections.ts";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { digestOf } from "../../../../ledger/chain/chain.ts";
import type { Effect } from "../../../../oracle/effect.ts";
import { failedObligations } from "../../../../oracle/proof.ts";
import { loadPolicy } from "../../../../policy/policy.ts";
import { Halt } from "../../../sql/session/halt.ts";
import type {
  EffectKind,
  Execution,
  KindParts,
  Outcome,
  Prepared,
  Rehearsal,
  Scope,
  PendingEffect,
} from "../../kind.ts";
import type { StatementSpec } from "../postgres.ts";
import { type Measured, Trial, type TrialParts } from "./trial.ts";

const queryText = sqlFiles(new URL("./", import.meta.url));

const LONGEST_WAIT_MS = 30_000;
const POLL_MS = 100;

const countsOf = ({ effects }: Measured): string[] =>
  effects.map(({ op, subject, rows }) => JSON.stringify([op, subject, rows])).toSorted();

/** The statement with the routines that it calls, the rows and definitions that it replaces, and its row counts. */
const witnessOf = (measured: Measured): string =>
  digestOf(JSON.stringify([measured.request, measured.state, countsOf(measured)]));

function scopesOf(database: string, effects: Effect[]): Scope[] {
  const scopes = effects.flatMap(({ table, parents = [] }) =>
    table?.schema
      ? [table, ...parents].map(({ schema, name }) => ["postgres", database, schema ?? "", name])
      : [["postgres", database]],
  );
  return [...new Map(scopes.map((scope) => [JSON.stringify(scope), scope])).values()];
}

/** A transaction is the isolation: the statement is rehearsed in one that is rolled back, and saves its images anew at the commit. */
export class Statements implements EffectKind<StatementSpec, null> {
  private constructor(
    private readonly parts: KindParts,
    private readonly database: ProtectedDatabase,
  ) {}

  static async open(parts: KindParts): Promise<Statements> {
    const { backendUrl = "", adminUrl } = await parts.reachable("database");
    // With a key of its own, which it can withdraw while a gateway in this process goes on.
    const database = await ProtectedDatabase.open({ backendUrl, adminUrl });
    try {
      if (!(await database.isInstalled()))
        throw new Failure(`Belay is not installed in database ${database.databaseName}. "belay protect" installs it.`);
      await database.registerGateway();
    } catch (error) {
      await database.close();
      throw error;
    }
    return new Statements(parts, database);
  }

  async prepare(step: PendingEffect<StatementSpec>): Promise<Rehearsal<null>> {
    const measured = await this.#rehearse(step).catch((error: unknown) => {
      throw error instanceof Halt ? new Failure(`The statement failed in its rehearsal: ${error.message}`) : error;
    });
    const { hazards, proof, preview } = measured;
    const effects = [...measured.effects, ...measured.foreseen];
    return {
      scopes: scopesOf(this.database.databaseName, effects),
      before: witnessOf(measured),
      after: digestOf(JSON.stringify(countsOf(measured))),
      effects,
      evidence: { changesData: true, hazards, proof },
      rows: preview.rows,
      saved: null,
    };
  }

  async imageFault(): Promise<undefined> {}

  /** Only running it shows which rows it would reach now. */
  witness(prepared: Prepared<StatementSpec, null>): Promise<string> {
    return this.#rehearse(prepared).then(witnessOf, (error: unknown) => {
      if (error instanceof Halt || error instanceof Refused) return digestOf(`it would not run: ${error.message}`);
      throw error;
    });
  }

  async execute({ spec, run, before }: Prepared<StatementSpec, null>, { record, recordAs }: Execution): Promise<void> {
    await Trial.during(this.#trialParts(), run, async (trial) => {
      const measured = await trial.run(spec.sql, "commit");
      const { effects, hazards, proof } = measured;
      const [objection] = [
        ...(witnessOf(measured) === before ? [] : ["its effect is no longer the one that was approved"]),
        ...hazards.map(({ reason }) => reason),
        ...failedObligations(proof).map((name) => proof.evidence[name]),
      ];
      if (objection) throw new Refused(`The statement was rolled back: ${objection}.`);
      await trial.commit(measured, { ...record, effects, hazards, proof }, recordAs);
    });
  }

  /** The action takes its transaction's name before the commit is sent, and its record commits with the rows. */
  async outcome({ action }: Prepared<StatementSpec, null>): Promise<Outcome> {
    const transaction = transactionOf(action);
    if (transaction === undefined) return "not-applied";
    await new Connections(this.database.backend).useOnce(async (client) => {
      const deadline = Date.now() + LONGEST_WAIT_MS;
      while ((await client.query(queryText("is-running"), [transaction])).rows.length > 0) {
        if (Date.now() > deadline) throw new Failure(`The transaction of action ${action} has not ended yet.`);
        await sleep(POLL_MS);
      }
    });
    await this.database.sync(this.parts.ledger);
    return (await this.parts.ledger.action(action)) ? "applied" : "not-applied";
  }

  async discard(): Promise<void> {}

  async close(): Promise<void> {
    await this.database.deregisterGateway().finally(() => this.database.close());
  }

  #rehearse({ spec, run }: PendingEffect<StatementSpec>): Promise<Measured> {
    return Trial.during(this.#trialParts(), run, (trial) => trial.run(spec.sql, "rehearsal"));
  }

  #trialParts(): TrialParts {
    const { settings, ledger, log } = this.parts;
    return { settings, ledger, log, database: this.database, policy: { current: loadPolicy(settings) }, onAction() {} };
  }
}
