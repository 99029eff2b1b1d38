import { Option } from "commander";
import { Refused } from "../../../base/errors.ts";
import { createLogger } from "../../../base/log.ts";
import { printable } from "../../../base/text.ts";
import { Controller, operationOf, pinnedMachine, type Sending } from "../../../recovery/machines/controller.ts";
import { InvalidMachine, readMachine } from "../../../recovery/machines/read.ts";
import { Registry } from "../../../recovery/machines/registry.ts";
import { operationView } from "../../../recovery/machines/view.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { print, printJson, report } from "../../output.ts";
import { operationLines, operationTable, validLines } from "../../views/machine.ts";
import { Workspace } from "../../workspace.ts";

/** Without a registry of the administrator's, a name that Belay lacks is no fault of the file's, and is only pointed out. */
async function validate(options: GlobalOptions, path: string): Promise<number> {
  await using workspace = new Workspace(options);
  const { machinesFile } = workspace.settings;
  const registry = new Registry(machinesFile);
  try {
    const read = readMachine(path);
    const { file, machine, digest } = read;
    if (machinesFile) registry.admit(read);
    const unregistered = read.locate(registry.unregistered(machine)).toSorted((a, b) => a.line - b.line);
    const result = { valid: true, file, name: machine.name, version: machine.version, digest, unregistered };
    report(options, result, () => validLines(result));
    return 0;
  } catch (error) {
    if (!(error instanceof InvalidMachine)) throw error;
    const { file, problems } = error;
    if (options.json) printJson({ valid: false, file, problems });
    else
      print(
        problems.map(({ line, cause }) => printable(`${file}, line ${line}: ${cause}`)),
        process.stderr,
      );
    return error.exitStatus;
  }
}

async function show(options: GlobalOptions, workspace: Workspace, id: string): Promise<void> {
  const ledger = await workspace.ledger();
  const operation = await operationOf(ledger, id);
  const machine = operation.machine ? await pinnedMachine(ledger, operation.machine) : undefined;
  const view = { ...operationView(operation, machine), steps: await ledger.machines.history(id) };
  report(options, view, () => operationLines(view, (words) => workspace.commandLine(words)));
}

async function status(options: GlobalOptions, id?: string): Promise<void> {
  await using workspace = new Workspace(options);
  if (id !== undefined) return await show(options, workspace, id);
  const views = (await (await workspace.ledger()).machines.current()).map((operation) => operationView(operation));
  report(options, views, () => operationTable(views));
}

async function send(
  options: GlobalOptions & { outcome?: Sending["outcome"]; eventId?: string },
  id: string,
  event: string,
): Promise<void> {
  await using workspace = new Workspace(options);
  await workspace.compareStores();
  const { settings } = workspace;
  const controller = new Controller(new Registry(settings.machinesFile), {
    ledger: await workspace.ledger(),
    resources: () => workspace.resources(),
    settings,
    log: createLogger("warn"),
  });
  const step = await controller.send(id, event, { id: options.eventId, outcome: options.outcome });
  if (step && !step.to && !options.outcome) throw new Refused(`${event} changed nothing: ${step.notes.join("; ")}.`);
  await show(options, workspace, id);
}

export const command = new BelayCommand("machine").description("recovery machines, for outcomes that nobody knows");
command
  .command("validate <path>")
  .description("check a RECOVERY.yaml; with BELAY_MACHINES_FILE set, against that registry too")
  .examples("machine validate refund/RECOVERY.yaml")
  .runs(validate);
command
  .command("status [id]")
  .description("show the recovery of an action, or list the current ones")
  .examples("machine status", "machine status ACTION")
  .runs(status);
command
  .command("send <id> <event>")
  .description("send an event to an action's machine")
  .addOption(
    new Option("--outcome <outcome>", "with HUMAN_RESOLUTION_RECORDED: what you found").choices([
      "applied",
      "not-applied",
    ]),
  )
  .option("--event-id <id>", "a second event with this id does nothing")
  .examples("machine send ACTION HUMAN_RESOLUTION_RECORDED --outcome not-applied")
  .runs(send);
