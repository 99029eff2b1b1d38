import { type Command, Option } from "commander";
import { lazily } from "./lazily.ts";

export function addMachineCommands(program: Command): void {
  const machine = program.command("machine").description("recovery machines, for outcomes that nobody knows");
  machine
    .command("validate <path>")
    .description("check a RECOVERY.yaml; with BELAY_MACHINES_FILE set, against that registry too")
    .action(lazily(() => import("./commands/recovery/machine.ts"), "validate"));
  machine
    .command("status [id]")
    .description("show the recovery of an action, or list the current ones")
    .action(lazily(() => import("./commands/recovery/machine.ts"), "status"));
  machine
    .command("send <id> <event>")
    .description("send an event to an action's machine")
    .addOption(
      new Option("--outcome <outcome>", "with HUMAN_RESOLUTION_RECORDED: what you found").choices([
        "applied",
        "not-applied",
      ]),
    )
    .option("--event-id <id>", "a second event with this id does nothing")
    .action(lazily(() => import("./commands/recovery/machine.ts"), "send"));
}
