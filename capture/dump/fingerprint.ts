import type pg from "pg";
import { Failure } from "../../base/errors.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import { grouped } from "../journal/plan.ts";
import { inTransaction } from "../postgres/query.ts";
import { lookUp, type Properties } from "./properties.ts";
import { queryText, rowsOf } from "./server.ts";

/** A database as its catalogs and rows show it. pg_dump has no part in it, so it can tell what a dump left out. */
export interface Fingerprint {
  /** Moves with any change to the database. */
  exact: string;
  /** By object, a digest that a faithful restore keeps. */
  parts: [name: string, digest: string][];
  properties: Properties;
  tables: number;
  rows: number;
}

interface Line {
  part: string;
  definition: string;
  rows?: string;
}

/** Postgres prints an expression that it has parsed twice with other brackets, and moves a cast into an array. */
const reparsed = (definition: string): string => definition.replaceAll(/[()]|::text(\[\])?/g, "");

async function linesOf(client: pg.Client): Promise<Line[]> {
  const statements = [queryText("definitions"), queryText("large-objects")];
  for (const writer of ["catalog-queries", "content-queries"])
    for (const { statement } of await rowsOf<{ statement: string }>(client, writer)) statements.push(statement);
  const lines: Line[][] = [];
  for (const statement of statements) lines.push((await client.query<Line>(statement)).rows);
  return lines.flat();
}

export const inSnapshot = <Result>(client: pg.Client, work: () => Promise<Result>): Promise<Result> =>
  inTransaction(client, async () => {
    await client.query("set transaction isolation level repeatable read, read only");
    return work();
  });

/** Of the database that `client` is connected to, inside `inSnapshot`. */
export async function fingerprintOf(client: pg.Client, name: string): Promise<Fingerprint> {
  const listed = await lookUp(client, name);
  if (!listed) throw new Failure(`The name ${name} leads to another database.`);
  const { properties } = listed;
  const own = Object.entries(properties).map(([key, value]): Line => ({
    part: `the database's ${key}`,
    definition: JSON.stringify(value),
  }));
  const lines = [...own, ...(await linesOf(client))];
  const byPart = [...grouped(lines, ({ part }) => part)].toSorted(([a], [b]) => (a < b ? -1 : 1));
  const digests = (printed: (definition: string) => string): Fingerprint["parts"] =>
    byPart.map(([part, all]) => [
      part,
      digestOf(JSON.stringify(all.map(({ definition }) => printed(definition)).toSorted())),
    ]);
  const counts = lines.flatMap(({ rows }) => (rows === undefined ? [] : [Number(rows)]));
  return {
    exact: digestOf(JSON.stringify(digests(String))),
    parts: digests(reparsed),
    properties,
    tables: counts.length,
    rows: counts.reduce((sum, count) => sum + count, 0),
  };
}

export const takeFingerprint = (client: pg.Client, name: string): Promise<Fingerprint> =>
  inSnapshot(client, () => fingerprintOf(client, name));

/** The parts that one has and the other lacks, or has otherwise. */
export function differences(original: Fingerprint, copy: Fingerprint): string[] {
  const [a, b] = [new Map(original.parts), new Map(copy.parts)];
  return [...new Set([...a.keys(), ...b.keys()])].filter((part) => a.get(part) !== b.get(part));
}
