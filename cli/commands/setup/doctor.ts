import { loadCatalog, secretNames } from "../../../authority/capabilities/catalog.ts";
import { messageOf } from "../../../base/errors.ts";
import { otherGateway } from "../../../base/home.ts";
import { unknownSettings } from "../../../base/setting-names.ts";
import type { Settings } from "../../../base/settings.ts";
import { printable } from "../../../base/text.ts";
import { Variables } from "../../../base/variables.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import { openTransactions } from "../../../capture/postgres/sessions/open-transactions.ts";
import { type Finding, homeFinding, modeFinding, policyFinding } from "../../../control/findings.ts";
import { missingTables } from "../../../policy/missing-tables.ts";
import { readRules } from "../../../policy/policy.ts";
import { survey } from "../../../recovery/fence/survey.ts";
import { pluginReport } from "../../agent-tools/registration.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { hookFinding } from "../../hook/install.ts";
import { keepersIn } from "../../keepers.ts";
import { columns, paint, report } from "../../output.ts";
import { hostAndPort } from "../../run-environment.ts";
import { idleFinding, preparedFinding } from "../../views/open-transactions.ts";
import { retentionFinding } from "../../views/retention.ts";
import { Workspace } from "../../workspace.ts";

function gatewayFinding({ home }: Settings): Finding {
  const gateway = otherGateway(home);
  if (!gateway) return { check: "gateway", ok: false, message: `None is running from ${home}.`, mend: "belay protect" };
  return {
    check: "gateway",
    ok: true,
    message: `Process ${gateway.pid} listens on ${hostAndPort(gateway.host, gateway.sqlPort)}.`,
  };
}

async function ledgerFindings(workspace: Workspace): Promise<Finding[]> {
  const { retentionMs } = workspace.settings;
  if (!workspace.hasLedger) return [retentionFinding(retentionMs, undefined)];
  try {
    const ledger = await workspace.ledger();
    const retention = retentionFinding(retentionMs, await ledger.keptImages());
    const { fence } = await survey(ledger, await keepersIn(workspace), "glance");
    if (!fence) return [retention];
    const message = `Writes are refused: ${fence.causes.join("; ")}.`;
    return [retention, { check: "fence", ok: false, message, mend: "belay fence reconcile" }];
  } catch (error) {
    return [{ check: "ledger", ok: false, message: messageOf(error) }];
  }
}

async function transactionFindings(database: ProtectedDatabase): Promise<Finding[]> {
  try {
    const { idle, prepared } = await openTransactions(database);
    return [...idle.map(idleFinding), ...prepared.map(preparedFinding)];
  } catch (error) {
    return [{ check: "transaction", ok: false, message: `Cannot look for open transactions: ${messageOf(error)}` }];
  }
}

/** As for `protect`, the variable that holds a capability's secret may have any name. */
function settingFaults({ capabilitiesFile }: Settings, config: string | undefined): string[] {
  try {
    return unknownSettings(new Variables(process.env, config), secretNames(loadCatalog(capabilitiesFile)));
  } catch (error) {
    return [messageOf(error)];
  }
}

const faults = (check: string, messages: string[]): Finding[] =>
  messages.map((message) => ({ check, ok: false, message }));

const findingRows = ({ check, ok, message, mend }: Finding) => [
  [ok ? paint("green", "ok") : paint("red", "!!"), check, printable(message)],
  ...(mend ? [["", "", `${ok ? "To improve it" : "To mend it"}: ${printable(mend)}`]] : []),
];

/** It fails only when it cannot examine the database. A gap that it finds is a result. */
async function doctor(options: GlobalOptions): Promise<number> {
  await using workspace = new Workspace(options);
  const findings = [gatewayFinding, modeFinding, policyFinding, homeFinding].map((find): Finding =>
    find(workspace.settings),
  );
  findings.push(...faults("settings", settingFaults(workspace.settings, options.config)));
  const plugins = pluginReport();
  findings.push(hookFinding(plugins.hooked), plugins.finding, ...(await ledgerFindings(workspace)));
  let status = 0;
  try {
    // A home that only hooks have used has a ledger and no database.
    const isUnused = !workspace.record && !workspace.hasLedger;
    if (workspace.hasDatabase || isUnused) {
      const database = await workspace.database();
      const diagnoses = await database.diagnose();
      const isServable = !diagnoses.some(({ check, ok }) => !ok && (check === "schema" || check === "primary"));
      findings.push(...diagnoses, ...(isServable ? await transactionFindings(database) : []));
      if (findings.some(({ check, ok }) => check === "policy" && ok))
        findings.push(
          ...faults("policy", missingTables(readRules(workspace.settings.policyFile), await database.tableNames())),
        );
    }
  } catch (error) {
    findings.push({ check: "database", ok: false, message: messageOf(error) });
    status = 1;
  }
  if (workspace.hasStore) {
    const { openObjectStore } = await import("../../../capture/s3/store.ts");
    findings.push(...(await workspace.closing(openObjectStore(await workspace.settingsWithStore())).diagnose()));
  }
  report(options, findings, () => columns(findings.flatMap(findingRows)));
  return status;
}

export const command = new BelayCommand("doctor")
  .description("say what is and is not protected, and how to mend it")
  .examples("doctor")
  .runs(doctor);
