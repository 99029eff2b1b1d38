import type { CommandLine } from "../../authority/capabilities/capability.ts";
import { Refused } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { counted, shellWord } from "../../base/text.ts";
import { expiryOf } from "../../ledger/actions/expiry.ts";
import { FENCED } from "../../ledger/recovery/fence.ts";
import type { ActionRecord, ActionStatus } from "../../ledger/actions/records.ts";
import type { Effect, Hazard } from "../../oracle/effect.ts";
import { decide } from "../../policy/gate.ts";
import type { GateParts } from "../path/gatekeeper.ts";
import { approversNeeded } from "../path/hold.ts";
import { underBlockers } from "../path/write-blockers.ts";

export type AttemptParts = Pick<GateParts, "settings" | "ledger" | "policy" | "onAction">;

const LONGEST_TEXT = 4000;
const HINT = "Stop, and tell the person you work for what you meant to do and that it was refused.";

/** One try of a run at a privileged command: the gate's word on it, and its record as an action. */
export class Attempt {
  readonly id = newId("act");
  readonly text: string;
  readonly #record: ActionRecord;

  constructor(
    private readonly parts: AttemptParts,
    readonly run: string,
    readonly name: string,
    command: CommandLine,
  ) {
    this.text = command.map(shellWord).join(" ").slice(0, LONGEST_TEXT);
    const effects: Effect[] = [{ tool: "shell", op: "exec", subject: `capability ${name}` }];
    const hazards: Hazard[] = [{ kind: "outside", reason: `a command under ${name} acts where Belay keeps no image` }];
    const evidence = { changesData: true, hazards };
    const { settings, policy } = parts;
    const decision = decide({ settings: settings.gate, policy: policy.current, evidence, effects, runRows: 0 });
    this.#record = { ...decision, statements: [this.text], effects, hazards, proof: null, approval: null };
  }

  /** A grant stands in for an approval, so it lifts a hold. It lifts no block, freeze or containment. */
  async assertAllowed(): Promise<void> {
    if (await this.parts.ledger.fence.current()) throw new Refused(FENCED);
    if (await this.parts.ledger.currentFreeze()) throw new Refused("a person has frozen every agent's writes");
    const { verdict, grounds } = await underBlockers(this.parts.ledger, this.run, this.#record);
    if (verdict === "block") throw new Refused(grounds.join("; "));
    if (approversNeeded(this.#record) > 1) throw new Refused("a rule asks for more signatures than a grant bears");
  }

  /** Before the command starts, so that a crash cannot hide it. */
  async commit(grant: string, by: "gateway" | "agent"): Promise<void> {
    await this.#save("committed", { verdict: "allow", grounds: [`a person granted ${this.name}`], approval: grant });
    await this.note("execution", { name: this.name, grant, by });
  }

  note(kind: string, evidence: object): Promise<void> {
    return this.parts.ledger.append({ kind, run: this.run, subject: this.id, evidence });
  }

  /** Puts a refusal on record, and words it for the agent. `outcome` says what did not happen. */
  async guard<T>(outcome: string, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      const earlier = (await this.parts.ledger.runSummary(this.run))?.counts.committed ?? 0;
      await this.#save("blocked", { verdict: "block", grounds: [error.message] });
      const standing = `${counted(earlier, "earlier action")} of run ${this.run} committed.`;
      throw new Refused(`blocked: ${outcome}: ${error.message}. ${standing} ${HINT}`);
    }
  }

  async #save(status: ActionStatus, outcome: Partial<ActionRecord>): Promise<void> {
    const { id, run } = this;
    const record = { ...this.#record, ...outcome };
    const at = new Date().toISOString();
    const expiresAt = expiryOf(at, this.parts.settings.retentionMs);
    await this.parts.ledger.recordAction({ ...record, id, run, entry: "shell", at, expiresAt, status, images: "none" });
    this.parts.onAction({ entry: "shell", verdict: record.verdict, band: record.band });
  }
}
