import type { MachineEvent, Operation, HistoryEntry } from "../../ledger/recovery/machines.ts";
import { APPROVED, PROMPTS, REJECTED, RESOLVED } from "./events.ts";
import { type Machine, type State, stateOf, type Transition } from "./format.ts";
import type { HandlerParts } from "./handlers.ts";
import { perform, raiseEvents } from "./perform.ts";
import type { Registry } from "./registry.ts";
import { answerTo, askToResume } from "./resumption.ts";
import { objectionToState, settlement } from "./safety.ts";

/** A machine that goes round in circles is left to a person. */
const MOST_TRANSITIONS = 100;
const APPROVAL_POLL_MS = 1000;
/** A person can settle an outcome whatever the machine has words for. */
const PERSONS_EVENTS = new Set([RESOLVED, APPROVED, REJECTED]);

/** One operation's way through its machine. Each step is stored before the next begins. */
export class Interpreter {
  constructor(
    private readonly operation: Operation,
    private readonly machine: Machine,
    private readonly registry: Registry,
    private readonly parts: HandlerParts,
  ) {}

  get #state(): State {
    const state = stateOf(this.machine, this.operation.state ?? "");
    if (!state) throw new Error(`the machine of ${this.operation.id} has no state ${this.operation.state}`);
    return state;
  }

  /** Until it ends, or has to wait. */
  async run(): Promise<void> {
    const { operation } = this;
    const { memory } = operation;
    operation.dueAt = new Date().toISOString();
    for (let going = true; going;) {
      const [action] = memory.todo;
      const [event] = memory.inbox;
      if (action) going = await perform(operation, action, this.registry, this.parts);
      else if (memory.results.length > 0) await raiseEvents(operation, this.parts.ledger);
      else if (event) await this.deliver(memory.inbox.shift() ?? event);
      else going = await this.#whenIdle();
    }
  }

  /** Takes the first transition whose guard holds and which the safety rules allow. */
  async deliver(event: MachineEvent): Promise<HistoryEntry> {
    const { operation, machine } = this;
    const { memory, state: from } = operation;
    const choices = this.#choicesFor(event.name);
    const unheard = PERSONS_EVENTS.has(event.name) ? "it counts in any state" : "the state has no transition for it";
    const notes = choices.length === 0 ? [unheard] : [];
    const taken = choices.find((choice) => {
      const objection = this.#objectionTo(choice, event);
      if (objection) notes.push(`not to ${choice.target}: ${objection}`);
      return !objection;
    });
    if (taken) {
      operation.state = taken.target;
      memory.todo.push(...(taken.actions ?? []), ...(this.#state.entry ?? []));
      memory.transitions++;
      memory.prompted = false;
    } else if (event.name === APPROVED && choices.length > 0) this.#forgetApproval();
    if (this.#state.classification === "recovered") operation.retry = settlement(operation) ?? operation.retry;
    const step = { ...event, machine: `${machine.name} ${machine.version}`, from, to: taken?.target, notes };
    await this.parts.ledger.machines.save(operation, step);
    return step;
  }

  #choicesFor(event: string): Transition[] {
    return Object.entries(this.#state.on ?? {}).flatMap(([name, choices]) =>
      name === event || this.registry.meaningOf(name) === event ? choices : [],
    );
  }

  #objectionTo({ guard, target }: Transition, { name, producer }: MachineEvent): string | undefined {
    const { operation } = this;
    const holds = guard === undefined || this.registry.guards.get(guard)?.(operation);
    if (!holds) return `the guard ${guard} ${holds === undefined ? "is not in the registry" : "does not hold"}`;
    if (operation.memory.transitions >= MOST_TRANSITIONS && producer !== "operator" && name !== APPROVED)
      return `it has taken ${MOST_TRANSITIONS} transitions`;
    const state = stateOf(this.machine, target);
    return state ? objectionToState(operation, state) : "there is no such state";
  }

  /** False once it has been put to rest. */
  async #whenIdle(): Promise<boolean> {
    const { operation } = this;
    const { memory } = operation;
    const { classification, type } = this.#state;
    const prompt = PROMPTS[classification];
    if (prompt && !memory.prompted && this.#choicesFor(prompt).length > 0) {
      memory.prompted = true;
      memory.inbox.push({ name: prompt, producer: "controller" });
      return true;
    }
    const isLeftToAgent = operation.retry === "free" && !memory.failed && classification !== "resume-pending";
    const isOver = !operation.contained && (isLeftToAgent || (type === "final" && settlement(operation)));
    if (isOver || memory.approvedBy) return this.#close();
    // A person who cuts a verification short needs no call, and the held retry keeps the run safe until they sign.
    const isLost = memory.failed || operation.contained || (operation.retry === "held" && !memory.resolution);
    if (isLost && !memory.rescued) {
      memory.rescued = true;
      if (!operation.contained) memory.todo.push({ kind: "contain", capability: "run.stop" });
      if (!memory.escalated) memory.todo.push({ kind: "escalate", capability: "person.notify" });
      return true;
    }
    if (classification === "resume-pending" && !memory.rejected && operation.retry !== "held")
      memory.resolution ??= operation.retry === "applied" ? "applied" : "not-applied";
    return memory.resolution ? this.#awaitSignature() : this.#rest(null);
  }

  async #awaitSignature(): Promise<boolean> {
    const { operation } = this;
    const { memory } = operation;
    const { ledger } = this.parts;
    const approval = (memory.approval ??= await askToResume(ledger, operation));
    const answer = await answerTo(ledger, operation, approval);
    if (answer === "pending") return this.#rest(new Date(Date.now() + APPROVAL_POLL_MS).toISOString());
    if (answer === "rejected") this.#forgetApproval();
    else memory.approvedBy = answer;
    const evidence =
      answer === "rejected" ? `${approval} was not signed` : `${approval}, signed by ${answer.join(", ")}`;
    await this.deliver({ name: answer === "rejected" ? REJECTED : APPROVED, producer: "approver", evidence });
    return true;
  }

  /** What a person says of the outcome. It counts for nothing until it is signed. */
  state(resolution: "applied" | "not-applied", id?: string): Promise<HistoryEntry> {
    this.#forgetApproval();
    this.operation.memory.resolution = resolution;
    return this.deliver({ id, name: RESOLVED, producer: "operator", evidence: `said to be ${resolution}` });
  }

  #forgetApproval(): void {
    Object.assign(this.operation.memory, {
      approval: undefined,
      approvedBy: undefined,
      resolution: undefined,
      rejected: true,
    });
  }

  #close(): Promise<boolean> {
    const { operation } = this;
    operation.retry = settlement(operation) ?? operation.retry;
    operation.contained = false;
    operation.closedAt = new Date().toISOString();
    return this.#rest(null);
  }

  async #rest(dueAt: string | null): Promise<false> {
    this.operation.dueAt = dueAt;
    await this.parts.ledger.machines.save(this.operation);
    return false;
  }
}
