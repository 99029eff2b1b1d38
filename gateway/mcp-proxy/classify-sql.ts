import type { Effect, Hazard } from "../../oracle/effect.ts";
import { Classifier } from "../sql/classify/classify.ts";
import { loadParser, parseQuery } from "../sql/classify/parse.ts";
import { USUAL_DIALECT } from "../sql/classify/types.ts";

const EVERYDAY =
  /^(count|sum|avg|min|max|abs|round|floor|ceil|length|lower|upper|b?trim|concat|substr(ing)?|replace|now|extract|date_trunc|date_part|to_char|(array|string|jsonb?)_agg|row_number|(dense_)?rank|lag|lead|version)$/;

/** The classifier tells tables apart by their OIDs. */
let lastOid = 0;

/** The server's database cannot be asked. Any function but an everyday one stays unknown, and a drop takes the most. */
function answer({ topic, use, via, name = "", schema }: Record<string, string>): unknown {
  if (topic === "relation" && use === "read") {
    const table = {
      oid: ++lastOid,
      schema: schema ?? null,
      name,
      kind: "r",
      parents: [],
      query: null,
      policies: [],
      casts: [],
    };
    return { matches: [table.oid], relations: { [table.oid]: table }, routines: {} };
  }
  if (topic === "relation") return { matches: [], relations: {}, routines: {} };
  if (topic === "event-triggers") return [];
  const isPlain =
    topic === "call" && (via !== "function" || ((schema ?? "pg_catalog") === "pg_catalog" && EVERYDAY.test(name)));
  return isPlain ? { exists: true, routines: [] } : null;
}

/** What SQL in an argument does, from its text alone. */
export async function classifySql(sql: string): Promise<{ writes: boolean; effects: Effect[]; hazards: Hazard[] }> {
  await loadParser();
  const classifier = new Classifier(async (request) =>
    (request as { questions: Record<string, string>[] }).questions.map(answer),
  );
  const { statements, syntaxError } = await parseQuery(Buffer.from(sql), USUAL_DIALECT);
  const all = [];
  for (const statement of statements) all.push(await classifier.classify(statement));
  const hazards = all.flatMap((one) => one.hazards);
  if (syntaxError) hazards.push({ kind: "unknown", reason: "its SQL could not be parsed" });
  return {
    writes: hazards.length > 0 || all.some(({ kind }) => kind === "write"),
    // A table that was not found is not known to be missing.
    effects: all.flatMap(({ effects }) => effects.map((effect) => ({ ...effect, exempt: false }))),
    hazards,
  };
}
