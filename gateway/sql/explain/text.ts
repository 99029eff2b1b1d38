import { UsageError } from "../../../base/errors.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import { parseQuery, type Statement } from "../classify/parse.ts";
import type { Fact } from "../classify/syntax/facts.ts";
import { leaveCommitsToSeal } from "../commit/own-commits.ts";
import { reportField } from "../wire/report.ts";
import { type Explanation, explanationOf } from "./explanation.ts";
import { type ExplainParts, ExplainSession } from "./session.ts";

/** The gateway learns this from a rehearsal. Of these changes it is known beforehand that no inverse exists. */
function withoutInverse(fact: Fact): Hazard[] {
  if (fact.is !== "change") return [];
  const { op, object, unlisted } = fact;
  const reason =
    (object.type === "role" && "a change of a role has no inverse") ||
    (object.type === "extension" && op === "alter" && unlisted && "an extension's update has no inverse");
  return reason ? [{ kind: "schema", reason }] : [];
}

/** Classification takes a lock that it cannot get at once for a catalog that it cannot read. */
export const isUnread = ({ reason }: Hazard): boolean => reason.startsWith("the catalog could not be read");

/** The verdict on a statement's text, from the catalog as it stands. A table that is locked cannot be seen to be empty. */
export async function judgeText(
  { gate, gatekeeper }: ExplainSession,
  statement: Statement,
  tables: "free" | "locked" = "free",
) {
  const { classifications, exemptions } = gate;
  const classified = leaveCommitsToSeal(await classifications.classify(statement), gatekeeper, true);
  const mayBeSpared = tables === "free" && exemptions.concerns(statement, classified);
  const {
    kind,
    effects,
    hazards: read,
    writesScratch,
  } = mayBeSpared ? (await exemptions.foresee(classified)).plan : classified;
  const hazards = [
    ...read.filter((hazard) => !isUnread(hazard)),
    ...(effects.some(({ exempt }) => !exempt) ? statement.facts.flatMap(withoutInverse) : []),
  ];
  const action = { changesData: kind === "write", writes: writesScratch, hazards, effects };
  const explanation = explanationOf(statement.text, await gatekeeper.preview(action), action, gatekeeper);
  if (read.some(isUnread)) explanation.unchecked = read.find(isUnread)?.reason;
  else if (classified.probe)
    explanation.unchecked = 'only a rehearsal, as with "belay explain --file", shows what it does';
  return explanation;
}

/** The verdict that each statement's text would get. It reads as the agent's role, and runs nothing. */
export async function explainText(parts: ExplainParts, sql: string): Promise<Explanation[]> {
  using session = await ExplainSession.open(parts);
  const { internal } = session.gate;
  const { statements, syntaxError } = await parseQuery(Buffer.from(sql), session.connection.dialect);
  const objection = syntaxError ? await internal.objectionTo(Buffer.from(sql)) : undefined;
  if (objection) throw new UsageError(`Postgres would reject it: ${reportField(objection, "M")}`);
  const explanations: Explanation[] = [];
  for (const statement of statements) explanations.push(await judgeText(session, statement));
  return explanations;
}
