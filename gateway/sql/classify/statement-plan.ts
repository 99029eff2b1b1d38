import type { TableName } from "../../../oracle/effect.ts";
import type { Statement } from "./parse.ts";
import type { Probed } from "./probe.ts";
import type { Classification } from "./types.ts";

/** A classification, less the hazards that capture will deal with. */
export interface StatementPlan extends Classification {
  /** It rests on a routine's body, a prepared statement or a cursor, any of which may be another next time. */
  uncacheable: boolean;
  /** It runs code that may catch errors, or is rehearsed. */
  opensSubtransactions: boolean;
  /** Its change of schema is to be captured and drilled. */
  capturesSchema: boolean;
  /** It commits from inside its own code, and the seal is to prove each of those commits. */
  provedBySeal?: boolean;
  /** Once it has been probed: what its rehearsal and its real run need. */
  probed?: Probed;
  /** For CREATE and DROP INDEX CONCURRENTLY, which commit by themselves: the table, or the index. */
  concurrentIndex?: { drops: boolean; relation: TableName };
}

function concurrentIndexOf({ facts }: Statement, { effects }: Classification): StatementPlan["concurrentIndex"] {
  const change = facts.find((fact) => fact.is === "change");
  const relation = effects[0]?.table;
  const isIndex = (change?.object.member ?? change?.object)?.type === "index";
  return isIndex && relation ? { drops: change?.op === "drop", relation } : undefined;
}

export function planOf(statement: Statement, classification: Classification): StatementPlan {
  const { hazards, schemaHazards, standalone } = classification;
  const uncacheable =
    classification.routines.length > 0 ||
    classification.probe !== undefined ||
    statement.facts.some((fact) => fact.is === "run");
  const opensSubtransactions = uncacheable || hazards.length > 0 || statement.facts.some((fact) => fact.is === "block");
  const asItIs = { ...classification, uncacheable, opensSubtransactions, capturesSchema: false };
  // Capture begins with a rehearsal, so all that the statement does has to be within a rollback's reach.
  if (hazards.length === 0 || hazards.length > schemaHazards.length) return asItIs;
  if (!standalone) return { ...asItIs, hazards: [], capturesSchema: true };
  const concurrentIndex = concurrentIndexOf(statement, classification);
  return concurrentIndex ? { ...asItIs, hazards: [], concurrentIndex } : asItIs;
}
