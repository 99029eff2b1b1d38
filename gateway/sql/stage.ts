import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Gatekeeper } from "../gatekeeper.ts";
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

  constructor(private readonly parts: StageParts) {}

  /** Halts if a table that the statement writes cannot be armed just now. Any other gap is left to the witness. */
  async arm(outlook: Outlook): Promise<void> {
    const { needsArming, assignments } = outlook;
    if (!needsArming || this.#armedFor.has(outlook)) return;
    const busy = (await this.parts.database.arm()).filter(({ kind }) => kind === "busy");
    if (busy.length === 0) this.#armedFor.add(outlook);
    const written = assignments === "unknown" ? [] : assignments.map(({ relation }) => relation);
    const obstacle = busy.find(({ table }) => written.includes(table.oid));
    if (!obstacle) return;
    await this.parts.interjector.provokeError();
    throw new Halt(
      this.parts.report({
        severity: "ERROR",
        code: "40001",
        message: `belay: the statement did not run, because ${obstacle.table.name} has no capture triggers yet: ${obstacle.cause}`,
        hint: "Roll back, and send it again once that transaction has ended.",
      }),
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
    const outcome = await database.aroundIndexChange({ ...concurrentIndex, run: gatekeeper.run, record }, send);
    gatekeeper.count(record);
    return outcome;
  }
}
