import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { loginUrls } from "../../base/database-settings.ts";
import { Failure, messageOf } from "../../base/errors.ts";
import { counted } from "../../base/text.ts";
import { type Environment, Variables } from "../../base/variables.ts";
import { stillStands } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { ceiling, type Rating } from "../../oracle/assess.ts";
import type { Effect } from "../../oracle/effect.ts";
import { indent, print, printJson } from "../output.ts";
import { eachAction } from "../paging.ts";
import {
  type Endpoints,
  runEnvironment,
  storeSecrets,
  withoutCredentials,
  withoutSecrets,
} from "../run-environment.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { effectLine, rating } from "../views/action.ts";
import type { ProtectOptions } from "./settings.ts";
import type { Stack } from "./stack.ts";

interface Tally {
  committed: number;
  refused: number;
  ceiling: Rating;
  changes: Effect[];
}

/** Gives the command's exit status. Under --json its output goes to standard error, and ours stays parseable. */
async function execute([program = "", ...words]: string[], env: Environment, json: boolean): Promise<number> {
  const child = spawn(program, words, { env, stdio: ["inherit", json ? process.stderr : "inherit", "inherit"] });
  // A terminal sends Ctrl-C to the command itself, which may well carry on and still need its gateway.
  const forward = (signal: NodeJS.Signals) => {
    if (signal !== "SIGINT" || !process.stdin.isTTY) child.kill(signal);
  };
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
  for (const signal of signals) process.on(signal, forward);
  try {
    await once(child, "exit");
    return child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1);
  } catch (error) {
    throw new Failure(`Cannot run ${program}: ${messageOf(error)}`);
  } finally {
    for (const signal of signals) process.off(signal, forward);
  }
}

async function tally(ledger: Ledger, runs: string[]): Promise<Tally> {
  const changes = new Map<string, Effect>();
  let [committed, refused, lowestScore] = [0, 0, 100];
  for (const run of runs) {
    for await (const { status, entry, band, score, effects, approval } of eachAction((paging) =>
      ledger.actions(run, paging),
    )) {
      const released = status === "held" && approval !== null && (await ledger.approvalStatus(approval)) === "spent";
      if ((status === "held" && !released) || status === "blocked") refused++;
      if (!stillStands(status)) continue;
      lowestScore = Math.min(lowestScore, score);
      // A sandbox's checkpoint, if no change was left for it.
      if (entry !== "shell" || effects.length > 0 || band === "impossible") committed++;
      for (const { tool, op, subject, rows } of effects.filter((effect) => effect.op !== "select")) {
        const earlier = changes.get(`${op} ${subject}`)?.rows;
        changes.set(`${op} ${subject}`, {
          tool,
          op,
          subject,
          rows: rows === undefined ? earlier : rows + (earlier ?? 0),
        });
      }
    }
  }
  return { committed, refused, ceiling: ceiling(lowestScore), changes: [...changes.values()] };
}

function tallyLines(
  id: string,
  { committed, refused, ceiling: worst, changes }: Tally,
  belay: (words: string) => string,
) {
  return [
    `Run ${id}: ${counted(committed, "action")} committed, ${refused} refused. Ceiling ${rating(worst)}.`,
    ...indent(changes.map(effectLine)),
    ...(committed + refused > 0 ? [`To see it:  ${belay(`show ${id}`)}`] : []),
    ...(committed > 0 ? [`To undo it: ${belay(`undo ${id}`)}`] : []),
  ];
}

/** The hook reads these from its own environment, and the command does not get the settings file. */
function hookVariables({ settings }: Stack, config: string | undefined): Environment {
  const variables = new Variables(process.env, config);
  const given = ["SHELL_GATE", "SHELL_ALLOW", "HOOK_TIMEOUT"].map((name) => [
    `BELAY_${name}`,
    variables.setting(name)?.value,
  ]);
  return { ...Object.fromEntries(given), BELAY_GATE: settings.gate.mode };
}

/** Runs a command as a new run, whose credentials end with it. */
export async function runWrapped(
  stack: Stack,
  command: string[],
  { json = false, role, config }: ProtectOptions,
  belay: (words: string) => string,
  sandbox?: Sandbox,
) {
  const { ledger, settings } = stack;
  const { run, password } = await ledger.startRun({ name: command[0], role });
  const harmless = withoutSecrets(withoutCredentials(process.env, loginUrls(settings)), stack.secrets);
  const inherited = settings.s3 ? withoutSecrets(harmless, storeSecrets(process.env, settings.s3)) : harmless;
  const variablesFor = (endpoints: Endpoints) => ({
    ...hookVariables(stack, config),
    ...runEnvironment(run, password, endpoints),
  });
  // Before the sandbox takes its blanks away, which would look like the run's doing.
  const onExit = () => ledger.revokeRun(run.id).then((runs) => stack.hooks.finish(runs));
  const exitStatus = await (sandbox
    ? sandbox.execute(stack, { run: run.id, command, inherited, variablesFor, json, onExit })
    : execute(command, { ...inherited, ...variablesFor(stack.endpoints) }, json).finally(onExit));

  await stack.stopServing();
  await stack.resources.sync(ledger);
  const outcome = await tally(ledger, await ledger.family(run.id));
  if (json) printJson({ id: run.id, exitStatus, ...outcome });
  else print(["", ...tallyLines(run.id, outcome, belay)], process.stderr);
  return outcome.refused > 0 ? 3 : exitStatus;
}
