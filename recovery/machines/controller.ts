import { messageOf, Refused, UsageError } from "../../base/errors.ts";
import { repeat } from "../../base/repeat.ts";
import { RESOURCE_TYPES } from "../../capture/registry.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Operation, HistoryEntry } from "../../ledger/recovery/machines.ts";
import { refuseIfDeferred, refuseIfFenced } from "../fence/guard.ts";
import { Interpreter } from "./interpreter.ts";
import { RESERVED, RESOLVED } from "./events.ts";
import { eventName, type Machine, machineShape, stateOf } from "./format.ts";
import type { HandlerParts } from "./handlers.ts";
import { machineDigest } from "./read.ts";
import type { Registry } from "./registry.ts";

const POLL_MS = 200;

export interface Sending {
  /** A second event with this id does nothing. */
  id?: string;
  outcome?: "applied" | "not-applied";
}

export async function operationOf(ledger: Ledger, id: string): Promise<Operation> {
  const operation = await ledger.machines.operation(id);
  if (operation) return operation;
  throw new UsageError(`No machine governs ${id}. "belay machine status" lists the actions that are in doubt.`);
}

export async function pinnedMachine(ledger: Ledger, digest: string): Promise<Machine> {
  const { data } = machineShape.safeParse(await ledger.machines.definition(digest));
  if (data && machineDigest(data) === digest) return data;
  throw new Refused(`The ledger's copy of machine ${digest} does not match that digest.`);
}

/** Takes the actions that are in doubt through their machines. Any number of processes may run one. */
export class Controller {
  readonly #running = new Map<string, Promise<void>>();

  constructor(
    private readonly registry: Registry,
    private readonly parts: HandlerParts,
  ) {}

  /** In the background, for the entries whose resources this process can reach. */
  start(entries: readonly string[] = RESOURCE_TYPES.flatMap(({ entry }) => entry ?? [])): { close(): Promise<void> } {
    const loop = repeat("look for actions in doubt", POLL_MS, this.parts.log, () => this.#poll(entries));
    return {
      close: async () => {
        await loop.stop();
        await Promise.all(this.#running.values());
      },
    };
  }

  /** Starts on all that is due, without waiting, so that one slow handler holds up no other operation. */
  async #poll(entries: readonly string[]): Promise<void> {
    const due = await this.parts.ledger.machines.due(entries);
    if (due.length > 0 && (await this.parts.ledger.fence.current())) return;
    for (const id of due) {
      if (this.#running.has(id)) continue;
      const running = this.advance(id).catch((error: unknown) => this.#postpone(id, error));
      this.#running.set(
        id,
        running.finally(() => this.#running.delete(id)),
      );
    }
  }

  advance(id: string): Promise<void> {
    return this.#inTurn(id, async (interpreter, { closedAt }) => (closedAt ? undefined : interpreter.run()));
  }

  /** An operator's event. Undefined if one with its id has been delivered already. */
  async send(id: string, sent: string, { id: eventId, outcome }: Sending = {}): Promise<HistoryEntry | undefined> {
    if (!eventName.safeParse(sent).success)
      throw new UsageError(`An event's name is UPPER_SNAKE, which ${sent} is not.`);
    const name = this.registry.meaningOf(sent);
    if ((name === RESOLVED) !== (outcome !== undefined))
      throw new UsageError(
        `${RESOLVED} needs --outcome applied or --outcome not-applied, and no other event takes it.`,
      );
    const { machines } = this.parts.ledger;
    return this.#inTurn(id, async (interpreter, operation) => {
      if (eventId !== undefined && (await machines.hasHistoryEntry(id, eventId))) return undefined;
      if (RESERVED.has(name) || RESERVED.has(sent)) {
        const notes = ["only the controller can report this"];
        await machines.save(operation, { name: sent, producer: "operator", from: operation.state, notes });
        throw new Refused(`${sent} reports evidence, a result or a signature, so it cannot be sent.`);
      }
      if (!operation.closedAt) await interpreter.run();
      if (operation.closedAt) throw new Refused(`The recovery of ${id} has ended.`);
      // A person need not sit out a verification's patience. Any other event waits for the evidence.
      if (outcome) Object.assign(operation.memory, { todo: [], results: [], askingSince: undefined });
      else if (operation.memory.todo.length > 0) throw new Refused(`${id} is still being verified. Try again later.`);
      operation.dueAt = new Date().toISOString();
      const step = await (outcome
        ? interpreter.state(outcome, eventId)
        : interpreter.deliver({ id: eventId, name, producer: "operator" }));
      await interpreter.run();
      return step;
    });
  }

  #inTurn<T>(id: string, work: (interpreter: Interpreter, operation: Operation) => Promise<T>): Promise<T> {
    const { ledger } = this.parts;
    return ledger.withLease(`machine ${id}`, async () => {
      const operation = await operationOf(ledger, id);
      await refuseIfFenced(ledger, "The recovery is paused");
      await refuseIfDeferred(ledger, { runs: [operation.run], action: id }, "The recovery is paused");
      const machine = await pinnedMachine(ledger, operation.machine ?? (await this.#pin(operation)));
      return work(new Interpreter(operation, machine, this.registry, this.parts), operation);
    });
  }

  async #pin(operation: Operation): Promise<string> {
    const machine = this.registry.machineFor(operation);
    const digest = machineDigest(machine);
    Object.assign(operation, { machine: digest, state: machine.initial });
    operation.memory.todo.push(...(stateOf(machine, machine.initial)?.entry ?? []));
    await this.parts.ledger.machines.pin(operation, digest, machine);
    return digest;
  }

  async #postpone(id: string, error: unknown): Promise<void> {
    this.parts.log.warn(`Could not go on with the recovery of ${id}: ${messageOf(error)}`);
    await this.parts.ledger.machines.postpone(id).catch(() => {});
  }
}
