import type { Effect, Obstacle } from "../oracle/effect.ts";
import { compileTablePatterns } from "./table-pattern.ts";
import type { Verdict, Rule } from "./verdict.ts";

export const BUILTIN_IDS = ["builtin-drop", "builtin-truncate", "builtin-no-where", "builtin-exposure"] as const;
export type BuiltinId = (typeof BUILTIN_IDS)[number];

/** Those that stop a loss of data which an undo could bring back. */
export const LOSS_RULES: readonly string[] = BUILTIN_IDS.filter((id) => id !== "builtin-exposure");

/** Lock and version tables, which migration tools rewrite whole. */
const isMigrationTable = compileTablePatterns([
  "knex_migrations_lock",
  "kysely_migration_lock",
  "alembic_version",
  "databasechangeloglock",
  "schema_migrations",
  "schema_version",
]);

const holdsUserData = ({ table }: Effect) => !table || !isMigrationTable(table);

/** Whether it is of a kind that loses nothing if the table is empty or the run's own. */
export const mayLoseData = ({ op, dropsData, noWhere, exempt }: Effect): boolean =>
  !exempt && (dropsData === true || noWhere === true || op === "truncate");

export function objectsToLoss(rules: readonly Rule[], effects: readonly Effect[]): boolean {
  const losses = effects.filter(mayLoseData);
  return rules.some((rule) => {
    const match = rule.judge(losses, 0);
    return match !== undefined && match.verdict !== "allow" && LOSS_RULES.includes(match.id);
  });
}

const OBSTACLES: Record<Obstacle, string> = {
  others: "someone other than this run has written to it",
  cascade: "a foreign key carries that on to rows that are not this run's",
  "default-run": "the default run is shared, so it does not own what it made",
  hidden: "Belay may not see all of its rows",
  snapshot: "this transaction's snapshot may not show all of its rows",
};

function reasonFor(offence: Offence, effect: Effect): string {
  return offence.reason(effect) + (effect.obstacle ? `, and ${OBSTACLES[effect.obstacle]}` : "");
}

interface Offence {
  test(effect: Effect): boolean;
  reason(effect: Effect): string;
  /** Never gets more than a warning. */
  minor?: true;
}

/** Gravest first. */
const OFFENCES: Record<BuiltinId, Offence[]> = {
  "builtin-drop": [
    {
      test: ({ dropsData }) => dropsData === true,
      reason: ({ subject }) => `dropping ${subject} destroys stored data`,
    },
    { test: ({ op }) => op === "drop", reason: ({ subject }) => `it drops ${subject}`, minor: true },
  ],
  "builtin-truncate": [
    {
      test: (effect) => effect.op === "truncate" && holdsUserData(effect),
      reason: ({ subject }) => `TRUNCATE removes every row of ${subject}`,
    },
  ],
  "builtin-no-where": [
    {
      test: (effect) => effect.noWhere === true && holdsUserData(effect),
      reason: ({ op, subject }) => `the ${op.toUpperCase()} on ${subject} has no WHERE that narrows it`,
    },
  ],
  "builtin-exposure": [
    {
      test: ({ opens }) => opens !== undefined,
      reason: ({ opens, subject }) =>
        `${opens} opens the rows of ${subject} to others, and no undo takes back what they read or write`,
    },
  ],
};

export function builtinRule(
  id: BuiltinId,
  verdict: Verdict = id === "builtin-exposure" ? "hold" : "block",
  reason?: string,
): Rule {
  return {
    judge(effects) {
      for (const offence of OFFENCES[id]) {
        const effect = effects.find(
          (candidate) => candidate.tool === "sql" && !candidate.exempt && !candidate.spared && offence.test(candidate),
        );
        if (!effect) continue;
        if (offence.minor)
          return { id, verdict: verdict === "allow" ? "allow" : "warn", reason: offence.reason(effect) };
        return { id, verdict, reason: reason ?? reasonFor(offence, effect) };
      }
      return undefined;
    },
  };
}
