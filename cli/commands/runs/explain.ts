import { UsageError } from "../../../base/errors.ts";
import { printable } from "../../../base/text.ts";
import { explain as explainSql } from "../../../gateway/sql/explain.ts";
import { loadPolicy } from "../../../policy/policy.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { indent, paint, report } from "../../output.ts";
import { decisionLines } from "../../views/action.ts";
import { Workspace } from "../../workspace.ts";

async function explain(options: GlobalOptions, sql: string): Promise<void> {
  if (!sql.trim()) throw new UsageError("There is no SQL to explain.");
  await using workspace = new Workspace(options);
  const policy = loadPolicy(workspace.settings);
  const database = await workspace.installedDatabase();
  const { settings } = workspace;
  const explained = await explainSql({ sql, settings, database, policy });
  const flat = explained.map(({ statement, decision, effects }) => ({ statement, ...decision, effects }));
  const altersSchema = flat.some(({ effects }) => effects.some(({ op }) => ["create", "alter", "drop"].includes(op)));
  report(options, flat, () => [
    ...explained.flatMap(({ statement, decision, effects }) => [
      paint("bold", printable(statement)),
      ...indent(decisionLines(decision, effects)),
      "",
    ]),
    `Nothing was executed. In ${settings.gate.mode} mode a write is judged again on the rows that it really changes.`,
    ...(altersSchema ? ["A schema change can still fall below this band, if its inverse cannot rebuild it."] : []),
  ]);
}

export const command = new BelayCommand("explain")
  .arguments("<sql>")
  .description("give the band, score, rules and verdict of SQL without executing it")
  .examples('explain "delete from orders where id = 42"')
  .runs(explain);
