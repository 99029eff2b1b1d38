import type { GateSettings } from "../../base/gate-settings.ts";
import type { Effect, Hazard, Obstacle } from "../../oracle/effect.ts";
import { LOSS_RULES } from "../../policy/builtins.ts";
import type { Decision } from "../../policy/verdict.ts";

type Judged = Decision & { effects: readonly Effect[]; hazards: readonly Hazard[] };

const PAST_OBSTACLE: Partial<Record<Obstacle, string>> = {
  "default-run": 'A run of its own ("belay run start") may drop and empty what it has made.',
  snapshot: "Under READ COMMITTED, Belay can tell whether the table is empty or this run's own.",
};

function pastRules(ids: string[], effects: readonly Effect[]): string[] {
  const losing = ids.filter((id) => LOSS_RULES.includes(id));
  const others = ids.filter((id) => !losing.includes(id));
  const asHolds = losing.map((id) => `{"id": "${id}", "verdict": "require_approval"}`).join(", ");
  return [
    ...(losing.length > 0
      ? [
          ...effects.flatMap(({ obstacle }) => (obstacle && PAST_OBSTACLE[obstacle]) ?? []),
          `A person can have it held for approval, with ${asHolds} among the rules in BELAY_POLICY_FILE, or let it through once its undo is proved, with "belay protect --config presets/migrations.env".`,
        ]
      : []),
    ...others.map((id) => `A person can give rule ${id} the verdict "require_approval" in BELAY_POLICY_FILE.`),
  ];
}

export const pastDatabaseDrop = (effects: readonly Effect[]): string[] =>
  effects.some(({ tool, op, subject }) => tool === "sql" && op === "drop" && subject.startsWith("database "))
    ? ["A run may drop a database that it created and nobody else has used, or one that BELAY_SCRATCH_DATABASES lists."]
    : [];

/** The settings or commands under which a blocked action would go ahead, as sentences. Some grounds name their own. */
export function waysOut({ verdict, grounds, rules, effects, hazards }: Judged, gate: GateSettings): string[] {
  if (verdict !== "block") return [];
  const forbidden = hazards.filter(({ kind, reason }) => kind === "forbidden" && grounds.includes(reason));
  if (forbidden.some(({ reason }) => reason.includes("BELAY_SCRATCH_DATABASES"))) return [];
  if (forbidden.some(({ reason }) => !reason.includes("(BELAY_MAX_")))
    return ["No setting allows it through Belay. A person can do it on a connection of their own."];
  const has = (start: string): boolean => grounds.some((ground) => ground.startsWith(start));
  const blocking = rules.filter(({ id }) => grounds.some((ground) => ground.endsWith(`(rule ${id})`)));
  const isBlockedByMode = has("its undo cannot be proved") || has("recovery would be");
  const asHold =
    gate.mode === "guarantee"
      ? "BELAY_GATE_GUARANTEE_UNPROVABLE=hold"
      : `BELAY_GATE=guarantee${gate.unprovable === "hold" ? "" : " and BELAY_GATE_GUARANTEE_UNPROVABLE=hold"}`;
  const ways = [
    ...pastRules(
      blocking.map(({ id }) => id),
      effects,
    ),
    ...pastDatabaseDrop(effects),
    ...(isBlockedByMode ? [`With ${asHold}, what cannot be undone is held for a person's approval instead.`] : []),
    ...(has("a person has frozen") ? ['A person lifts the freeze with "belay thaw".'] : []),
  ];
  return [...new Set(ways)];
}
