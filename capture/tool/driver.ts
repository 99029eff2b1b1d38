import pLimit from "p-limit";
import { Failure, messageOf } from "../../base/errors.ts";
import type { Fields } from "../../base/fields.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import {
  type Driver,
  type Label,
  Mismatch,
  type Move,
  type Obstacle,
  Overtaken,
  type Unsettled,
} from "../journal/driver.ts";
import type { Values } from "../undo-plan.ts";
import type { Connections } from "./connections.ts";
import { type CallState, outcomeOf, type ToolIntent, type ToolState } from "./outcome.ts";
import { dependentsOf, find, kindOf, ownersOf, parseTarget, put, stageOf, targetOf } from "./records.ts";
import { Declined } from "./requests.ts";
import { canonical } from "./select.ts";

const isCall = (state: ToolState): state is CallState => "stands" in state;
const valueOf = (state: ToolState): Fields | null => (isCall(state) ? null : state.value);

export const valuesOf = (fields: Fields): Values =>
  Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  );

/** Takes tool calls back through the server's own tools. Its images are the states in the journal. */
export class ToolDriver implements Driver<ToolState, ToolIntent> {
  /** A server that rewrites one file for each call loses one of two writes that overlap. */
  readonly #inTurn = pLimit(1);

  constructor(
    private readonly connections: Connections,
    private readonly ledger: Ledger,
  ) {}

  /** What cannot be read stands as last recorded, and `obstacles` says why. The rest of the run can then be undone. */
  async observe(target: string): Promise<ToolState> {
    const asRecorded = async () => {
      const { changes } = await this.ledger.journal.historyOf("tool", [target]);
      const last = changes.findLast(({ progress }) => progress !== "reverted");
      return (last?.after ?? last?.before ?? changes[0]?.before) as ToolState;
    };
    return parseTarget(target).record === null ? asRecorded() : this.#read(target).catch(asRecorded);
  }

  identity(state: ToolState): string {
    return canonical(isCall(state) ? state.stands : state.value);
  }

  async holds(): Promise<boolean> {
    return false;
  }

  async obstacles(moves: Move<ToolState>[]): Promise<Obstacle[]> {
    const planned = new Map(moves.map(({ target, wanted }) => [target, valueOf(wanted)]));
    const obstacles: Obstacle[] = [];
    for (const move of moves) {
      const found = await (
        isCall(move.current) ? this.#callObstacle(move, move.current) : this.#recordObstacle(move, planned)
      ).catch((error: unknown) => ({ kind: "rejected", reason: messageOf(error) }) as const);
      if (found) obstacles.push({ ...found, target: move.target });
    }
    return obstacles;
  }

  /** Compensations come first, one at a time and newest first. */
  stage({ target, wanted, position }: Move<ToolState>): number {
    return isCall(wanted) ? -1 - position : stageOf(this.#locate(target).server, target, wanted.value);
  }

  async keep({ current }: Move<ToolState>): Promise<ToolState> {
    return current;
  }

  restore({ target, current, wanted }: Move<ToolState>): Promise<ToolState> {
    return this.#inTurn(async () => {
      if (isCall(current)) return this.#compensate(target, current).then(() => wanted);
      const { server } = this.#locate(target);
      if (this.identity(await this.#read(target)) !== this.identity(current)) throw new Overtaken();
      await put(server, target, current.value, valueOf(wanted), await this.connections.to(server));
      const now = await this.#read(target);
      if (this.identity(now) !== this.identity(wanted))
        throw new Mismatch("the inverse ran, but the record is not as it was");
      return now;
    });
  }

  outcome(unsettled: Unsettled<ToolState, ToolIntent>) {
    return outcomeOf(this.connections, unsettled);
  }

  /** The journal erases its own states. */
  async erase(): Promise<void> {}

  label(target: string): Label {
    const { server, record, key } = parseTarget(target);
    return { noun: record ? `${record} record` : "compensated call", place: `mcp://${server}`, key: valuesOf(key) };
  }

  values(state: ToolState): Values | null {
    if (!isCall(state)) return state.value && valuesOf(state.value);
    const { stands, tool, compensation } = state;
    const by = compensation ? `${compensation.tool} ${JSON.stringify(compensation.arguments)}` : "nothing";
    return stands ? { tool, recovery: `assisted: compensated by ${by}` } : null;
  }

  close(): Promise<void> {
    return this.connections.close();
  }

  #locate(target: string) {
    const { server, pin, ...rest } = parseTarget(target);
    return { ...rest, server: this.connections.named(server, pin) };
  }

  async #read(target: string): Promise<ToolState> {
    const { server, record, key } = this.#locate(target);
    const found = await find(server, [{ record: record ?? "", where: key }], await this.connections.to(server));
    return { value: found[target] ?? null };
  }

  async #recorded(target: string) {
    const changes = await this.ledger.journal.changesOf(String(parseTarget(target).key.action), 1);
    return changes[0];
  }

  async #callObstacle({ target, direction }: Move<ToolState>, { tool, compensation }: CallState) {
    if (direction === "redo")
      return { kind: "rejected", reason: `${tool} was compensated, and is not sent again` } as const;
    if (!compensation)
      return { kind: "rejected", reason: `the result of ${tool} lacked what its compensation needs` } as const;
    await this.connections.to(this.#locate(target).server);
    const change = await this.#recorded(target);
    if (compensation.repeatable || !change) return undefined;
    // An undo may have sent it in the time that a restored ledger has forgotten.
    if (change.progress !== "moving" && !(await this.ledger.fence.hasForgottenSince(change.action))) return undefined;
    const reason = `${compensation.tool} was sent and got no answer, and it is not declared repeatable`;
    return { kind: "outcome-unknown", reason } as const;
  }

  async #recordObstacle({ target, current, wanted }: Move<ToolState>, planned: Map<string, Fields | null>) {
    if (this.identity(await this.#read(target)) !== this.identity(current))
      return { kind: "object-changed", reason: "someone else changed it just now" } as const;
    const { server, record, key } = this.#locate(target);
    const [kind, value, call] = [record ?? "", valueOf(wanted), await this.connections.to(server)];
    if (valueOf(current) && !(value && kindOf(server, kind).update)) {
      const dependents = Object.keys(await find(server, dependentsOf(server, kind, key), call));
      const kept = dependents.find((one) => planned.get(one) !== null);
      const reason =
        kept && `removing it would also remove the ${parseTarget(kept).record} ${canonical(parseTarget(kept).key)}`;
      if (reason) return { kind: "object-changed", reason } as const;
    }
    for (const owner of value ? ownersOf(server, kind, value) : []) {
      const its = targetOf(server, owner.record, owner.where);
      if (!(planned.has(its) ? planned.get(its) : (await find(server, [owner], call))[its]))
        return { kind: "object-changed", reason: `its ${owner.record} is gone` } as const;
    }
    return undefined;
  }

  async #compensate(target: string, { compensation }: CallState): Promise<void> {
    if (!compensation) throw new Failure("it has no compensation");
    const call = await this.connections.to(this.#locate(target).server);
    try {
      await call(compensation);
    } catch (error) {
      // The server said no, so the next undo may ask again.
      const change = error instanceof Declined && (await this.#recorded(target));
      if (change) await this.ledger.journal.saveProgress([{ ...change, progress: "applied" }]);
      throw error;
    }
  }
}
