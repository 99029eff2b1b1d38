import { UsageError } from "../base/errors.ts";
import { counted } from "../base/text.ts";
import type { AffectedRow, ImpactRequest, ImpactScope } from "../capture/impact.ts";
import type { Resources } from "../capture/registry.ts";
import type { RowChange } from "../capture/undo-plan.ts";
import type { ActionScope } from "../ledger/actions/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { partsOf } from "./manifests.ts";
import { impactOnRecord } from "./recorded-impact.ts";
import { requireTables } from "./selection.ts";

const SAMPLE_ROWS = 5;
const PLAIN_READS = "plain reads: whoever only read a damaged value left no trace, nor did a cache or a replica";

export interface TableImpact {
  table: string;
  rows: number;
  /** How many of those come from transactions that were open as the damage began or ended. */
  overlapping?: number;
  sample: RowChange[];
}

export interface Impact extends ImpactScope {
  edited: TableImpact[];
  referencing: TableImpact[];
  /** Rows that refer to a damaged one, and that may or may not have been written since. */
  unsure: TableImpact[];
  announced: { to: string; count: number }[];
}

export interface ImpactOptions extends Partial<Pick<ImpactRequest, "since" | "until" | "selection" | "onRows">> {
  /** A run, a manifest or one action. */
  id: string;
}

/** One for a run with its sub-agents, or else one for each action. */
async function scopesOf(ledger: Ledger, { id, since, until }: ImpactOptions): Promise<ActionScope[]> {
  const runs = await ledger.family(id);
  if (runs.length > 0) return [{ runs, since, until }];
  const parts = await partsOf(ledger, { id, direction: "undo", onConflict: "abort" });
  const actions = await Promise.all((parts ?? [{ id }]).map((part) => ledger.action(part.id)));
  const scopes = actions.flatMap((action) => (action ? { runs: [action.run], action: action.id, since, until } : []));
  if (parts || scopes.length > 0) return scopes;
  throw new UsageError(`There is no run, manifest or action ${id}. "belay runs" and "belay log" list them.`);
}

class Tally {
  readonly #tables = new Map<AffectedRow["finding"], Map<string, TableImpact>>();

  add(row: AffectedRow): void {
    const tables = this.#tables.get(row.finding) ?? new Map<string, TableImpact>();
    const entry = tables.get(row.table) ?? { table: row.table, rows: 0, sample: [] };
    this.#tables.set(row.finding, tables.set(row.table, entry));
    if (entry.rows++ < SAMPLE_ROWS) entry.sample.push(row.read());
    if (row.overlapping) entry.overlapping = (entry.overlapping ?? 0) + 1;
  }

  of(finding: AffectedRow["finding"]): TableImpact[] {
    return [...(this.#tables.get(finding)?.values() ?? [])].toSorted((a, b) => (a.table < b.table ? -1 : 1));
  }
}

function joinScopes(scopes: ImpactScope[]): ImpactScope {
  const damaged = scopes.filter(({ since }) => since !== null);
  const [since = null] = damaged.flatMap((scope) => scope.since ?? []).toSorted();
  const ends = damaged.flatMap(({ until }) => until ?? []).toSorted();
  const until = ends.length === damaged.length ? (ends.at(-1) ?? null) : null;
  return { since, until, unseen: [PLAIN_READS, ...new Set(scopes.flatMap(({ unseen }) => unseen))] };
}

/** What happened because of a run, a manifest or an action. It changes no resource. */
export async function findImpact(ledger: Ledger, all: Resources, options: ImpactOptions): Promise<Impact> {
  const { resources, down } = await all.answering();
  const scopes = await scopesOf(ledger, options);
  // Whatever the window, so that an empty one is not taken for a misspelt name.
  await requireTables(ledger, resources, await scopesOf(ledger, { id: options.id }), options);
  const actions = scopes.flatMap(({ action }) => action ?? []);
  const tally = new Tally();
  const request: ImpactRequest = {
    ...options,
    runs: [...new Set(scopes.flatMap(({ runs }) => runs))],
    actions: actions.length > 0 ? actions : undefined,
    async onRows(rows) {
      for (const row of rows) tally.add(row);
      await options.onRows?.(rows);
    },
  };

  const { captured, ...recorded } = await impactOnRecord(ledger, resources, scopes, request);
  const covered: ImpactScope[] = [recorded];
  const { selection } = options;
  const concerned = await Promise.all(scopes.map((scope) => all.concernedBy({ ...scope, selection })));
  for (const resource of all.all.filter((one) => concerned.flat().includes(one))) {
    if (down.has(resource.id)) {
      covered.push({
        since: null,
        until: null,
        unseen: [`rows that could not be read, since ${down.get(resource.id)}`],
      });
      continue;
    }
    const traced = await resource.impact?.(request);
    if (!traced) continue;
    const lost = (captured.get(resource.id) ?? 0) - traced.captured;
    if (lost > 0) traced.unseen.unshift(`the rows of ${counted(lost, "action")} that ${resource.id} has no record of`);
    covered.push(traced);
  }
  const { since, until, unseen } = joinScopes(covered);
  return {
    since,
    until,
    edited: tally.of("edited"),
    referencing: tally.of("referencing"),
    announced: tally.of("announced").map(({ table, rows }) => ({ to: table, count: rows })),
    unsure: tally.of("unsure"),
    unseen,
  };
}
