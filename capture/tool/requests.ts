import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Failure, messageOf } from "../../base/errors.ts";
import { type Fields, isFields } from "../../base/fields.ts";
import { contentOf } from "./select.ts";
import { pauseOf, type Task, taskIn } from "./task.ts";
import type { Message, Upstream } from "./upstream.ts";

const PATIENCE_MS = 30_000;

export interface ToolCall {
  tool: string;
  arguments: unknown;
}

/** Makes a call, and gives what its result says. */
export type Caller = (call: ToolCall) => Promise<unknown>;

/** The server answered, and said no. */
export class Declined extends Failure {}

/** Belay's own requests on a connection. Their ids cannot meet the host's. */
export class Requests {
  readonly #prefix = `belay-${randomUUID()}-`;
  readonly #waiting = new Map<unknown, (answer: Message | string) => void>();
  #count = 0;
  #ended: string | undefined;

  constructor(private readonly send: Upstream["send"]) {}

  async ask(method: string, params: Fields): Promise<Fields> {
    if (this.#ended) throw new Failure(this.#ended);
    const request = { jsonrpc: "2.0", id: this.#prefix + this.#count++, method, params };
    const timer = setTimeout(() => this.take(request.id, `the server did not answer ${method} in time`), PATIENCE_MS);
    const answer = await new Promise<Message | string>((resolve) => {
      this.#waiting.set(request.id, resolve);
      this.send(JSON.stringify(request), request);
    }).finally(() => clearTimeout(timer));
    if (typeof answer === "string") throw new Failure(answer);
    if (!answer.result) throw new Declined(`the server refused ${method}: ${answer.error?.message}`);
    return answer.result;
  }

  async call({ tool, arguments: given }: ToolCall, more: Fields = {}): Promise<unknown> {
    const answer = await this.ask("tools/call", { name: tool, arguments: given, ...more });
    const task = taskIn(answer);
    const result = task ? await this.#resultOf(task, more) : answer;
    if (result.isError) throw new Declined(`${tool} failed: ${JSON.stringify(contentOf(result)).slice(0, 300)}`);
    if (result.resultType === "input_required") throw new Declined(`${tool} asks for input that Belay cannot give`);
    return contentOf(result);
  }

  /** A task that fails may have done part of its work, so that is no `Declined`. */
  async #resultOf(started: Task, more: Fields): Promise<Fields> {
    const [params, deadline] = [{ ...more, taskId: started.taskId }, performance.now() + PATIENCE_MS];
    const ask = (method: string) =>
      this.ask(method, params).catch((error: unknown) => Promise.reject(new Failure(messageOf(error))));
    for (;;) {
      const task = { ...(await ask("tasks/get")), taskId: started.taskId } as Task;
      if (task.status === "completed") return isFields(task.result) ? task.result : ask("tasks/result");
      if (task.status !== "working" || performance.now() > deadline)
        throw new Failure(`the server's task did not complete: it is ${String(task.status)}`);
      await sleep(pauseOf(task));
    }
  }

  /** Whether the id is one of ours. A string says why no answer will come. */
  take(id: unknown, answer: Message | string): boolean {
    this.#waiting.get(id)?.(answer);
    this.#waiting.delete(id);
    return typeof id === "string" && id.startsWith(this.#prefix);
  }

  end(reason: string): void {
    this.#ended = reason;
    for (const id of this.#waiting.keys()) this.take(id, reason);
  }
}
