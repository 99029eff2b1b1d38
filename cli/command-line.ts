import { CommanderError } from "commander";
import { Failure, messageOf } from "../base/errors.ts";
import { printable } from "../base/text.ts";
import { printJson } from "./output.ts";
import { loadCommands, program } from "./program.ts";

export async function runCommandLine(): Promise<void> {
  // A reader such as `head` may leave early. The command still finishes, and cleans up.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });

  try {
    await loadCommands(process.argv.slice(2));
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
    } else {
      console.error(`belay: ${printable(messageOf(error))}`);
      if (program.opts().json) printJson({ error: messageOf(error) });
      process.exitCode = error instanceof Failure ? error.exitStatus : 1;
    }
  }
}
