/** Runs one of `belay.schema_task`'s tasks in the transaction that makes the change. */
export type Task = <Answer>(task: string, request: object) => Promise<Answer>;

export const TAMPERED = "it changed schema belay, which no run may do";
