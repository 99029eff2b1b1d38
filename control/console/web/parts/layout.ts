import type { ConsequenceGraph, GraphNode } from "../../../../recovery/graph-types.ts";

export interface Placed {
  node: GraphNode;
  column: number;
  /** In rows, and not always a whole number. */
  row: number;
}

const GAP = 0.3;

/**
 * Four columns: runs, actions, what hangs on an action, and resources. The third sets the rows, newest action first.
 * A run or a resource sits level with the first node that it is joined to, as far as its neighbours leave room.
 */
export function layOut({ nodes, edges }: Pick<ConsequenceGraph, "nodes" | "edges">): Map<string, Placed> {
  const placed = new Map<string, Placed>();
  const targets = (id: string) => nodes.filter((node) => edges.some(({ from, to }) => from === id && to === node.id));
  let next = 0;
  const actions = nodes.filter((node) => node.type === "action").toReversed();
  for (const node of actions.toSorted((a, b) => b.at.localeCompare(a.at))) {
    const parts = targets(node.id).filter(({ id }) => !placed.has(id));
    const height = Math.max(1, parts.length);
    placed.set(node.id, { node, column: 1, row: next + (height - 1) / 2 });
    for (const [at, part] of parts.entries()) placed.set(part.id, { node: part, column: 2, row: next + at });
    next += height + GAP;
  }

  for (const [type, column] of [
    ["resource", 3],
    ["run", 0],
  ] as const) {
    const level = (id: string) => {
      const joined = edges.flatMap(({ from, to }) => (from === id ? [to] : to === id ? [from] : []));
      const rows = joined.flatMap((other) => placed.get(other)?.row ?? []);
      return rows.length > 0 ? Math.min(...rows) : 0;
    };
    const wanted = nodes.filter((node) => node.type === type).map((node) => ({ node, row: level(node.id) }));
    let free = 0;
    for (const { node, row } of wanted.toSorted((a, b) => a.row - b.row)) {
      placed.set(node.id, { node, column, row: Math.max(row, free) });
      free = Math.max(row, free) + 1;
    }
  }
  return placed;
}
