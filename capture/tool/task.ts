import { type Fields, isFields } from "../../base/fields.ts";

/** What a server may answer a call with, when its result is to come later. */
export interface Task extends Fields {
  taskId: string;
}

const [SHORTEST_PAUSE_MS, USUAL_PAUSE_MS, LONGEST_PAUSE_MS] = [50, 1000, 30_000];

export const isTask = (value: unknown): value is Task => isFields(value) && typeof value.taskId === "string";

/** The tasks extension has it in the result itself, and revision 2025-11-25 under `task`. */
export function taskIn(result: Fields | undefined): Task | undefined {
  const task = result?.resultType === "task" ? (result.task ?? result) : !result?.content && result?.task;
  return isTask(task) ? task : undefined;
}

export function pauseOf({ pollIntervalMs, pollInterval }: Task): number {
  const asked = Number(pollIntervalMs ?? pollInterval) || USUAL_PAUSE_MS;
  return Math.min(Math.max(asked, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
}

export const isOver = ({ status }: Task): boolean =>
  status === "completed" || status === "failed" || status === "cancelled";

/** Under 2025-11-25 a task that is over does not carry its result, which `tasks/result` gives. */
export const lacksResult = (task: Task): boolean =>
  isOver(task) && task.status !== "cancelled" && !task.result && !task.error;
