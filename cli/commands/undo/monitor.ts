import { createLogger } from "../../../base/log.ts";
import { printable } from "../../../base/text.ts";
import { alertOnWorsening } from "../../../recovery/alerts.ts";
import { asUnseen, checkRuns } from "../../../recovery/monitor.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { graded, report, table } from "../../output.ts";
import { Workspace } from "../../workspace.ts";

async function monitor(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];
  const checks = await checkRuns(ledger, {
    databases: resources.databases,
    sync: () => resources.sync(ledger),
    planUndo: (request) => resources.planUndo(request).catch(resources.databases.length > 1 ? asUnseen : undefined),
  });
  await alertOnWorsening(checks, { ledger, log: createLogger(), settings: workspace.settings });
  report(options, checks, () => {
    if (checks.length === 0) return ["There are no runs yet."];
    const rows = checks.map(({ run, state, band, baseline, reason }) => [
      run,
      ...[state, baseline, band].map(graded),
      printable(reason),
    ]);
    return table(["RUN", "STATE", "WAS", "NOW", "WHY"], rows);
  });
}

export const command = new BelayCommand("monitor")
  .description("check whether each run can still be undone")
  .requiredOption("--once", "check once; `protect` keeps checking")
  .examples("monitor --once")
  .runs(monitor);
