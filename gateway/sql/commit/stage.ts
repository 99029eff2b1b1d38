import type { Obstacle } from "../../../capture/postgres/install/arming.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { redactRecord } from "../../../ledger/actions/redact.ts";
import { type Admitted, recordOf } from "./admitted.ts";
import { Halt, settleOrHalt } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import type { ClassificationCache } from "../classify/cache.ts";
import type { Statement } from "../classify/parse.ts";
import type { Exemptions } from "./exemptions.ts";
import { withParametersInlined } from "./parameters.ts";
import { rehearsalOf, runProbed } from "./probed.ts";
import type { Sent } from "./transcript.ts";
import type { Prover } from "./prover.ts";
import { SchemaStep, type Sending } from "./schema-step.ts";
import type { Transaction } from "./transaction.ts";
import type { Outcome } from "../wire/replies.ts";
import type { Report } from "../wire/report.ts";

interface StageParts {
  connection: BackendConnection;
  gatekeeper: Gatekeeper;
  database: ProtectedDatabase;
  internal: InternalQueries;
  prover: Prover;
  classifications: ClassificationCache;
  exemptions: Exemptions;
  report(report: Report): Buffer;
}

export interface RunOptions extends Sending {
  /** The statement is in no transaction that the gateway could prove. */
  alone: boolean;
}

const UNPROBED: Hazard = { kind: "unknown", reason: "only running it would show what it does" };

/** A change of schema that does what its text says and no more: no function of the user's runs, and no event trigger. */
export const runsNoCode = ({ capturesSchema, routines, probe, probed }: StatementPlan): boolean =>
  capturesSchema && routines.length === 0 && !probe && !probed;

/** Sees to it that whatever a statement changes is captured. */
export class Stage {
  readonly #armedFor = new WeakSet<StatementPlan>();
  #unarmable = new Set<number>();

  constructor(private readonly parts: StageParts) {}

