import { MAIN_DATABASE } from "../base/database-settings.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Action } from "../ledger/actions/records.ts";
import { unknownRun } from "../ledger/runs/runs.ts";
import { databaseOf, type Effect } from "../oracle/effect.ts";
import { failedObligations, OBLIGATIONS, type Proof } from "../oracle/proof.ts";
import { type ActionState, withState } from "./action-state.ts";
import { missingStep } from "./graph-steps.ts";
import type { ActionFacts, ConsequenceGraph, GraphEdge, GraphNode } from "./graph-types.ts";

export const MOST_ACTIONS = 200;
const MOST_EFFECTS = 25;
const MOST_REASONS = 5;
const LONGEST_TEXT = 300;

export interface GraphOptions {
  /** How many of the newest actions. The first page also has up to as many whose approval is open, however old. */
  limit?: number;
  before?: string;
  /** This action alone. */
  action?: string;
}

const short = (text: string) => (text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text);

export function factsOf(action: Action & ActionState): ActionFacts {
  const { id, run, entry, at, status, state, band, score, images, statements, grounds, reasons } = action;
  const why = (grounds.length > 0 ? grounds : reasons).slice(0, MOST_REASONS).map(short);
  return { id, run, entry, at, status, state, band, score, images, text: short(statements.join("; ")), why };
}

/** Its id is the same for every action that reaches it. */
function resourceOf(effect: Effect): GraphNode {
  const { table, bucket, key, path, subject } = effect;
  const node = (kind: Extract<GraphNode, { type: "resource" }>["kind"], name: string, identity = name) =>
    ({ type: "resource", id: `${kind}:${identity}`, kind, name }) as const;
  if (table) {
    const parts = [table.schema, table.name].filter((part) => part !== null);
    const quoted = parts.map((part) => (/^\w+$/.test(part) ? part : JSON.stringify(part)));
    const place = databaseOf(effect) === MAIN_DATABASE ? "" : `${databaseOf(effect)}:`;
    return node("table", place + parts.join("."), place + quoted.join("."));
  }
  if (bucket !== undefined) return key === undefined ? node("bucket", bucket) : node("object", `${bucket}/${key}`);
  return path === undefined ? node("other", short(subject)) : node("path", path);
}

function proofNode(id: string, proof: Proof): GraphNode {
  const met = OBLIGATIONS.filter((name) => proof.obligations[name]);
  const unmet = failedObligations(proof).map((name) => ({ obligation: name, evidence: short(proof.evidence[name]) }));
  return { type: "proof", id, drilled: proof.drilled, met, unmet };
}

class Drawing {
  readonly nodes = new Map<string, GraphNode>();
  readonly edges: GraphEdge[] = [];

  constructor(
    private readonly ledger: Ledger,
    private readonly root: string,
  ) {}

  /** With the runs between it and the root. */
  async addRun(id: string): Promise<void> {
    if (this.nodes.has(id)) return;
    const summary = await this.ledger.consoleQueries.run(id);
    if (!summary) throw unknownRun(id);
    const { name, ceiling, state, parent, revokedAt } = summary;
    this.nodes.set(id, { type: "run", id, name, ceiling, state, revoked: revokedAt !== null });
    if (id === this.root || parent === null) return;
    await this.addRun(parent);
    this.edges.push({ type: "started", from: parent, to: id });
  }

  async addAction(recorded: Action): Promise<void> {
    const { id, run, effects, proof } = recorded;
    if (this.nodes.has(id)) return;
    const action = await withState(this.ledger, recorded);
    await this.addRun(run);
    // What it only read is the first to be left out.
    const shown = effects
      .toSorted((a, b) => Number(a.op === "select") - Number(b.op === "select"))
      .slice(0, MOST_EFFECTS);
    this.#link(run, "did", { type: "action", ...factsOf(action), omittedEffects: effects.length - shown.length });
    for (const [at, effect] of shown.entries()) {
      const { tool, op, rows, indirect } = effect;
      this.#link(id, "has", { type: "effect", id: `${id}/${at}`, tool, op, rows, indirect });
      this.#link(`${id}/${at}`, "reaches", resourceOf(effect));
    }
    if (proof) this.#link(id, "proved-by", proofNode(`${id}/proof`, proof));
    await this.#addAuthority(action);
  }

  async #addAuthority({
    id,
    run,
    status,
    approval: authority,
    decision: approval,
  }: Action & ActionState): Promise<void> {
    const edge = status === "held" || status === "blocked" ? "awaits" : "authorised-by";
    if (approval) this.#link(id, edge, { type: "approval", ...approval });
    else if (authority?.startsWith("grant_")) this.#link(id, edge, { type: "grant", id: authority });
    if (status === "held")
      this.#link(id, "needs", { type: "step", id: `${id}/step`, ...(await missingStep(this.ledger, run, approval)) });
  }

  #link(from: string, type: GraphEdge["type"], node: GraphNode): void {
    this.nodes.set(node.id, node);
    this.edges.push({ type, from, to: node.id });
  }
}

/** One page of these runs' actions, newest first. */
export async function pageOf(ledger: Ledger, runs: string[], { limit: asked = 20, before, action }: GraphOptions) {
  const limit = Math.max(1, Math.min(asked, MOST_ACTIONS));
  const found = await ledger.latestActions({ runs, action }, { limit: limit + 1, before });
  const actions = found.slice(0, limit);
  return { actions, limit, older: found.length > limit ? actions.at(-1)?.id : undefined };
}

/** What a run and its descendants did or tried, as far as the ledger knows. Sync the resources first. */
export async function consequenceGraph(
  ledger: Ledger,
  run: string,
  options: GraphOptions = {},
): Promise<ConsequenceGraph> {
  const drawing = new Drawing(ledger, run);
  await drawing.addRun(run);
  const runs = await ledger.family(run);
  const { actions, limit, older } = await pageOf(ledger, runs, options);
  const waiting =
    options.before === undefined ? await ledger.waitingActions({ runs, action: options.action }, limit) : [];
  for (const action of [...actions, ...waiting].toReversed()) await drawing.addAction(action);
  return { version: 1, run, nodes: [...drawing.nodes.values()], edges: drawing.edges, older };
}
