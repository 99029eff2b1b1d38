import { counted, printable } from "../../../base/text.ts";
import { findImpact } from "../../../recovery/impact.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { impactLines } from "../../views/impact.ts";
import { Workspace } from "../../workspace.ts";
import { ImpactCsv } from "./impact-csv.ts";
import { scopeFrom, type ScopeOptions, withScopeOptions } from "./scope-options.ts";

async function impact(options: GlobalOptions & ScopeOptions & { csv?: string }, id: string): Promise<void> {
  const scope = scopeFrom(options);
  await using csv = options.csv === undefined ? undefined : await ImpactCsv.open(options.csv);
  await using workspace = new Workspace(options);
  const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];
  const found = await findImpact(ledger, resources, { id, ...scope, onRows: csv?.add });
  const written = await csv?.finish();
  report(options, { id, ...found }, () => [
    ...impactLines(found),
    ...(csv ? ["", `Wrote ${counted(written ?? 0, "row")} to ${printable(csv.file)}.`] : []),
  ]);
}

export const command = withScopeOptions(new BelayCommand("impact").arguments("<id>"))
  .description("show what happened because of a run, a manifest or one action")
  .option("--csv <file>", "also write every row to this file")
  .examples("impact RUN", "impact RUN --table products --column price --csv buyers.csv")
  .runs(impact);
