import { readdirSync, readFileSync } from "node:fs";
import { Classifier } from "../../../../gateway/sql/classify/classify.ts";
import { loadParser, parseQuery } from "../../../../gateway/sql/classify/parse.ts";
import type { Classification } from "../../../../gateway/sql/classify/types.ts";
import { createDatabase } from "../../../support/database.ts";

export const UTF8 = { clientEncoding: "UTF8", serverEncoding: "UTF8", standardConformingStrings: true };

const ROUTINES = new URL("../../../../capture/postgres/", import.meta.url);
const DESCRIBE = readdirSync(new URL("describe/routines/", ROUTINES)).map((file) => `describe/routines/${file}`);

const INSTALL = [
  "create schema belay; grant usage on schema belay to public; create table belay.image (id serial, old_row text)",
  "create function belay.capture() returns trigger language plpgsql as 'begin insert into belay.image default values; return null; end'",
  "set local check_function_bodies = off",
  ...["install/routines/19-types.sql", "install/routines/20-tables.sql", ...DESCRIBE].map((file) =>
    readFileSync(new URL(file, ROUTINES), "utf8"),
  ),
  // There is no run here.
  "create or replace function belay.dropped_by_run(relation oid, policy name) returns jsonb return jsonb_build_array()",
  ...["made_by_run", "secured_by_run"].map(
    (name) => `create or replace function belay.${name}(relation oid) returns boolean return false`,
  ),
].join(";\n");

export async function parse(sql: string, dialect = UTF8) {
  await loadParser();
  return parseQuery(Buffer.from(sql), dialect);
}

/** A classifier on a real connection. Statements are classified, never run. */
export async function connect(setup: string) {
  const database = await createDatabase(`set check_function_bodies = off; ${INSTALL}; ${setup}`);
  const requests: object[] = [];
  const classifier = new Classifier(async (request) => {
    requests.push(request);
    const [row] = await database.query("select belay.describe($1, pg_catalog.current_schemas(true)) as answer", [
      request,
    ]);
    return row.answer;
  });

  async function classify(sql: string, dialect = UTF8) {
    const { statements } = await parse(sql, dialect);
    if (statements.length !== 1) throw new Error(`not one statement: ${sql}`);
    return classifier.classify(statements[0]);
  }

  /** Classifies after `before` has run, in a transaction that is then rolled back. */
  async function classifyAfter(before: string, sql: string) {
    await database.query("begin");
    try {
      await database.query(before);
      classifier.forget();
      return await classify(sql);
    } finally {
      await database.query("rollback");
      classifier.forget();
    }
  }

  return { ...database, classifier, requests, classify, classifyAfter };
}

export type Connection = Awaited<ReturnType<typeof connect>>;

/** The kind and the kinds of hazard: "read", "write outside". */
export const verdict = ({ kind, hazards }: Classification) =>
  [kind, ...new Set(hazards.map((hazard) => hazard.kind).toSorted())].join(" ");

/** Each effect as "delete public.orders noWhere", sorted. */
export const effects = (classification: Classification) =>
  classification.effects
    .map(({ op, table, subject, noWhere, dropsData, exempt }) =>
      [
        op,
        table ? `${table.schema ?? "?"}.${table.name}` : subject,
        noWhere && "noWhere",
        dropsData && "dropsData",
        exempt && "exempt",
      ]
        .filter(Boolean)
        .join(" "),
    )
    .toSorted();
