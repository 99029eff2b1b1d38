import type { ApprovalState } from "../authority/approval-state.ts";
import type { Action, MonitorState } from "../ledger/actions/records.ts";
import type { Rating } from "../oracle/assess.ts";
import type { Obligation } from "../oracle/proof.ts";
import type { ActionState } from "./action-state.ts";

/** The least that has to happen next for a held action to go ahead. */
export interface MissingStep {
  step: "reconcile" | "thaw" | "decide" | "enrol" | "approve" | "prompt" | "resend" | "commit" | "prepare" | "none";
  by: "person" | "agent" | "nobody";
  text: string;
  /** What the person runs. */
  command?: string;
}

export type ActionFacts = Pick<Action, "id" | "run" | "entry" | "at" | "status" | "band" | "score" | "images"> & {
  state: ActionState["state"];
  /** Its first statements, cut short. */
  text: string;
  /** Why it got its verdict, or else its band. */
  why: string[];
};

export type GraphNode = { id: string } & (
  | { type: "run"; name: string | null; ceiling: Rating; state: MonitorState; revoked: boolean }
  | ({ type: "action"; omittedEffects: number } & ActionFacts)
  | { type: "effect"; tool: string; op: string; rows?: number; indirect?: boolean }
  | { type: "resource"; kind: "table" | "bucket" | "object" | "path" | "other"; name: string }
  | { type: "proof"; drilled: boolean; met: Obligation[]; unmet: { obligation: Obligation; evidence: string }[] }
  | ({ type: "approval" } & ApprovalState)
  | { type: "grant" }
  | ({ type: "step" } & MissingStep)
);

export interface GraphEdge {
  /**
   * A run `started` a run and `did` an action. An action `has` an effect, which `reaches` a resource. An action is
   * `proved-by` a proof, `awaits` or is `authorised-by` an approval or a grant, and `needs` a step.
   */
  type: "started" | "did" | "has" | "reaches" | "proved-by" | "awaits" | "authorised-by" | "needs";
  from: string;
  to: string;
}

export interface ConsequenceGraph {
  version: 1;
  run: string;
  nodes: GraphNode[];
  edges: GraphEdge[];
  /** Set if there are older actions: pass it as `before` to get them. */
  older?: string;
}
