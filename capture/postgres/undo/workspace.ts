import type pg from "pg";
import type { Backend } from "../../../base/backend.ts";
import { Failure } from "../../../base/errors.ts";
import type { Conflict, ConflictKind, UndoRequest } from "../../undo-plan.ts";
import { Connections } from "../connections.ts";
import type { ColumnMap, Layout, LiveTable } from "../images/layout.ts";
import { call, rowOf, rowsOf, run } from "../query.ts";
import { installedSchema } from "../install/install.ts";

/** A live table that an undo will touch. */
export interface Target extends LiveTable {
  /** How many images it has. */
  rows: number;
  /** Whether its images can be told apart by the key. If not, rows are known by their whole text. */
  keyed: boolean;
  layouts: Map<string, { layout: Layout; map: ColumnMap }>;
  /** Columns added since some images were taken, whose value in those rows cannot be known. */
  unfilled: string[];
}

/** An undo in progress. Its rows are in the temporary tables of `workspace.sql`. */
export interface Undo {
  client: pg.Client;
  request: UndoRequest;
  actions: number;
  targets: Target[];
  /** Conflicts that are about a whole table or action, not a row. */
  obstacles: Conflict[];
  /** Reports a phase's work on some of the images. */
  advance: (phase: Phase, rows: number) => void;
}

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

/** Lasts until the transaction ends. */
export async function chooseJoins({ client, targets }: Undo): Promise<void> {
  const images = targets.reduce((sum, { rows }) => sum + rows, 0);
  await run(
    client,
    "undo/choose-joins",
    targets.map(({ oid }) => oid),
    images,
  );
}

const roles = new WeakMap<Backend, string>();

/** Behind some poolers the URL's user is not the role's name, so it is trusted only when the login fails. */
async function roleOf(agents: Backend, admin: pg.Client): Promise<string> {
  const ask = (client: pg.Client) => rowOf<{ role: string }>(client, "undo/session-role");
  try {
    const role = roles.get(agents) ?? (await new Connections(agents).useOnce(ask)).role;
    roles.set(agents, role);
    return role;
  } catch (error) {
    if ((await rowsOf(admin, "undo/role-named", agents.user)).length === 0) throw error;
    return agents.user;
  }
}

/** `agents` is their login, where it is not this connection's own. Code of theirs then runs with their rights. */
export async function openWorkspace(client: pg.Client, agents?: Backend): Promise<void> {
  if (!(await installedSchema(client)))
    throw new Failure("Belay is not installed in this database, so it has no images");
  await run(client, "undo/pin-settings");
  await run(client, "undo/settings");
  await run(client, "undo/workspace");
  if (agents) await call(client, "serve_role", await roleOf(agents, client));
}
