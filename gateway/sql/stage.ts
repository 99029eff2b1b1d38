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

interface StageParts {
  link: Link;
  gatekeeper: Gatekeeper;
  database: ProtectedDatabase;
  interjector: Interjector;
  prover: Prover;
}

/** Sees to it that whatever a statement changes is captured. */
export class Stage {
  readonly #armedFor = new WeakSet<Outlook>();

  constructor(private readonly parts: StageParts) {}

  async arm(outlook: Outlook): Promise<void> {
    if (!outlook.needsArming || this.#armedFor.has(outlook)) return;
    await this.parts.database.arm();
    this.#armedFor.add(outlook);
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
