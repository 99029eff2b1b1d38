// Two databases can have the same transaction ids, tables and conflicts. Outside this folder, a further one's carry its name.
import { MAIN_DATABASE, resourceOfDatabase } from "../../base/database-settings.ts";
import type { ImpactRequest } from "../impact.ts";
import { conflictId, type Selection, type UndoPlan, type UndoRequest } from "../undo-plan.ts";

export class Names {
  readonly #suffix: string;

  constructor(private readonly database: string) {
    this.#suffix = database === MAIN_DATABASE ? "" : `_${database}`;
  }

  /** "tx_5db8_billing" */
  readonly outerId = (id: string): string => id + this.#suffix;

  /** Another database's id gives one that matches nothing here. */
  readonly innerId = (id: string): string => {
    const [, inner = "", suffix = ""] = /^([a-z]+_[\da-f]+)(.*)$/.exec(id) ?? [];
    return suffix === this.#suffix ? inner : "";
  };

  /** "billing:public.invoice" */
  readonly outerTable = (table: string): string => (this.#suffix ? `${this.database}:${table}` : table);

  /** A name without a database stands for that table in each of them. */
  readonly innerTable = (table: string): string =>
    table.toLowerCase().startsWith(`${this.database}:`) ? table.slice(this.database.length + 1) : table;

  withOuterTable<Row extends { table: string | null }>(row: Row): Row {
    return this.#suffix && row.table !== null ? { ...row, table: this.outerTable(row.table) } : row;
  }

  innerRequest(request: UndoRequest): UndoRequest {
    const { action, captured, resolutions, selection } = request;
    const resource = resourceOfDatabase(this.database);
    return {
      ...request,
      action: action === undefined ? undefined : this.innerId(action),
      captured: captured && { [resource]: captured[resource] ?? 0 },
      selection: this.#innerSelection(selection),
      resolutions: resolutions && new Map([...resolutions].map(([id, choice]) => [this.innerId(id), choice])),
    };
  }

  innerImpact(request: ImpactRequest): ImpactRequest {
    return {
      ...request,
      actions: request.actions?.map(this.innerId),
      selection: this.#innerSelection(request.selection),
      onRows: (rows) =>
        request.onRows(
          rows.map((row) => ({ ...this.withOuterTable(row), read: () => this.withOuterTable(row.read()) })),
        ),
    };
  }

  outerPlan<Plan extends UndoPlan>(plan: Plan): Plan {
    if (!this.#suffix) return plan;
    const named = <Row extends { table: string | null }>(rows: Row[]) => rows.map((row) => this.withOuterTable(row));
    const { revert, schema } = plan;
    return {
      ...plan,
      tables: named(plan.tables),
      sample: named(plan.sample),
      schema: schema.map((statement, at) => (at === 0 ? `-- in database ${this.database}\n${statement}` : statement)),
      notes: plan.notes.map((note) => `in database ${this.database}, ${note}`),
      resolved: plan.resolved?.map(this.outerId),
      damaged: plan.damaged?.map(this.outerId),
      conflicts: plan.conflicts.map((conflict) => ({
        ...this.withOuterTable(conflict),
        ...(conflict.table === null && { reason: `in database ${this.database}, ${conflict.reason}` }),
        id: this.outerId(conflictId(conflict)),
      })),
      revert: revert && {
        stamps: named(revert.stamps),
        logs: named(revert.logs),
        triggers: named(revert.triggers),
        unannounced: named(revert.unannounced),
        locks: named(revert.locks),
      },
    };
  }

  #innerSelection(selection: Selection | undefined): Selection | undefined {
    return selection && { ...selection, tables: selection.tables?.map(this.innerTable) };
  }
}
