import { useState } from "preact/hooks";
import { stillStands } from "../../../../ledger/actions/records.ts";
import { counted, runLabel } from "../../../../base/text.ts";
import type { ConsequenceGraph, GraphEdge, GraphNode } from "../../../../recovery/graph-types.ts";
import { hrefOf, type Place } from "../place.ts";
import { ENTRIES } from "./lists.tsx";
import { layOut, type Placed } from "./layout.ts";
import { type Tone, toneOf } from "./words.tsx";

const ROW = 50;
/** Each column's title, and its left and right edge in per cent. */
const COLUMNS = [
  ["Runs", 2, 19],
  ["Actions", 23, 51],
  ["Effects, proof, authority", 55, 73],
  ["Resources", 78, 99],
] as const;

function labelOf(node: GraphNode): [title: string, note: string, tone: Tone] {
  switch (node.type) {
    case "run":
      return [
        runLabel(node),
        `${node.ceiling.band} · ${node.state}`,
        toneOf(node.state === "stable" ? node.ceiling.band : node.state),
      ];
    case "action": {
      const omitted = node.omittedEffects > 0 ? ` · ${node.omittedEffects} effects not drawn` : "";
      const tone = toneOf(stillStands(node.status) ? node.band : node.state);
      return [node.text || node.id, `${ENTRIES[node.entry]} · ${node.state} · ${node.band}${omitted}`, tone];
    }
    case "effect":
      return [
        node.op,
        [
          node.tool === "sql" && node.rows !== undefined ? counted(node.rows, "row") : node.tool,
          node.indirect && "indirect",
        ]
          .filter(Boolean)
          .join(" · "),
        "plain",
      ];
    case "resource":
      return [node.name, node.kind, "plain"];
    case "proof": {
      const unmet = node.unmet.map(({ obligation }) => obligation).join(", ");
      return [
        `proof: ${node.met.length} of 5`,
        unmet ? `not shown: ${unmet}` : "every obligation holds",
        unmet ? "warn" : "good",
      ];
    }
    case "approval":
      return [
        `approval: ${node.state}`,
        node.status === "pending" ? `signed by ${node.signed} of ${node.needed}` : node.id,
        toneOf(node.state),
      ];
    case "grant":
      return ["grant", node.id, "warn"];
    case "step":
      return [`next: ${node.step}`, node.text, "warn"];
  }
}

function curve(from: Placed, to: Placed): string {
  const [y1, y2] = [(from.row + 0.5) * ROW, (to.row + 0.5) * ROW];
  const x2 = COLUMNS[to.column]?.[1] ?? 0;
  if (from.column === to.column) return `M${x2} ${y1}C0 ${y1} 0 ${y2} ${x2} ${y2}`;
  const x1 = COLUMNS[from.column]?.[2] ?? 0;
  return `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
}

/** A node with all that leads to it and all that follows from it. */
function lineage(edges: GraphEdge[], id: string): Set<string> {
  const follow = (near: "from" | "to", far: "from" | "to") => {
    const reached = new Set([id]);
    for (const each of reached) for (const edge of edges) if (edge[near] === each) reached.add(edge[far]);
    return [...reached];
  };
  return new Set([...follow("from", "to"), ...follow("to", "from")]);
}

export function Graph({ graph, place }: { graph: ConsequenceGraph; place: Place }) {
  const [pointed, point] = useState<string | undefined>(undefined);
  const placed = layOut(graph);
  const lit = pointed && placed.has(pointed) ? lineage(graph.edges, pointed) : undefined;
  const fade = (...ids: string[]) => (lit && !ids.every((id) => lit.has(id)) ? "faded" : "");
  const height = (Math.max(...[...placed.values()].map(({ row }) => row)) + 1) * ROW;

  function box({ node, column, row }: Placed) {
    const [[title, note, tone], [, left = 0, right = 0] = []] = [labelOf(node), COLUMNS[column]];
    const leads = node.type === "run" ? { run: node.id } : node.type === "action" && { ...place, action: node.id };
    const [enter, leave] = [() => point(node.id), () => point(undefined)];
    const props = {
      class: `node is-${node.type} ${tone} ${fade(node.id)}`,
      style: { top: `${row * ROW + 4}px`, left: `${left}%`, width: `${right - left}%` },
      title: `${title}\n${note}`,
      onMouseEnter: enter,
      onFocus: enter,
      onMouseLeave: leave,
      onBlur: leave,
    };
    const label = (
      <>
        <b>
          <bdi>{title}</bdi>
        </b>
        <small>{note}</small>
      </>
    );
    return leads ? (
      <a key={node.id} href={hrefOf(leads)} {...props}>
        {label}
      </a>
    ) : (
      <div key={node.id} tabIndex={0} {...props}>
        {label}
      </div>
    );
  }

  return (
    <div class="scroll">
      <div class="graph" style={{ height: `${height}px` }}>
        {COLUMNS.map(([title, left]) => (
          <h3 key={title} style={{ left: `${left}%` }}>
            {title}
          </h3>
        ))}
        <svg viewBox={`0 0 100 ${height}`} preserveAspectRatio="none" aria-hidden="true">
          {graph.edges.map(({ type, from, to }) => {
            const [start, end] = [placed.get(from), placed.get(to)];
            return start && end && <path key={from + to} class={`${type} ${fade(from, to)}`} d={curve(start, end)} />;
          })}
        </svg>
        {[...placed.values()].map(box)}
      </div>
    </div>
  );
}
