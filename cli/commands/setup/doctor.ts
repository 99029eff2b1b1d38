import { loadCatalog, secretNames } from "../../../authority/capabilities/catalog.ts";
import { hostAndPort } from "../../../base/address.ts";
import { messageOf } from "../../../base/errors.ts";
import { otherGateway } from "../../../base/home.ts";
import { unknownSettings } from "../../../base/setting-names.ts";
import type { Settings } from "../../../base/settings.ts";
import { printable } from "../../../base/text.ts";
import { Variables } from "../../../base/variables.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { Diagnosis } from "../../../capture/postgres/install/diagnosis.ts";
import { openTransactions } from "../../../capture/postgres/sessions/open-transactions.ts";
import { diagnoseEach, diagnosePolicy, diagnoseHome, diagnoseMode } from "../../../control/diagnoses.ts";
import type { TableName } from "../../../oracle/effect.ts";
import { missingTables } from "../../../policy/missing-tables.ts";
import { survey } from "../../../recovery/fence/survey.ts";
import { pluginReport } from "../../agent-tools/registration.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { hookFinding } from "../../hook/install.ts";
import { columns, paint, report } from "../../output.ts";
import { diagnoseIdle, diagnosePrepared } from "../../views/open-transactions.ts";
import { diagnoseRetention } from "../../views/retention.ts";
import { Workspace } from "../../workspace.ts";

function diagnoseGateway({ home }: Settings): Diagnosis {
  const gateway = otherGateway(home);
  if (!gateway) return { check: "gateway", ok: false, message: `None is running from ${home}.`, mend: "belay protect" };
  return {
    check: "gateway",
    ok: true,
    message: `Process ${gateway.pid} listens on ${hostAndPort(gateway.host, gateway.sqlPort)}.`,
  };
}

async function diagnoseLedger(workspace: Workspace): Promise<Diagnosis[]> {
  const { retentionMs } = workspace.settings;
  if (!workspace.hasLedger) return [diagnoseRetention(retentionMs, undefined)];
  try {
    const ledger = await workspace.ledger();
    const retention = diagnoseRetention(retentionMs, await ledger.keptImages());
    const { fence } = await survey(ledger, await workspace.stores(), "presence");
    if (!fence) return [retention];
    const message = `Writes are refused: ${fence.causes.join("; ")}.`;
    return [retention, { check: "fence", ok: false, message, mend: "belay fence reconcile" }];
  } catch (error) {
    return [{ check: "ledger", ok: false, message: messageOf(error) }];
  }
}

async function diagnoseTransactions(database: ProtectedDatabase): Promise<Diagnosis[]> {
  try {
    const { idle, prepared } = await openTransactions(database);
    return [...idle.map(diagnoseIdle), ...prepared.map(diagnosePrepared)];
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

const faults = (check: string, messages: string[]): Diagnosis[] =>
  messages.map((message) => ({ check, ok: false, message }));

const diagnosisRows = ({ check, ok, message, mend }: Diagnosis) => [
  [ok ? paint("green", "ok") : paint("red", "!!"), check, printable(message)],
  ...(mend ? [["", "", `${ok ? "To improve it" : "To mend it"}: ${printable(mend)}`]] : []),
];

/** It fails only when it cannot examine the database. A gap that it finds is a result. */
async function doctor(options: GlobalOptions): Promise<number> {
  await using workspace = new Workspace(options);
  const { settings } = workspace;
  const { diagnosis, policy } = diagnosePolicy(settings);
  const diagnoses = [diagnoseGateway(settings), diagnoseMode(settings), diagnosis, diagnoseHome(settings)];
  diagnoses.push(...faults("settings", settingFaults(workspace.settings, options.config)));
  const plugins = pluginReport();
  diagnoses.push(hookFinding(plugins.hooked), plugins.finding, ...(await diagnoseLedger(workspace)));
  let status = 0;
  try {
    // A home that only hooks have used has a ledger and no database.
    if (!workspace.hasDatabase && !workspace.record && !workspace.hasLedger) throw workspace.noBackend();
    const databases = await workspace.databases();
    const tables: TableName[][] = [];
    const findings = await diagnoseEach(databases, async (database) => {
      const examined = await database.diagnose();
      const isServable = !examined.some(({ check, ok }) => !ok && (check === "schema" || check === "primary"));
      tables.push(await database.tableNames());
      return [...examined, ...(isServable ? await diagnoseTransactions(database) : [])];
    });
    diagnoses.push(...findings);
    if (tables.length < databases.length) status = 1;
    else if (policy && tables.length > 0) diagnoses.push(...faults("policy", missingTables(policy, tables.flat())));
  } catch (error) {
    diagnoses.push({ check: "database", ok: false, message: messageOf(error) });
    status = 1;
  }
  if (workspace.hasStore) {
    const { openObjectStore } = await import("../../../capture/s3/store.ts");
    diagnoses.push(...(await workspace.closing(openObjectStore(await workspace.settingsWithStore())).diagnose()));
  }
  report(options, diagnoses, () => columns(diagnoses.flatMap(diagnosisRows)));
  return status;
}

export const command = new BelayCommand("doctor")
  .description("say what is and is not protected, and how to mend it")
  .examples("doctor")
  .runs(doctor);
