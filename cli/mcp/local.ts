import { readGatewayRecord } from "../../base/home.ts";
import { newId } from "../../base/ids.ts";
import { createLogger } from "../../base/log.ts";
import { homeOf, settingsFrom } from "../../base/settings.ts";
import type { Variables } from "../../base/variables.ts";
import { openResources } from "../../capture/registry.ts";
import { ToolGate } from "../../gateway/mcp-proxy/gate.ts";
import type { GateClient } from "../../gateway/mcp-proxy/request.ts";
import { runFor } from "../../gateway/shell/runs.ts";
import { openLedger } from "../../ledger/ledger.ts";
import { PolicySource } from "../../policy/source.ts";
import { Controller } from "../../recovery/machines/controller.ts";
import { Registry } from "../../recovery/machines/registry.ts";
import type { Cleanup } from "../cleanup.ts";

/** The gate in this process, on the ledger in the home. Without a given run, the first write starts one. */
export async function localGateClient(
  cleanup: Cleanup,
  variables: Variables,
  given: string | undefined,
): Promise<GateClient> {
  const settings = settingsFrom(variables, readGatewayRecord(homeOf(variables))?.settings);
  const log = createLogger("warn");
  const policy = cleanup.closing(new PolicySource(settings, log));
  const ledger = cleanup.closing(await openLedger(settings.home, settings.ledgerUrl));
  const gate = cleanup.closing(new ToolGate({ settings, ledger, policy, log, onAction() {} }, variables.all()));
  const registry = new Registry(settings.machinesFile);
  registry.load();
  const resources = cleanup.closing(openResources({ ledger, settings }));
  const parts = { ledger, resources: async () => resources, settings, log };
  cleanup.closing(new Controller(registry, parts).start(["mcp"]));
  const speaker = { host: "mcp", conversation: newId("act").slice(-8) };
  let started: Promise<string> | undefined;
  const run = () => (started ??= runFor({ home: settings.home, ledger }, given, speaker));
  return {
    terms: async (origin) => gate.terms(origin),
    admit: (call) => gate.admit(call, { run, isTemporary: given === undefined }),
    end: async (action, ending) => gate.end(action, ending, await run()),
  };
}
