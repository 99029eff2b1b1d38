import pLimit from "p-limit";
import type { Catalog } from "../../authority/capabilities/catalog.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import type { Settings } from "../../base/settings.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Diagnosis } from "../../capture/postgres/install/diagnosis.ts";
import type { Resources } from "../../capture/registry.ts";
import type { Window } from "../../ledger/actions/latest-actions.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { consequenceGraph } from "../../recovery/graph.ts";
import { planUndo } from "../../recovery/undo.ts";
import { diagnosePolicy, diagnoseHome, diagnoseMode } from "../diagnoses.ts";
import { actionPage, ACTIONS_A_PAGE, runPage, runTree, overallStatus } from "./activity.ts";
import { approvalPage, capabilities, latestManifests, operations } from "./decisions.ts";

export interface ConsoleParts {
  settings: Settings;
  ledger: Ledger;
  catalog: Catalog;
  resources: Resources;
  database?: Pick<ProtectedDatabase, "databaseName" | "diagnose">;
  /** What stands before a command's own words: "belay ". */
  command: string;
}

export interface Question {
  id?: string;
  before?: string;
}

export type Answers = { [Name in keyof typeof READERS]: Awaited<ReturnType<(typeof READERS)[Name]>> };

const MOST_ROWS = 200;
const GRAPHED_ACTIONS = 10;

/** These reach the protected database, whose connections the gateway needs too. */
const inTurn = pLimit(1);
/** A plan can take a minute, and nothing else should wait for it. */
const planInTurn = pLimit(1);

async function actionOf(ledger: Ledger, id = "") {
  const action = await ledger.action(id);
  if (action) return action;
  throw new UsageError(`There is no action ${id}.`);
}

async function coverage({ settings, database }: ConsoleParts): Promise<Diagnosis[]> {
  const examined = await database
    ?.diagnose()
    .catch((error: unknown) => [{ check: "database", ok: false, message: messageOf(error) }]);
  return [diagnoseMode(settings), diagnosePolicy(settings).diagnosis, diagnoseHome(settings), ...(examined ?? [])];
}

/** All that the console can ask. */
export const READERS = {
  async status({ ledger, settings, database, command }) {
    const protects = { database: database?.databaseName, vault: settings.s3?.vault };
    return { ...(await overallStatus(ledger)), ...protects, mode: settings.gate.mode, command };
  },

  runs: ({ ledger }, { before }) => runPage(ledger, before),

  run: ({ ledger }, { id = "" }) => runTree(ledger, id),

  /** Of one run with its sub-agents, or of all. */
  async timeline({ ledger }, { id, before }) {
    const runs = id === undefined ? undefined : await ledger.family(id);
    const read = (window: Window) =>
      runs ? ledger.latestActions({ runs }, window) : ledger.consoleQueries.actions(window);
    return actionPage(ledger, read, { limit: ACTIONS_A_PAGE, before });
  },

  irreversible: ({ ledger }, { before }) =>
    actionPage(ledger, ledger.consoleQueries.doubtfulActions, { limit: ACTIONS_A_PAGE, before }),

  action: ({ ledger }, { id }) => actionOf(ledger, id),

  changes: ({ ledger, resources }, { id }) =>
    inTurn(async () => {
      const action = await actionOf(ledger, id);
      const isKept = action.images === "kept";
      const rows = isKept ? await resources.rowsOf(action.id, MOST_ROWS + 1) : [];
      const schema = (isKept && (await resources.get(action.resource)?.schemaChangesOf?.(action.id))) || [];
      return { rows: rows.slice(0, MOST_ROWS), moreRows: rows.length > MOST_ROWS, schema };
    }),

  graph: ({ ledger }, { id = "", before }) => consequenceGraph(ledger, id, { limit: GRAPHED_ACTIONS, before }),

  preview: ({ ledger, resources }, { id = "" }) =>
    planInTurn(() => planUndo(ledger, resources, { id, direction: "undo", onConflict: "abort" })),

  approvals: ({ ledger }, { before }) => approvalPage(ledger, before),

  manifests: ({ ledger }) => latestManifests(ledger),

  capabilities: ({ ledger, catalog }) => capabilities(ledger, catalog),

  machines: ({ ledger }) => operations(ledger),

  coverage: (parts) => inTurn(() => coverage(parts)),
} satisfies Record<string, (parts: ConsoleParts, question: Question) => Promise<unknown>>;
