import { reservedDatabases } from "../../../../base/database-settings.ts";
import { messageOf, Refused, UsageError } from "../../../../base/errors.ts";
import { noteCaptured } from "../../../../base/measurements.ts";
import type { Settings } from "../../../../base/settings.ts";
import { counted } from "../../../../base/text.ts";
import { ABSENT, DumpDriver, type State, stateOf } from "../../../../capture/dump/driver.ts";
import { dropUnchanged } from "../../../../capture/dump/drop.ts";
import { Dumps } from "../../../../capture/dump/dumps.ts";
import { type Listed, lookUp } from "../../../../capture/dump/properties.ts";
import { rowChange } from "../../../../capture/journal/summary.ts";
import { type ObligationCheck, proofFrom, unless } from "../../../../oracle/proof.ts";
import { dropEffect, type DropSpec } from "./drop-spec.ts";
import type { Executor, Execution, Prepared, Rehearsal, PendingEffect } from "../../kind.ts";

/** DROP DATABASE, made recoverable by a dump that has been restored and compared. */
export class Drops implements Executor<DropSpec, State> {
  readonly #dumps: Dumps;
  readonly #driver: DumpDriver;

  constructor(private readonly settings: Settings) {
    this.#dumps = Dumps.of(settings);
    this.#driver = new DumpDriver(this.#dumps);
  }

  async prepare({ spec: { database: name }, action }: PendingEffect<DropSpec>): Promise<Rehearsal<State>> {
    const { maxImageBytes } = this.settings;
    await this.#droppable(name);
    const { image, fingerprint } = await this.#dumps.save(name, action);
    noteCaptured("dump", image.bytes);
    const size = `its dump takes ${counted(image.bytes, "byte")}`;
    if (image.bytes > maxImageBytes)
      throw new Refused(`Database ${name} is too large: ${size}, over BELAY_MAX_IMAGE_BYTES.`);
    const failure = await this.#dumps.drill(image).then(() => undefined, messageOf);
    const held = `${counted(fingerprint.rows, "row")} in ${counted(fingerprint.tables, "table")}`;
    const drilled = (evidence: string): ObligationCheck =>
      unless(failure && `the restore drill failed: ${failure}`, evidence);
    const findings = {
      capture: drilled(`the dump holds the schema and ${held}`),
      invertible: drilled(
        "the dump was restored to a scratch database with the same fingerprint, and that was dropped",
      ),
      retention: unless(undefined, size),
      compensation: unless(undefined, "it has no replication slot, subscription or prepared transaction"),
      executor: drilled("the role that undoes restored it, with its owners and grants"),
    };
    const saved = stateOf(fingerprint, image);
    return {
      scopes: [["postgres", name]],
      before: this.#driver.identity(saved),
      after: this.#driver.identity(ABSENT),
      effects: [{ ...dropEffect(name), rows: fingerprint.rows }],
      evidence: { changesData: true, hazards: [], proof: proofFrom(findings, true) },
      rows: [rowChange(this.#driver, name, saved, ABSENT)],
      saved,
    };
  }

  async imageFault({ saved }: Prepared<DropSpec, State>): Promise<string | undefined> {
    return saved.database?.image ? this.#dumps.images.fault(saved.database.image, "content") : "it has no dump";
  }

  async liveState({ spec }: Prepared<DropSpec, State>): Promise<string> {
    const listed = await this.#dumps.server.outside((client) => lookUp(client, spec.database));
    return listed ? (await this.#dumps.fingerprint(spec.database)).exact : this.#driver.identity(ABSENT);
  }

  async execute({ spec, action, saved, before }: Prepared<DropSpec, State>, { gatekeeper, record }: Execution) {
    const { oid } = await this.#droppable(spec.database);
    const change = { target: spec.database, before: saved, after: null };
    const pending = await gatekeeper.begin(record, { action, kind: "dump", intent: { oid }, changes: [change] });
    try {
      await dropUnchanged(this.#dumps.server, spec.database, before);
    } catch (error) {
      // The resource looks, and opens the database if it was left closed.
      await pending.unknown();
      throw error;
    }
    await pending.applied([{ ...change, after: ABSENT }]);
  }

  async #droppable(name: string): Promise<Listed> {
    const { server } = this.#dumps;
    const refuse = (why: string) => new Refused(`Database ${name} cannot be dropped through Belay: ${why}.`);
    if (name === server.backend.database)
      throw refuse(
        "it is the protected database, which holds the images of earlier actions and which undo connects to. " +
          "Drop it from a home that protects another database on its server",
      );
    if (reservedDatabases(this.settings).includes(name))
      throw refuse("Belay's settings name it, as a protected database or as the ledger's");
    const listed = await server.outside((client) => lookUp(client, name));
    if (!listed) throw new UsageError(`There is no database ${name} on the protected database's server.`);
    const [objection] = listed.objections;
    if (objection) throw refuse(objection);
    if (!listed.isOpen || listed.isHalfDropped) throw refuse("it takes no connections, so it cannot be dumped");
    return listed;
  }
}
