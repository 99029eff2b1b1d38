import { findImpact } from "../../../../recovery/impact.ts";

const counts = (entries) => Object.fromEntries(entries.map(({ table, rows }) => [table.replace("public.", ""), rows]));

/** The impact of the scene's run, with its lists also as counts by table. */
export async function impactOf({ ledger, resources, run }, options = {}) {
  const impact = await findImpact(ledger, resources, { id: run, ...options });
  return {
    ...impact,
    edits: counts(impact.edited),
    references: counts(impact.referencing),
    doubts: counts(impact.unsure),
    blind: impact.unseen.join("\n"),
  };
}

export const sell = (where) => `insert into sale (product, paid) select id, price from product where ${where}`;
