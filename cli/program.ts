import { packageVersion } from "./agent-tools/package.ts";
import { BelayCommand } from "./command.ts";

/** In the order of `belay --help`. */
const COMMANDS: Record<string, () => Promise<{ command: BelayCommand }>> = {
  demo: () => import("./commands/setup/demo.ts"),
  init: () => import("./commands/setup/init.ts"),
  protect: () => import("./commands/setup/protect.ts"),
  run: () => import("./commands/runs/run.ts"),
  runs: () => import("./commands/runs/runs.ts"),
  watch: () => import("./commands/runs/watch.ts"),
  console: () => import("./commands/setup/console.ts"),
  show: () => import("./commands/runs/show.ts"),
  log: () => import("./commands/runs/log.ts"),
  impact: () => import("./commands/undo/impact.ts"),
  undo: () => import("./commands/undo/undo.ts"),
  redo: () => import("./commands/undo/redo.ts"),
  forget: () => import("./commands/undo/forget.ts"),
  monitor: () => import("./commands/undo/monitor.ts"),
  explain: () => import("./commands/runs/explain.ts"),
  approvals: () => import("./commands/approvals/approvals.ts"),
  approve: () => import("./commands/approvals/approve.ts"),
  deny: () => import("./commands/approvals/deny.ts"),
  freeze: () => import("./commands/approvals/freeze.ts"),
  thaw: () => import("./commands/approvals/thaw.ts"),
  keygen: () => import("./commands/approvals/keygen.ts"),
  keys: () => import("./commands/approvals/keys.ts"),
  grant: () => import("./commands/capabilities/grant.ts"),
  grants: () => import("./commands/capabilities/grants.ts"),
  token: () => import("./commands/capabilities/token.ts"),
  exec: () => import("./commands/capabilities/exec.ts"),
  cancel: () => import("./commands/capabilities/cancel.ts"),
  ledger: () => import("./commands/recovery/ledger.ts"),
  backup: () => import("./commands/recovery/backup.ts"),
  restore: () => import("./commands/recovery/restore.ts"),
  fence: () => import("./commands/recovery/fence.ts"),
  prepare: () => import("./commands/manifests/prepare.ts"),
  commit: () => import("./commands/manifests/commit.ts"),
  manifests: () => import("./commands/manifests/manifests.ts"),
  machine: () => import("./commands/recovery/machine.ts"),
  hook: () => import("./commands/hosts/hook.ts"),
  mcp: () => import("./commands/hosts/mcp.ts"),
  plugin: () => import("./commands/hosts/plugin.ts"),
  doctor: () => import("./commands/setup/doctor.ts"),
  install: () => import("./commands/setup/install.ts"),
  uninstall: () => import("./commands/setup/uninstall.ts"),
};

export const program = new BelayCommand("belay")
  .description("A gateway that lets AI agents change only what it can take back.")
  .version(packageVersion(), "-V, --version", "print the version")
  .option("--json", "print JSON")
  .option("--config <file>", "load settings from a dotenv file")
  .examples(
    "demo",
    "init --backend-ref DATABASE_URL",
    "protect --backend-ref DATABASE_URL --guarantee -- node agent.js",
    "undo RUN",
  );

/** Adds only the command that the words name, which keeps every start quick. Help and a misspelt name need them all. */
export async function loadCommands(words: string[]): Promise<void> {
  const [name] = program.parseOptions(words).operands;
  const all = Object.entries(COMMANDS);
  const named = all.filter(([key]) => key === name);
  for (const { command } of await Promise.all((named.length > 0 ? named : all).map(([, load]) => load())))
    program.addCommand(command);
}
