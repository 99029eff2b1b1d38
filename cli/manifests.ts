import { UsageError } from "../base/errors.ts";
import { createLogger } from "../base/log.ts";
import { Variables } from "../base/variables.ts";
import { ask } from "../client/gateway.ts";
import type { Manifests } from "../gateway/manifests/manifests.ts";
import type { ManifestView } from "../gateway/manifests/view.ts";
import { folderIdentity } from "../gateway/shell/paths.ts";
import type { GlobalOptions } from "./global-options.ts";
import type { Workspace } from "./workspace.ts";

/** The same for an agent, which asks the gateway, and for an operator, who opens the ledger. */
export interface ManifestClient extends AsyncDisposable, Pick<Manifests, "commit" | "status" | "list"> {
  prepare(manifest: unknown, run: string | undefined): Promise<ManifestView>;
  commandLine(words: string): string;
}

/** Close it before the workspace. Without `judges` it is only to withdraw, which a broken policy file must not stop. */
export async function manifestsIn(workspace: Workspace, judges = true): Promise<Manifests> {
  const { Manifests } = await import("../gateway/manifests/manifests.ts");
  const { loadPolicy } = await import("../policy/policy.ts");
  const { settings } = workspace;
  let resources: ReturnType<Workspace["resources"]> | undefined;
  return new Manifests({
    settings,
    ledger: await workspace.ledger(),
    policy: { current: loadPolicy(judges ? settings : { guardDefaults: false }) },
    log: createLogger("warn"),
    onAction() {},
    database: () => workspace.installedDatabase(),
    resources: () => (resources ??= workspace.resources()),
    async reachable(what) {
      if (what === "store") return workspace.settingsWithStore();
      await workspace.database();
      return workspace.settings;
    },
  });
}

function throughGateway(gateway: string): ManifestClient {
  const call = <T extends object = ManifestView>(verb: string, body: object) =>
    ask<T>(`/v1/manifests/${verb}`, body, gateway);
  return {
    prepare(manifest, run) {
      if (run !== undefined)
        throw new UsageError("--run is for an operator. With BELAY_GATEWAY_URL the run is its own.");
      return call("prepare", { manifest, cwd: process.cwd(), cwdIdentity: folderIdentity(process.cwd()) });
    },
    commit: (id) => call("commit", { id }),
    status: (id) => call("status", { id }),
    list: () => call<ManifestView[]>("list", {}),
    commandLine: (words) => `belay ${words}`,
    async [Symbol.asyncDispose]() {},
  };
}

export async function openManifestClient(options: GlobalOptions): Promise<ManifestClient> {
  const variables = new Variables(process.env, options.config);
  const gateway = variables.setting("GATEWAY_URL")?.value;
  if (gateway) return throughGateway(gateway);
  const workspace = new (await import("./workspace.ts")).Workspace(options);
  const { readSpecs } = await import("../gateway/manifests/specs.ts");
  const manifests = await manifestsIn(workspace);
  return {
    async prepare(manifest, given) {
      readSpecs(manifest);
      const ledger = await workspace.ledger();
      const own = await ledger.run(variables.setting("RUN")?.value ?? "");
      const run = given ?? own?.id ?? (await ledger.startRun({ name: "prepare" })).run.id;
      return manifests.prepare(manifest, { run, cwd: process.cwd(), isOperator: true });
    },
    async commit(id) {
      await workspace.compareStores();
      return manifests.commit(id);
    },
    status: (id) => manifests.status(id),
    list: () => manifests.list(),
    commandLine: (words) => workspace.commandLine(words),
    async [Symbol.asyncDispose]() {
      await manifests.close().finally(() => workspace[Symbol.asyncDispose]());
    },
  };
}
