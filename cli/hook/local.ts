// The thread in which a hook without a gateway opens the ledger itself.
import { parentPort, workerData } from "node:worker_threads";
import { loadCatalog } from "../../authority/capabilities/catalog.ts";
import { Failure, messageOf } from "../../base/errors.ts";
import { readGatewayRecord } from "../../base/home.ts";
import { createLogger } from "../../base/log.ts";
import { homeOf, settingsFrom } from "../../base/settings.ts";
import { Variables } from "../../base/variables.ts";
import { HookGate } from "../../gateway/shell/gate.ts";
import type { Answer } from "../../gateway/shell/request.ts";
import { openLedger } from "../../ledger/ledger.ts";
import { loadPolicy } from "../../policy/policy.ts";
import { Cleanup } from "../cleanup.ts";
import type { LocalJob } from "./consult.ts";

async function answer({ request, run, config }: LocalJob): Promise<Answer> {
  const variables = Variables.besideAgent(config);
  const settings = settingsFrom(variables, readGatewayRecord(homeOf(variables))?.settings);
  // What has already run must be recorded, even if the policy file has been broken since.
  const policy = { current: loadPolicy(request.event === "before" ? settings : { guardDefaults: false }) };
  await using cleanup = new Cleanup();
  const ledger = cleanup.closing(await openLedger(settings.home, settings.ledgerUrl));
  const parts = { settings, ledger, policy, catalog: loadCatalog(), log: createLogger("warn"), onAction() {} };
  return await cleanup.closing(new HookGate(parts)).answer(request, { run, loggedIn: false });
}

const faultOf = (error: unknown) => ({
  error: messageOf(error),
  status: error instanceof Failure ? error.exitStatus : 1,
});

void answer(workerData)
  .catch(faultOf)
  .then((result) => parentPort?.postMessage(result));
