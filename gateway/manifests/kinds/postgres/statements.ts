import { furtherName, MAIN_DATABASE, urlSettingOf } from "../../../../base/database-settings.ts";
import { Failure, Refused } from "../../../../base/errors.ts";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { digestOf } from "../../../../ledger/chain/chain.ts";
import type { Effect } from "../../../../oracle/effect.ts";
import { failedObligations } from "../../../../oracle/proof.ts";
import { loadPolicy } from "../../../../policy/policy.ts";
import { Halt } from "../../../sql/session/halt.ts";
import type { Executor, Execution, KindParts, Prepared, Rehearsal, Scope, PendingEffect } from "../../kind.ts";
import { type Measured, Trial, type TrialParts } from "./trial.ts";

export interface StatementSpec {
  kind: "postgres";
  /** As the settings name it. */
  database?: string;
  sql: string;
}

const countsOf = ({ effects }: Measured): string[] =>
  effects.map(({ op, subject, rows }) => JSON.stringify([op, subject, rows])).toSorted();

/** The statement with the routines that it calls, the rows and definitions that it replaces, and its row counts. */
const stateDigestOf = (measured: Measured): string =>
  digestOf(JSON.stringify([measured.request, measured.state, countsOf(measured)]));

function scopesOf({ id, databaseName }: ProtectedDatabase, effects: Effect[]): Scope[] {
  const scopes = effects.flatMap(({ table, parents = [] }) =>
    table?.schema
      ? [table, ...parents].map(({ schema, name }) => [id, databaseName, schema ?? "", name])
      : [[id, databaseName]],
  );
  return [...new Map(scopes.map((scope) => [JSON.stringify(scope), scope])).values()];
}

/** A transaction is the isolation: the statement is rehearsed in one that is rolled back, and saves its images anew at the commit. */
export class Statements implements Executor<StatementSpec, null> {
  private constructor(
    private readonly parts: KindParts,
    private readonly database: ProtectedDatabase,
  ) {}

  static async open(parts: KindParts, name = MAIN_DATABASE): Promise<Statements> {
    const { backendUrl, adminUrl, databases } = await parts.reachable("database");
    // With a key of its own, which it can withdraw while a gateway in this process goes on.
    const database = ProtectedDatabase.all({ backendUrl, adminUrl, databases }).find((one) => one.name === name);
    if (!database) throw new Failure(`The statement is for database ${name}, and ${urlSettingOf(name)} is not set.`);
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

  async prepare(effect: PendingEffect<StatementSpec>): Promise<Rehearsal<null>> {
    const measured = await this.#rehearse(effect).catch((error: unknown) => {
      throw error instanceof Halt ? new Failure(`The statement failed in its rehearsal: ${error.message}`) : error;
    });
    const { hazards, proof, preview } = measured;
    const effects = [...measured.effects, ...measured.foreseen];
    return {
      scopes: scopesOf(this.database, effects),
      before: stateDigestOf(measured),
      after: digestOf(JSON.stringify(countsOf(measured))),
      effects,
      evidence: { changesData: true, hazards, proof },
      rows: preview.rows.map((row) => this.database.names.withOuterTable(row)),
      saved: null,
    };
  }

  async imageFault(): Promise<undefined> {}

  /** Only running it shows which rows it would reach now. */
  liveState(prepared: Prepared<StatementSpec, null>): Promise<string> {
    return this.#rehearse(prepared).then(stateDigestOf, (error: unknown) => {
      if (error instanceof Halt || error instanceof Refused) return digestOf(`it would not run: ${error.message}`);
      throw error;
    });
  }

  async execute({ spec, run, before }: Prepared<StatementSpec, null>, { record, recordAs }: Execution): Promise<void> {
    if (this.parts.settings.databases) await this.parts.ledger.noteVisit(run, this.database.id);
    await Trial.during(this.#trialParts(), run, async (trial) => {
      const measured = await trial.run(spec.sql, "commit");
      const { effects, hazards, proof } = measured;
      const [objection] = [
        ...(stateDigestOf(measured) === before ? [] : ["its effect is no longer the one that was approved"]),
        ...hazards.map(({ reason }) => reason),
        ...failedObligations(proof).map((name) => proof.evidence[name]),
      ];
      if (objection) throw new Refused(`The statement was rolled back: ${objection}.`);
      await trial.commit(measured, { ...record, effects, hazards, proof }, (action) =>
        recordAs(this.database.names.outerId(action)),
      );
    });
  }

  async close(): Promise<void> {
    await this.database.deregisterGateway().finally(() => this.database.close());
  }

  #rehearse({ spec, run }: PendingEffect<StatementSpec>): Promise<Measured> {
    return Trial.during(this.#trialParts(), run, (trial) => trial.run(spec.sql, "rehearsal"));
  }

  #trialParts(): TrialParts {
    const { settings, ledger, log } = this.parts;
    const [{ database }, policy] = [this, { current: loadPolicy(settings) }];
    return { settings, ledger, log, database, furtherDatabase: furtherName(database.name), policy, onAction() {} };
  }
}
