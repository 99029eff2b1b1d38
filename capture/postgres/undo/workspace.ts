import type pg from "pg";
import type { Backend } from "../../../base/backend.ts";
import type { Conflict, ConflictKind, UndoRequest } from "../../undo-plan.ts";
import { Connections } from "../connections.ts";
import type { LiveTable } from "../images/layout.ts";
import { runOwnDdl } from "../install/own-ddl.ts";
import { call, queryText, rowOf, rowsOf, run } from "../query.ts";
import type { ViewReference } from "../schema/recipe.ts";
import type { Rules, TriggerPolicy, UserTrigger } from "./trigger-policy.ts";
import type { Translation } from "./translate.ts";

/** A live table that an undo will touch. */
export interface Target extends LiveTable {
  /** How many images it has. */
  rows: number;
  /** Whether its images can be told apart by the key. If not, rows are known by their whole text. */
  keyed: boolean;
  /** Whether some images omit a large value that can no longer be found. */
  lacksValues: boolean;
  layouts: Map<string, Translation>;
  /** Columns added since some images were taken, whose value in those rows cannot be known. */
  unfilled: string[];
}

/** One transaction of an undo that commits in steps. */
export interface Step {
  actions: string[];
  /** Where it is a part of one action, that lies between these of the action's own steps. */
  after?: number;
  before?: number;
  isLast: boolean;
  /** The materialized views that the earlier ones refreshed. It adds its own. */
  staleViews: ViewReference[];
}

/** The actions that an undo is about. They are in the temporary table `belay_action`. */
export interface Choice {
  client: pg.Client;
  request: UndoRequest;
  policy: TriggerPolicy;
  actions: number;
  /** Conflicts that are about a whole table or action, not a row. */
  obstacles: Conflict[];
  step?: Step;
  /** How many of the user's objects it may lock, where it could be done in smaller steps. */
  room?: number;
  /** Where the tables are too many to read in one transaction, the layouts of those whose turn it is. */
  layouts?: string[];
}

/** An undo in progress. Its rows are in the temporary tables of `workspace.sql`. */
export interface Undo extends Choice {
  /** The selected tables. */
  targets: Target[];
  unselected: Target[];
  /** The layouts of logs that are gone, whose rows would have stayed anyway. */
  lostLogs: string[];
  /** An earlier undo took back some of the rows. */
  isRemainder: boolean;
  /** What planning has found that a person should know. */
  notes: Set<string>;
  /** By table, the columns that a person keeps in some rows. */
  keptColumns: Map<number, Set<string>>;
  rules: Rules;
  triggers: UserTrigger[];
  /** Reports a phase's work on some of the images. */
  advance: (phase: Phase, rows: number) => void;
}

/** Whether some of the actions may stay in effect, so that the undo has to keep track of what it has done. */
export const mayLeaveSome = ({ request: { selection, onConflict, resolutions }, step }: Choice): boolean =>
  selection !== undefined || onConflict === "skip" || (resolutions?.size ?? 0) > 0 || step?.after !== undefined;

export const PHASES = ["reading images", "comparing", "checking constraints", "restoring", "verifying"] as const;
export type Phase = (typeof PHASES)[number];

export const PLANNED = "pg_temp.belay_move";

/** A view as the source of moves that Belay's routines take: `%s` is a table's OID. */
export const movesIn = (view: string): string =>
  `select id, location, old_row, new_row from ${view} where relation = %s`;

export const obstacle = (kind: ConflictKind, reason: string, table: string | null = null): Conflict => ({
  kind,
  reason,
  table,
  key: null,
  before: null,
  agent: null,
  current: null,
});

export const oidsOf = (targets: readonly Target[]): number[] => targets.map(({ oid }) => oid);

/** Inserts, deletes and updates of each table, as `belay.kind_of_move` numbers them. */
export const kindsOn = (client: pg.Client, oids: number[]): Promise<string[]> => call(client, "kinds_on", oids);

/** Those whose rows even their owner sees only once FORCE is lifted. */
export const forcedTables = async ({ client, targets, unselected }: Undo): Promise<number[]> =>
  (await rowOf<{ forced: number[] }>(client, "undo/forced-tables", oidsOf([...targets, ...unselected]))).forced;

/** Lasts until the transaction ends. */
export async function chooseJoins({ client, targets }: Undo): Promise<void> {
  const images = targets.reduce((sum, { rows }) => sum + rows, 0);
  await call(client, "choose_joins", oidsOf(targets), images);
}

const sessionRole = async (client: pg.Client): Promise<string> =>
  (await rowOf<{ role: string }>(client, "undo/session-role")).role;

const roles = new WeakMap<Backend, string>();

/** Behind some poolers the URL's user is not the role's name, so it is trusted only when the login fails. */
async function roleOf(agents: Backend, admin: pg.Client): Promise<string> {
  try {
    const role = roles.get(agents) ?? (await new Connections(agents).useOnce(sessionRole));
    roles.set(agents, role);
    return role;
  } catch (error) {
    if ((await rowsOf(admin, "undo/role-named", agents.user)).length === 0) throw error;
    return agents.user;
  }
}

/** `agents` is their login, where it is not this connection's own. Code of theirs then runs with their rights. */
export async function openWorkspace(client: pg.Client, agents?: Backend): Promise<void> {
  await run(client, "undo/pin-settings");
  await run(client, "undo/settings");
  await runOwnDdl(client, queryText("undo/workspace"));
  if (agents) await call(client, "serve_role", await roleOf(agents, client));
}
