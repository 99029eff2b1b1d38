/** Runs one of `belay.schema_task`'s tasks in the transaction that makes the change. */
export type Task = <Answer>(task: string, request: object) => Promise<Answer>;
