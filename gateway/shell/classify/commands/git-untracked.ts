import { relative } from "node:path/posix";
import { isIgnored, isListed } from "../../../../capture/files/git/ignore.ts";
import { secretsBeneath } from "../access.ts";
import type { Call } from "../call.ts";
import { Options } from "../options.ts";
import { hasMarks } from "../text.ts";

/** Follows what git does to untracked files. Belay's home is among them if it lies in the working tree. */
export function followUntracked(call: Call, verb: string, args: string[], top: string): void {
  const options = new Options(args, "e m exclude message");
  // git matches a pattern itself, at any depth.
  const given = options.operands.map((path) => (hasMarks(path) || /^:|[*?[]/.test(path) ? top : path));
  const isSpared = (path: string) => isIgnored(top, path);
  if (verb === "clean") {
    const isExcluded = (path: string) =>
      !options.has("X") && isListed(options.values("e exclude"), relative(top, path));
    call.sweep(given.length > 0 ? given : ["."], (path) => isExcluded(path) || (!options.has("x X") && isSpared(path)));
  } else if (verb === "stash" && options.hasStartOf("a all")) {
    call.survey.addTouch();
    call.sweep([top]);
  } else if (verb === "stash" && options.hasStartOf("u include-untracked")) call.sweep([top], isSpared);
  else if (verb === "add" && !options.has("u update")) {
    const paths = given.length > 0 || !options.has("A all") ? given : [top];
    const secret = secretsBeneath(call, paths).find((path) => options.has("f force") || !isSpared(path));
    if (secret)
      call.pause("belay", `git add would stage ${secret}, a secret of Belay's: name it or its folder in .gitignore`);
  }
}
