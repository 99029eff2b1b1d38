import type { TableRule } from "../../../policy/tables.ts";

/** What an undo needs from the layers above to decide about the user's triggers. */
export interface TriggerPolicy {
  tables(): readonly TableRule[];
  /** What a trigger's routine would do outside its transaction, if anything. `describe` calls `belay.describe`. */
  outsideEffect(routine: number, describe: (request: object) => Promise<unknown[]>): Promise<string | undefined>;
}

/** For a connection that was opened without a classifier. */
export const UNEXAMINED: TriggerPolicy = { tables: () => [], outsideEffect: async () => "its code was not examined" };

/** A table's entry in what `belay.undo_rules` gives. */
export interface TableRules {
  log?: "policy" | "drill" | "name";
  stamps?: Record<string, "policy" | "trigger" | "name">;
  untouched?: string[];
  kept?: string[];
  corrected?: true;
  /** As `belay.kind_of_move` numbers them. */
  fires?: number[];
  derived?: true;
  appended?: true;
  comesAndGoes?: true;
  /** How many rows triggers have just appended to a log. */
  appends?: number;
}

/** By the table's OID. */
export type Rules = Record<number, TableRules | undefined>;

export const OPERATIONS = { inserted: 1, deleted: 2, updated: 3 } as const;

export const kindOfMove = (relation: number, operation: number): number => relation * 4 + operation;

export interface UserTrigger {
  relation: number;
  name: string;
  routine: number;
  /** Those of `OPERATIONS` that set it off. */
  operations: number[];
  isConstraint: boolean;
  /** A statement's trigger on the table's parent, which no write to the table itself sets off. */
  isParents: boolean;
  disable: string;
  enable: string;
  /** Why it may not fire. */
  obstacle: string | null;
}
