import type { VariableSetStmt } from "libpg-query";
import { forbidden, HOLE, OWN_SCHEMA, SESSION, INVALIDATES_CACHE, type Fact } from "./facts.ts";
import { constantText } from "./tree.ts";

const ANY_SCHEMA: Fact = { is: "path", schemas: ["*"] };

/** A role counts because `$user` on the search path names its schema. */
const STEERS_PATH = new Set(["search_path", "role", "session_authorization"]);

export const guardSetting = (name: string): Fact[] =>
  name.toLowerCase().startsWith(`${OWN_SCHEMA}.`) ? [forbidden(`the setting ${name}`)] : [];

/** The schemas in a value of `search_path`. */
export const splitPath = (value: string): string[] =>
  [...value.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g)].map(
    ([bare, quoted]) => quoted?.replaceAll('""', '"') ?? bare.replaceAll(/[A-Z]/g, (letter) => letter.toLowerCase()),
  );

function change(name: string | null, schemas: string[] | null): Fact[] {
  const sets: Fact = { is: "sets", setting: name?.toLowerCase() ?? null };
  if (name === null) return [SESSION, INVALIDATES_CACHE, sets, ANY_SCHEMA];
  const path: Fact[] = STEERS_PATH.has(name.toLowerCase()) ? [schemas ? { is: "path", schemas } : ANY_SCHEMA] : [];
  return [SESSION, INVALIDATES_CACHE, sets, ...path, ...guardSetting(name)];
}

export function readSet({ kind, name, args }: VariableSetStmt): Fact[] {
  // SET TRANSACTION and SET SESSION CHARACTERISTICS change the meaning of no name.
  if (kind === "VAR_SET_MULTI") return [SESSION];
  if (name?.includes(HOLE))
    return [{ is: "run-time-sql", reason: "it changes a setting that is named only at run time" }];
  const values = args?.map(constantText);
  return change(name ?? null, values?.every((value) => value !== null) ? values : null);
}

/** `pg_dump` and PostgREST compute the setting's name, so an unknown one has to pass. */
export const readSetConfig = ([name = null, value = null]: (string | null)[] = []): Fact[] =>
  change(name, value === null ? null : splitPath(value));
