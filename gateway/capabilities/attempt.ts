import type { CommandLine } from "../../authority/capabilities/capability.ts";
import { Refused } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { shellWord } from "../../base/text.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Admission, Allowed } from "../path/admission.ts";
import { Gatekeeper, type GateParts } from "../path/gatekeeper.ts";
import { takesAnyOnePerson } from "../path/hold.ts";
import { blockedFor } from "../path/write-blockers.ts";

const LONGEST_TEXT = 4000;

const groundsOf = ({ action }: Admission) => new Refused(action.grounds.join("; "));

/** One try of a run at a privileged command. */
export class Attempt {
  readonly id = newId("act");
  readonly text: string;

  /** `notDone` says what did not happen, should it be refused. */
  constructor(
    private readonly parts: GateParts,
    readonly run: string,
    readonly name: string,
    command: CommandLine,
    private readonly notDone: string,
  ) {
    this.text = command.map(shellWord).join(" ").slice(0, LONGEST_TEXT);
  }

  /** Does `work` unless the command is blocked. Either's refusal is put on record, and worded for the agent. */
  async guard<T>(work: () => Promise<T>): Promise<T> {
    const admission = await this.#admit();
    try {
      if (admission.is === "blocked") throw groundsOf(admission);
      return await work();
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      const { message, detail, runSoFar = detail, hint } = await admission.block(error.message).record();
      throw new Refused(`${message.replace(/^belay: /, "")}. ${runSoFar} ${hint}`);
    }
  }

  /** Within `guard`, once a use of the grant has been counted. */
  async admitUnder(grant: string): Promise<Allowed> {
    const admission = await this.#admit(grant);
    if (admission.is !== "allowed") throw groundsOf(admission);
    return admission;
  }

  /** Before the command starts, so that a crash cannot hide it. */
  async record(allowed: Allowed, by: "gateway" | "agent"): Promise<void> {
    await allowed.record();
    await this.note("execution", { name: this.name, grant: allowed.action.approval, by });
  }

  note(kind: string, evidence: object): Promise<void> {
    return this.parts.ledger.append({ kind, run: this.run, subject: this.id, evidence });
  }

  #admit(grant?: string): Promise<Admission> {
    const { id, name, notDone } = this;
    return new Gatekeeper(this.parts, "shell", this.run).admit({
      id,
      statements: [this.text],
      effects: [{ tool: "shell", op: "exec", subject: `capability ${name}` }],
      hazards: [{ kind: "outside", reason: `a command under ${name} acts where Belay keeps no image` }],
      changesData: true,
      // A person may freeze in the last moment of the countdown.
      fresh: true,
      notDone,
      amend: (record) => this.#withGrant(record, grant),
    });
  }

  /** A grant stands in for an approval, so it lifts a hold. It lifts no block. */
  #withGrant(record: ActionRecord, grant: string | undefined): ActionRecord {
    if (record.verdict === "block") return record;
    if (!takesAnyOnePerson(record))
      return blockedFor("a rule asks for more signatures than a grant bears, or for a certain key", record);
    if (!grant) return record;
    return { ...record, verdict: "allow", grounds: [`a person granted ${this.name}`], approval: grant };
  }
}
