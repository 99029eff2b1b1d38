import { z } from "zod";
import { Refused, UsageError } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { MOST_ACTIONS } from "../../recovery/graph.ts";
import { requestCapability } from "./capability.ts";
import { fenceStatus, requestReconcile } from "./fence.ts";
import { commit, prepare } from "./manifests.ts";
import { approvalStatus, explainSql, graph, listRun } from "./reading.ts";
import { type Call, tool, type Tool } from "./tool.ts";
import { previewUndo, undo } from "./undo.ts";

const id = z.string().min(1).max(100);
const line = (longest: number) =>
  z
    .string()
    .min(1)
    .max(longest)
    .refine((text) => printable(text) === text, "must be one line, without control characters");
const page = {
  limit: z.int().min(1).max(MOST_ACTIONS).optional().describe("How many of the newest actions. Default: 20."),
  before: id.optional().describe("The `older` of the previous answer."),
};
const time = z.iso.datetime({ offset: true });
const names = z.array(line(200)).min(1).max(50);
const undoChoices = {
  id: id.optional().describe("One action, manifest or sub-agent's run. Default: your whole run."),
  onConflict: z
    .enum(["abort", "skip"])
    .default("abort")
    .describe("If someone has changed the same data since: do nothing, or undo all the rest."),
  since: time.optional().describe("Only the actions from this time on, as `list_run` gives times."),
  until: time.optional().describe("Only the actions up to this time."),
  tables: names.optional().describe("Only these tables, buckets or projects."),
  columns: names.optional().describe("Only updates of these columns."),
  where: line(10_000)
    .optional()
    .describe(
      "With one table: only rows that met this SQL condition before or after your change. Columns and literals, with comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL and LIKE.",
    ),
};
const EFFECTS = `Each is one of: {kind:"postgres",sql} (one statement), {kind:"drop-database",database}, \
{kind:"object",bucket,key} (deletes it), {kind:"delete-file",path}, {kind:"sqlite",path,sql}, {kind:"git-reset",path,to}. \
With several databases, "postgres" needs database, and "drop-database" server:"main".`;

/** None takes a run as an argument, and none can sign. An answer that has a `failure` is shown as an error. */
export const TOOLS: Record<string, Tool> = {
  explain: tool(
    "reads",
    "Say what Postgres SQL would reach, how recoverable it is, and whether it would be allowed, held or blocked. Runs nothing.",
    {
      sql: z
        .string()
        .trim()
        .min(1)
        .max(100_000)
        .regex(/^[^\0]*$/, "must not hold a NUL"),
    },
    explainSql,
  ),
  prepare: tool(
    "asks",
    "Rehearse one or more destructive effects and their undo, and ask a person to approve them as one manifest. Changes no data.",
    { effects: z.array(z.looseObject({ kind: z.string() })).describe(EFFECTS) },
    prepare,
  ),
  approval_status: tool(
    "reads",
    "Say whether a held action or a manifest has been signed, denied or used, and who has to do what next.",
    { id: id.describe("apr_… or man_…") },
    approvalStatus,
  ),
  commit: tool("changes", "Execute a manifest that a person has approved, once.", { id: id.describe("man_…") }, commit),
  request_capability: tool(
    "asks",
    "Ask a person for a standing grant, such as git.push.protected, npm.publish or sql.migrate, or see whether you hold it.",
    {
      name: line(100),
      reason: line(300).describe("For the person: why the task needs it."),
      scope: z
        .array(line(200))
        .max(10)
        .default([])
        .describe("What it is for: origin:main, public.orders. Default: anything."),
      uses: z.int().min(1).max(1000).default(1),
      minutes: z.int().min(1).max(1440).default(15),
    },
    requestCapability,
  ),
  list_run: tool(
    "reads",
    "List your run's actions, newest first, with their status and how recoverable each is.",
    page,
    listRun,
  ),
  preview_undo: tool(
    "reads",
    "Say what an undo would restore, what stands in its way, and what it cannot take back.",
    undoChoices,
    previewUndo,
  ),
  undo: tool(
    "changes",
    "Take back your own changes to rows, objects and files, or a part of them. It keeps everyone else's work. Preview it first.",
    undoChoices,
    undo,
  ),
  consequence_graph: tool(
    "reads",
    "Your run as nodes and edges: actions, their effects, the resources that those reach (cascades too), proofs, approvals, and the smallest missing step for each held action.",
    { ...page, action: id.optional().describe("Only this action.") },
    graph,
  ),
  fence_status: tool(
    "reads",
    "Say whether writes are fenced after a restore, which stores disagree, and which of your actions were possibly sent.",
    {},
    fenceStatus,
  ),
  request_reconcile: tool(
    "asks",
    "Ask a person to reconcile and clear the fence. It clears nothing itself.",
    { reason: line(300).describe("For the person: what is waiting on it.") },
    requestReconcile,
  ),
};

export async function callTool(call: Call, name: string, input: unknown): Promise<object> {
  const found = Object.hasOwn(TOOLS, name) ? TOOLS[name] : undefined;
  if (!found) throw new UsageError(`This Belay has no tool ${name}.`);
  const { run } = call.origin;
  if ((await call.ledger.run(run))?.revokedAt) throw new Refused(`blocked: run ${run} has been revoked.`);
  return found.answer(call, input);
}
