import type { Obstacle } from "../../capture/postgres/arming.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Gatekeeper } from "../gatekeeper.ts";
import { redactRecord } from "../../ledger/redact.ts";
import { type Admitted, recordOf } from "./admitted.ts";
import { Halt } from "./halt.ts";
import type { Interjector } from "./interjector.ts";
import type { Link } from "./link.ts";
import type { Outlook } from "./outlook.ts";
import type { Prover } from "./prover.ts";
import { runSchemaStep } from "./schema-step.ts";
import type { Transaction } from "./transaction.ts";
import type { Outcome } from "./wire/replies.ts";
import type { Report } from "./wire/report.ts";

interface StageParts {
  link: Link;
  gatekeeper: Gatekeeper;
  database: ProtectedDatabase;
  interjector: Interjector;
  prover: Prover;
  report(report: Report): Buffer;
}

/** Sees to it that whatever a statement changes is captured. */
export class Stage {
  readonly #armedFor = new WeakSet<Outlook>();
  #unarmable = new Set<number>();

  constructor(private readonly parts: StageParts) {}

  /** Halts if a table that the statement writes cannot be armed just now. */
  async arm(outlook: Outlook): Promise<void> {
    if (!outlook.needsArming || this.#armedFor.has(outlook)) return;
    const busy = await this.#armAll();
    if (busy.length === 0) this.#armedFor.add(outlook);
    const obstacle = busy.find(({ table }) => outlook.unarmed.includes(table.oid));
    if (!obstacle) return;
    await this.parts.interjector.provokeError();
    throw this.#retryLater("the statement did not run", obstacle);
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

  /** Does all that `beforeWrite` would for a plain write of rows. False, with nothing done, if that takes a call. */
  beforeWriteAtOnce(transaction: Transaction, { assignments }: Outlook): boolean {
    const { prover } = this.parts;
    if ((!transaction.written && prover.needsBaseline) || transaction.steps.advancesFor(assignments)) return false;
    if (!transaction.written) prover.beginAtOnce(transaction);
    transaction.written = transaction.unproved = true;
    transaction.steps.enter(assignments);
    return true;
  }

  async beforeWrite(transaction: Transaction, { assignments, unsettles, capturesSchema }: Outlook): Promise<void> {
    const { interjector, prover } = this.parts;
    const isFirst = !transaction.written;
    if (isFirst) await prover.begin(transaction);
    transaction.written = true;
    if (capturesSchema) return;
    if (unsettles && !isFirst) {
      await interjector.call("note-layouts", {});
      transaction.steps.cut();
    }
    transaction.unproved = true;
    const step = transaction.steps.enter(assignments);
    if (step !== undefined) await interjector.call("begin-step", { step });
  }

  /** Rows need nothing here: the triggers capture them. */
  async capture(
    transaction: Transaction,
    admitted: Admitted,
    alone: boolean,
    send: () => Promise<Outcome>,
  ): Promise<Outcome> {
    const { capturesSchema, concurrentIndex } = admitted.classification;
    const { database, gatekeeper, link, interjector, prover } = this.parts;
    if (capturesSchema) return runSchemaStep({ interjector, prover, transaction, sql: admitted.sent.sql() }, send);
    if (!concurrentIndex || !alone) return send();

    await link.settle();
    if (link.replies.skipping) throw new Halt();
    const record = recordOf(admitted);
    const outcome = await database.aroundIndexChange(
      { ...concurrentIndex, run: gatekeeper.run, record: redactRecord("sql", record) },
      send,
    );
    gatekeeper.count(record);
    return outcome;
  }
}
