import { Call } from "./call.ts";
import { checkLimit, PastLimit } from "./limits.ts";
import { followPowerShell } from "./powershell.ts";
import { initialState } from "./state.ts";
import { Survey } from "./survey.ts";
import { GUESS, hasMarks } from "./text.ts";
import type { CommandContext, FileOp, Reading } from "./types.ts";
import { Walker } from "./walker.ts";

export type * from "./types.ts";

function survey(text: string, name: string, context: CommandContext, follow: (call: Call) => void): Reading {
  const survey = new Survey(context);
  const refuse = (reason: string) => survey.addPause({ kind: "unresolved", reason });
  try {
    checkLimit("length", text.length);
    const state = initialState((context.cwdIsCertain ? "" : GUESS) + context.cwd, context.env);
    if (hasMarks(text) || text.includes("\0")) refuse("the command holds a NUL or a Unicode noncharacter");
    else follow(Object.assign(new Call(new Walker(survey), [], state, undefined), { name }));
  } catch (error) {
    // A hook that fails lets the command run, so no text may make this throw.
    refuse(error instanceof PastLimit ? error.message : `the command could not be followed: ${String(error)}`);
  }
  return survey.reading();
}

/** What a command line would do. Nothing of it is run. */
export function classifyCommand(command: string, context: CommandContext): Reading {
  if (context.shell === "powershell")
    return survey(command, "PowerShell", context, (call) => followPowerShell(call, command));
  return survey(command, "bash", context, (call) => {
    call.runScript(command);
    // To bash a BOM or a CR is part of a word, but a host may strip them first. Both readings count.
    const clean = command.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
    if (clean !== command) call.runScript(clean);
  });
}

/** What one of the host's own file tools would do. Its path is no pattern, and is relative to `cwd` itself. */
export function classifyWrite(path: string, op: FileOp, context: CommandContext): Reading {
  const { HOME } = context.env;
  const file = HOME ? path.replace(/^~(?=\/|$)/, () => HOME) : path;
  return survey(path, "the tool", { ...context, cwdIsCertain: true }, (call) =>
    op === "select" ? call.see("file", [file]) : call.change(op, [file]),
  );
}
