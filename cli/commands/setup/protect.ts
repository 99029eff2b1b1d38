import { UsageError } from "../../../base/errors.ts";
import { createLogger } from "../../../base/log.ts";
import { printable } from "../../../base/text.ts";
import { Cleanup } from "../../cleanup.ts";
import { BelayCommand, collect } from "../../command.ts";
import { commandLine, print, report } from "../../output.ts";
import { protectSettings, type ProtectOptions } from "../../protect/settings.ts";
import { startStack } from "../../protect/stack.ts";
import { runWrapped } from "../../protect/wrapped-command.ts";
import { runEnvironment } from "../../run-environment.ts";
import { Sandbox } from "../../sandbox/sandbox.ts";
import { type SandboxOptions, sandboxSettings } from "../../sandbox/settings.ts";
import { bannerLines, sampleTour } from "../../views/banner.ts";

/** The first signal shuts down cleanly. A second one ends the process at once. */
function stopRequested(): Promise<void> {
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
  return new Promise((resolve) => {
    const stop = () => {
      // One Ctrl-C arrives twice under npm: from the terminal, and passed on by npm itself.
      setTimeout(() => signals.forEach((signal) => process.off(signal, stop)), 1000).unref();
      resolve();
    };
    for (const signal of signals) process.on(signal, stop);
  });
}

async function protect(options: ProtectOptions & SandboxOptions, command: string[]): Promise<number> {
  const wraps = command.length > 0;
  if (options.role && !wraps) throw new UsageError('--role needs a command. For other runs, use "run start --role".');
  const confinement = sandboxSettings(options, wraps);
  const { chosenHome, ...chosen } = protectSettings(options, wraps);
  const sandbox = confinement && new Sandbox(confinement);
  const belay = (words: string) => commandLine(words, chosenHome);
  const stopped = wraps ? undefined : stopRequested();
  await using cleanup = new Cleanup();
  const log = createLogger(wraps ? "warn" : "info");
  const stack = await startStack(cleanup, { ...chosen, log, guest: wraps });

  if (wraps) {
    print([...bannerLines(stack), ...(sandbox ? [printable(sandbox.summary)] : []), ""], process.stderr);
    return await runWrapped(stack, command, options, belay, sandbox);
  }

  const { settings, sample, backend, listening, endpoints, ledger } = stack;
  const started = { mode: settings.gate.mode, backend, sample, home: settings.home, ...listening };
  if (sample) {
    const { run, password } = await ledger.startRun({ name: "sample" });
    // Its URL was printed, and the next gateway in this home may front a real database.
    cleanup.defer(() => ledger.revokeRun(run.id));
    const env = runEnvironment(run, password, endpoints);
    report(options, { ...started, run: { id: run.id, env } }, () => [
      ...bannerLines(stack),
      "",
      ...sampleTour(env, stack.sampleStore, belay),
    ]);
  } else {
    report(options, started, () => [
      ...bannerLines(stack),
      "",
      `For an agent's own credentials, run: ${belay("run start")}`,
    ]);
  }
  await stopped;
  log.info("Shutting down.");
  return 0;
}

export const command = new BelayCommand("protect")
  .description("start the gateway; with a command, run that as a new run")
  .usage("[options] [-- command...]")
  .argument("[command...]")
  .option("--backend-ref <variable>", "the name of the variable that holds the backend URL")
  .option("--role <role>", "the role of the command's run, for grants")
  .option("--guarantee", "commit only what has been proved undoable")
  .option("--local", "if no backend is set, start a private Postgres with a sample shop")
  .option("--sandbox", "confine the command to its working directory and the gateway")
  .option("--allow-host <host>", "a host that the sandbox may reach; can be repeated", collect)
  .option("--writable <path>", "a further path that the sandbox may write to; can be repeated", collect)
  .option("--hide <path>", "a further path that the sandbox must not see; can be repeated", collect)
  .examples(
    "protect --local",
    "protect --backend-ref DATABASE_URL --guarantee -- node agent.js",
    "protect --sandbox --allow-host api.anthropic.com -- claude",
    "protect --config staging.env",
  )
  .runs(protect);
