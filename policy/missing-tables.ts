import { nearest } from "../base/nearest.ts";
import type { TableName } from "../oracle/effect.ts";
import type { Policy } from "./policy.ts";
import { alternatives, compileTablePatterns } from "./table-pattern.ts";

/** A sentence for each table in the policy that the database does not have. It is no error, since a migration may add it. */
export function missingTables({ file }: Pick<Policy, "file">, tables: readonly TableName[]): string[] {
  const places = [
    ...file.rules.map(({ id, match }) => ({ place: `Rule "${id}"`, patterns: match?.table ?? [] })),
    { place: `The key "tables"`, patterns: Object.keys(file.tables) },
  ];
  return places.flatMap(({ place, patterns }) =>
    patterns.flatMap(alternatives).flatMap((pattern) => {
      if (tables.some(compileTablePatterns([pattern]))) return [];
      const names = tables.map(({ schema, name }) => (pattern.includes(".") ? `${schema}.${name}` : name));
      const meant = nearest(pattern.replaceAll(/["*%]/g, ""), names);
      return [`${place} names the table ${pattern}, which matches none.${meant ? ` The nearest is ${meant}.` : ""}`];
    }),
  );
}
