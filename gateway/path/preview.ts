import { configuredDatabases } from "../../base/database-settings.ts";
import type { Settings } from "../../base/settings.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { databaseOf, type Effect } from "../../oracle/effect.ts";
import { decide } from "../../policy/gate.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Decision } from "../../policy/verdict.ts";
import type { Proposal } from "./proposal.ts";
import { blockedFor, OUT_OF_TOUCH, underBlockers, whileInTouch } from "./write-blockers.ts";

export interface PreviewContext {
  settings: Pick<Settings, "gate" | "backendUrl" | "databases">;
  furtherDatabase?: string;
  policy: { readonly current: Policy };
  /** Without one, only the rules and the mode are asked. */
  run?: {
    id: string;
    ledger: Ledger;
    /** Brings in the records that reach the ledger late. */
    sync?: () => Promise<unknown>;
  };
}

function rowsSoFar({ id, ledger, sync }: NonNullable<PreviewContext["run"]>): Promise<number | undefined> {
  return whileInTouch(ledger, async () => {
    await sync?.();
    return ledger.committedRows(id);
  });
}

/** A manifest's effects name their own resource, and may be in several databases. */
function withDatabase({ settings, furtherDatabase }: PreviewContext, effects: Effect[]): Effect[] {
  const configured = configuredDatabases(settings);
  return effects.map((effect) => {
    if (effect.tool !== "sql") return effect;
    const name = furtherDatabase ?? databaseOf(effect);
    const databases = [name, ...configured.flatMap((one) => (one.name === name ? one.databaseName : []))];
    return { ...effect, databases };
  });
}

/** The verdict that an action would get now. It spends nothing and records nothing. */
export async function preview(context: PreviewContext, action: Proposal): Promise<Decision> {
  const [{ settings, run }, policy] = [context, context.policy.current];
  const effects = policy.namesDatabases ? withDatabase(context, action.effects) : action.effects;
  const countsRows = run && policy.needsRunRows && effects.some(({ rows }) => rows !== undefined);
  const runRows = countsRows ? await rowsSoFar(run) : 0;
  const decision = decide({ settings: settings.gate, policy, evidence: action, effects, runRows: runRows ?? 0 });
  if (runRows === undefined) return blockedFor(OUT_OF_TOUCH, decision);
  const writes = action.writes || action.changesData || action.hazards.length > 0;
  return run && writes ? underBlockers(run.ledger, run.id, decision, action.fresh) : decision;
}
