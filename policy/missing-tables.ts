import { nearest } from "../base/nearest.ts";
import type { TableName } from "../oracle/effect.ts";
import type { RuleDefinition } from "./schema.ts";
import { alternatives, compileTablePatterns } from "./table-pattern.ts";

/** A sentence for each table in a rule that the database does not have. It is no error, since a migration may add it. */
export function missingTables(rules: readonly RuleDefinition[], tables: readonly TableName[]): string[] {
  return rules.flatMap(({ id, match }) =>
    (match?.table ?? []).flatMap(alternatives).flatMap((pattern) => {
      if (tables.some(compileTablePatterns([pattern]))) return [];
      const names = tables.map(({ schema, name }) => (pattern.includes(".") ? `${schema}.${name}` : name));
      const meant = nearest(pattern.replaceAll(/["*%]/g, ""), names);
      return [
        `Rule "${id}" names the table ${pattern}, which matches none.${meant ? ` The nearest is ${meant}.` : ""}`,
      ];
    }),
  );
}
