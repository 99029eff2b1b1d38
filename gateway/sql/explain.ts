import { UsageError } from "../../base/errors.ts";
import type { Settings } from "../../base/settings.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Effect, Hazard } from "../../oracle/effect.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Decision } from "../../policy/verdict.ts";
import { preview, type PreviewContext } from "../path/preview.ts";
import { loadParser, parseQuery } from "./classify/parse.ts";
import type { Fact } from "./classify/syntax/facts.ts";
import { connectBackend } from "./login/connect-backend.ts";
import { InternalQueries } from "./session/internal-queries.ts";
import { ClassificationCache } from "./classify/cache.ts";
import { BackendConnection } from "./session/backend-connection.ts";
import { reportField } from "./wire/report.ts";

interface Question {
  sql: string;
  settings: Settings;
  database: ProtectedDatabase;
  policy: Policy;
  /** Given where what blocks this run's writes is to count. */
  run?: PreviewContext["run"];
}

export interface Explanation {
  statement: string;
  decision: Decision;
  effects: Effect[];
}

/** The gateway learns this from a rehearsal. Of these changes it is known beforehand that no inverse exists. */
function withoutInverse(fact: Fact): Hazard[] {
  if (fact.is !== "change") return [];
  const { op, object, adds, unlisted } = fact;
  const reason =
    (object.type === "role" && "a change of a role has no inverse") ||
    (object.type === "extension" && op === "alter" && unlisted && "an extension's update has no inverse") ||
    (object.member?.type === "label" && adds && "Postgres cannot remove an enum's value");
  return reason ? [{ kind: "schema", reason }] : [];
}

/** The verdict that each statement's text would get. It reads the catalog as the agent's role, and runs nothing. */
export async function explain({ sql, settings, database, policy, run }: Question): Promise<Explanation[]> {
  await loadParser();
  const parameters = new Map([["client_encoding", Buffer.from("UTF8")]]);
  const { socket, greeting } = await connectBackend(database.backend, parameters);
  try {
    const connection = new BackendConnection(socket, greeting);
    const internal = new InternalQueries(connection, database.gatewayKey);
    await internal.command("begin read only");
    const classifications = new ClassificationCache(connection, internal, database);
    const { statements, syntaxError } = await parseQuery(Buffer.from(sql), connection.dialect);
    const objection = syntaxError ? await internal.objectionTo(Buffer.from(sql)) : undefined;
    if (objection) throw new UsageError(`Postgres would reject it: ${reportField(objection, "M")}`);

    const explanations: Explanation[] = [];
    for (const statement of statements) {
      const { kind, effects, hazards } = await classifications.classify(statement);
      const gaps = effects.some(({ exempt }) => !exempt) ? statement.facts.flatMap(withoutInverse) : [];
      const action = { changesData: kind === "write", hazards: [...hazards, ...gaps], effects };
      const decision = await preview({ settings, policy: { current: policy }, run }, action);
      explanations.push({ statement: statement.text, effects, decision });
    }
    await internal.abandonTransaction();
    return explanations;
  } finally {
    socket.end();
  }
}