  /** Halts if a table that the statement writes cannot be armed just now. */
  async arm(plan: StatementPlan): Promise<void> {
    if (!plan.needsArming || this.#armedFor.has(plan)) return;
    const busy = await this.#armAll();
    if (busy.length === 0) this.#armedFor.add(plan);
    const obstacle = busy.find(({ table }) => plan.unarmed.includes(table.oid));
    if (!obstacle) return;
    await this.parts.internal.provokeError();
    throw this.#retryLater("the statement did not run", obstacle);
  }

  isArmedFor(plan: StatementPlan): boolean {
    return !plan.needsArming || (this.#armedFor.has(plan) && this.#unarmable.size === 0);
  }

  /** The plan of a statement whose text does not show all that it does, once it has been run and rolled back. */
  async probe(transaction: Transaction, statement: Statement, plan: StatementPlan, sent: Sent): Promise<StatementPlan> {
    const { classifications, gatekeeper, prover } = this.parts;
    const request = plan.probe;
    if (!request) return plan;
    // What is refused whatever it does, as under a freeze, does not run at all.
    const hazards = plan.hazards.filter(({ kind }) => kind === "forbidden");
    const { verdict } = await gatekeeper.preview({ changesData: true, effects: [], hazards });
    if (verdict === "block") return { ...plan, hazards: [...plan.hazards, UNPROBED], capturesSchema: false };
    // Postgres counts the writes that are rolled back too.
    prover.distrustCounters();
    transaction.hasSubtransactions = true;
    const sql = await withParametersInlined(sent, this.parts);
    return gatekeeper.stopwatch.time("classify", () => classifications.probe(statement, sql, request));
  }

  /** Of tables that the witness found written without triggers: whether a retry could get images of them. */
  canArm(tables: readonly number[]): boolean {
    return tables.some((oid) => !this.#unarmable.has(oid));
  }

  /** Once that transaction has been rolled back. */
  async armForRetry(tables: readonly number[]): Promise<never> {
    const obstacle = (await this.#armAll()).find(({ table }) => tables.includes(table.oid));
    throw this.#retryLater("the transaction was rolled back", obstacle);
  }

  /** Returns the tables that are only too busy. */
  async #armAll(): Promise<Obstacle[]> {
    const obstacles = await this.parts.database.arm();
    this.#unarmable = new Set(obstacles.flatMap(({ kind, table }) => (kind === "busy" ? [] : table.oid)));
    return obstacles.filter(({ kind }) => kind === "busy");
  }

  #retryLater(outcome: string, obstacle: Obstacle | undefined): Halt {
    const why = obstacle
      ? `${obstacle.table.name} has no capture triggers yet: ${obstacle.cause}`
      : "it wrote to a new table before that had its capture triggers";
    const hint = obstacle ? "Roll back, and send it again once that transaction has ended." : "Send it again.";
    return new Halt(
      this.parts.report({ severity: "ERROR", code: "40001", message: `belay: ${outcome}, because ${why}`, hint }),
    );
  }

  /** Whether a plain write of rows has to wait for `beforeWrite`. If not, `noteWrite` is all that it needs. */
  needsQueries({ written, steps, openStep }: Transaction, { assignments }: StatementPlan): boolean {
    return openStep !== undefined || (!written && this.parts.prover.needsBaseline) || steps.advancesFor(assignments);
  }

  /** Notes a write that is about to run. Returns a step's number if the server has to be told of a new one. */
  noteWrite(transaction: Transaction, { assignments, capturesSchema }: StatementPlan): number | undefined {
    if (!transaction.written) this.parts.prover.begin(transaction);
    transaction.written = true;
    if (capturesSchema) return undefined;
    transaction.unproved = true;
    return transaction.steps.enter(assignments);
  }

  async beforeWrite(transaction: Transaction, plan: StatementPlan): Promise<void> {
    const { internal, prover } = this.parts;
    // A captured change of schema leaves a baseline of its own.
    if (!transaction.written && prover.needsBaseline && !plan.capturesSchema)
      transaction.baseline = await internal.call("catalog-counters");
    if (transaction.written && plan.invalidatesCache && !plan.capturesSchema) {
      await internal.call("note-layouts", {});
      transaction.steps.cut();
    }
    const step = this.noteWrite(transaction, plan);
    if (step !== undefined) await internal.call("begin-step", { step });
  }

  /** Rows need nothing here: the triggers capture them. */
  async capture(
    transaction: Transaction,
    admitted: Admitted,
    { alone, ...sending }: RunOptions,
    sendAsItIs: () => Promise<Outcome>,
  ): Promise<Outcome> {
    const { capturesSchema, concurrentIndex, probed } = admitted.classification;
    const { database, gatekeeper, connection, internal, prover, exemptions } = this.parts;
    if (admitted.classification.probe) throw new Error("a statement was about to run without its probe");
    const sendProbed = probed ? () => runProbed(this.parts, probed, sendAsItIs) : sendAsItIs;
    const send = () => exemptions.confirm(admitted.classification, admitted.provisional ?? [], sendProbed);
    if (capturesSchema) {
      const { statement, classification: plan } = admitted;
      const parts = { internal, prover, transaction };
      const step =
        (runsNoCode(plan) && (await SchemaStep.join(parts, statement, plan))) ||
        (await SchemaStep.rehearse(parts, {
          sql: probed ? rehearsalOf(probed) : await withParametersInlined(admitted.sent, this.parts),
          facts: statement.facts,
          plan,
        }));
      const isAsItIs = !probed && !admitted.provisional?.length;
      return step.run(statement, send, { ...sending, sendsAtOnce: sending.sendsAtOnce && isAsItIs });
    }
    if (!concurrentIndex || !alone) return send();

    await settleOrHalt(connection);
    const record = recordOf(admitted);
    const outcome = await database.aroundIndexChange(
      { ...concurrentIndex, run: gatekeeper.run, record: redactRecord("sql", record) },
      send,
    );
    gatekeeper.count(record);
    return outcome;
  }
}
