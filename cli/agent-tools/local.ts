import { loadCatalog } from "../../authority/capabilities/catalog.ts";
import { createLogger } from "../../base/log.ts";
import type { Resources } from "../../capture/registry.ts";
import { callTool } from "../../gateway/agent-tools/tools.ts";
import type { Speaker } from "../../gateway/shell/request.ts";
import { runFor } from "../../gateway/shell/runs.ts";
import { loadPolicy } from "../../policy/policy.ts";
import type { HookSettings } from "../hook/settings.ts";
import { manifestsIn } from "../manifests.ts";
import { Workspace } from "../workspace.ts";

export interface LocalCall {
  tool: string;
  input: unknown;
  cwd: string;
  speaker: Speaker;
  /** Why the run's gateway could not be asked. */
  unanswered?: Error;
}

/** Opens the home anew for each call, so that it holds nothing meanwhile, and follows the policy as it changes. */
export async function inOwnLedger(call: LocalCall, { config, run: given }: HookSettings): Promise<object> {
  await using workspace = new Workspace({ config });
  const { settings } = workspace;
  const ledger = await workspace.ledger();
  // The gateway has another home, and an empty run here would pass for the real one.
  if (call.unanswered && !(await ledger.run(given ?? ""))) throw call.unanswered;
  const run = await runFor({ home: settings.home, ledger }, given, call.speaker);
  if (call.tool === "undo" || call.tool === "commit") await workspace.compareStores();
  if (call.tool === "explain") await workspace.actAsGateway();
  let resources: Promise<Resources> | undefined;
  const parts = {
    settings,
    ledger,
    policy: { current: loadPolicy(settings) },
    catalog: loadCatalog(settings.capabilitiesFile),
    log: createLogger("warn"),
    database: () => workspace.installedDatabase(),
    resources: () => (resources ??= workspace.resources()),
    stores: () => workspace.stores(),
    manifests: async () => workspace.closing(await manifestsIn(workspace)),
  };
  return await callTool({ ...parts, origin: { run, cwd: call.cwd } }, call.tool, call.input);
}
