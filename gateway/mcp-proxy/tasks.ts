import { type Fields, isFields } from "../../base/fields.ts";
import { Declined, type Requests } from "../../capture/tool/requests.ts";
import { isOver, isTask, lacksResult, pauseOf, type Task } from "../../capture/tool/task.ts";
import type { Message } from "../../capture/tool/upstream.ts";
import { type Ending, endingOf } from "./request.ts";

interface Follower {
  /** What a request of Belay's own needs. */
  params: Fields;
  report(ending: Ending): Promise<void>;
  /** It waits for the host, which may want to make other calls first. */
  onPause(): void;
}

interface Followed extends Follower {
  task: Task;
  timer?: NodeJS.Timeout;
}

/** Follows the writes that go on as tasks: by what the host is told, and by asking when the host does not. */
export class Tasks {
  readonly #followed = new Map<unknown, Followed>();
  /** The host's `tasks/get` and `tasks/result` that await an answer, by id. */
  readonly #questions = new Map<unknown, { method: string; taskId: unknown }>();
  readonly #recording = new Map<unknown, Promise<void>>();

  constructor(private readonly requests: Requests) {}

  follow(task: Task, follower: Follower): Promise<void> {
    const followed = { ...follower, task };
    this.#followed.set(task.taskId, followed);
    return this.#saw(followed, task);
  }

  fromHost({ id, method, params }: Message): void {
    if (method !== "tasks/get" && method !== "tasks/result") return;
    const taskId = params?.taskId;
    if (this.#followed.has(taskId) || this.#recording.has(taskId)) this.#questions.set(id, { method, taskId });
  }

  /** For news of a followed task: ends once that is on record. */
  fromServer(message: Message): Promise<void> | undefined {
    const { id, method, params, result } = message;
    const question = method === undefined ? this.#questions.get(id) : undefined;
    if (question) this.#questions.delete(id);
    const taskId = method?.startsWith("notifications/tasks") ? params?.taskId : question?.taskId;
    const followed = this.#followed.get(taskId);
    if (!followed) return this.#recording.get(taskId);
    if (question?.method === "tasks/result") return this.#end(followed, resultOf(followed.task, message));
    const task = result ?? params;
    return isTask(task) ? this.#saw(followed, task) : undefined;
  }

  /** The server has gone. */
  async abandon(): Promise<void> {
    await Promise.all([...this.#followed.values()].map((followed) => this.#end(followed, { how: "lost" })));
  }

  async #saw(followed: Followed, task: Task): Promise<void> {
    if (!this.#followed.has(task.taskId)) return;
    followed.task = task;
    // What a cancelled task had done by then is not known.
    if (task.status === "cancelled") return this.#end(followed, { how: "lost" });
    if (isOver(task) && !lacksResult(task)) {
      const [result, error] = [task.result, task.error].map((part) => (isFields(part) ? part : undefined));
      return this.#end(followed, resultOf(task, { result, error }));
    }
    this.#askLater(followed);
    if (task.status === "input_required") followed.onPause();
    await followed.report({ how: "deferred" });
  }

  /** Twice the pause that the server asks for, so that a host which polls comes first. */
  #askLater(followed: Followed): void {
    clearTimeout(followed.timer);
    if (this.#followed.has(followed.task.taskId))
      followed.timer = setTimeout(() => void this.#ask(followed), 2 * pauseOf(followed.task));
  }

  async #ask(followed: Followed): Promise<void> {
    const { task } = followed;
    const params = { ...followed.params, taskId: task.taskId };
    try {
      if (lacksResult(task))
        return await this.#end(followed, endingOf({ result: await this.requests.ask("tasks/result", params) }));
      await this.#saw(followed, { ...(await this.requests.ask("tasks/get", params)), taskId: task.taskId });
    } catch (error) {
      if (error instanceof Declined) return this.#end(followed, resultOf(task, { error: { message: error.message } }));
      this.#askLater(followed);
    }
  }

  async #end(followed: Followed, ending: Ending): Promise<void> {
    const { taskId } = followed.task;
    clearTimeout(followed.timer);
    if (!this.#followed.delete(taskId)) return;
    const recording = followed.report(ending).finally(() => this.#recording.delete(taskId));
    this.#recording.set(taskId, recording);
    await recording;
  }
}

/** An error is the call's own only if the task has failed. Otherwise the server may just have forgotten the task. */
function resultOf({ status }: Task, { result, error }: Message): Ending {
  if (result) return endingOf({ result });
  return status === "failed" ? { how: "answered", failed: true, content: error } : { how: "lost" };
}
