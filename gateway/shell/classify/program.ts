import { basename, dirname } from "node:path/posix";
import { placesOf } from "./access.ts";
import { Call, type Follower, type Rule, type Streams } from "./call.ts";
import { builtins } from "./commands/builtins.ts";
import { cloud } from "./commands/cloud.ts";
import { containers } from "./commands/containers.ts";
import { databases } from "./commands/databases.ts";
import { FAMILIES } from "./commands/families.ts";
import { network } from "./commands/network.ts";
import { runScriptFile } from "./commands/shells.ts";
import { stores } from "./commands/stores.ts";
import { system } from "./commands/system.ts";
import { tools } from "./commands/tools.ts";
import { loadsOtherCode } from "./injected.ts";
import { checkMentions } from "./secrets.ts";
import type { Outcome, State } from "./state.ts";
import { CONSENT, DOWNLOAD, hasMarks, isUnknown, list, shown, unknown } from "./text.ts";

const RULES = new Map<string, Rule>();
for (const family of FAMILIES) {
  for (const [names, rule] of Object.entries(family)) for (const name of list(names)) RULES.set(name, rule);
}

const SYSTEM_FOLDER = /^(\/usr(\/local)?|\/opt\/homebrew)?\/s?bin$/;
const VERSION_FLAGS =
  /^((npm|pnpm|yarn|bun|gcc|g\+\+|clang|make|tsc) -v|(rustc|cargo|psql|pg_dump|pip3?|uv|mysql) -V|javac? --?version|dotnet --info)$/;
const consents = (input = "") => input.includes(CONSENT) || /^(y(es)?\s*)+$/i.test(input);
const HELP = /^(--help|--version)$/;

/** `python3.12`, `mkfs.ext4`, `pwsh.exe` and `prisma@5` go by their plain names. */
const ruleFor = (name: string) =>
  RULES.get(name) ?? RULES.get(name.replace(/(?<=^(?:mkfs|fsck))\..*|\.exe$|@.*|(?<=[a-z])-?[\d.]{1,8}$/, ""));

/** A project's own `./init` or `scripts/service` is not the system's program of that name. */
const SYSTEM_RULES = new Set(Object.values(system));
const BUILTIN_RULES = new Set(Object.values(builtins));

/** These programs have more options that name a file to read than their rules follow. */
const LOOSE_RULES = new Set(
  [cloud, containers, databases, network, stores, system, tools].flatMap((family) => Object.values(family)),
);

function followByPath(call: Call, path: string): void {
  const [place = path] = placesOf(call, path);
  // A link or a copy of a program is that program, whatever it is called.
  const origin = call.survey.disk.origins.get(place) ?? place;
  if (!ruleFor(call.name) && ruleFor(basename(origin))) call.name = basename(origin);
  const rule = ruleFor(call.name);
  if (!rule || !SYSTEM_FOLDER.test(dirname(path))) runScriptFile(call, path, call.args);
  if (rule && !(SYSTEM_RULES.has(rule) && call.survey.zones.of(origin) === "root")) rule(call);
}

/** A pattern or a found path names a script only if it cannot leave the project and the temp folder. */
function isKnownProgram(call: Call, program: string): boolean {
  if (isUnknown(program)) return false;
  const staysNear = () => placesOf(call, program).every((path) => call.survey.zones.of(path) !== "outside");
  return !hasMarks(call.name) || (program.includes("/") && staysNear());
}

export function followProgram(
  follower: Follower,
  words: string[],
  state: State,
  streams: Streams,
  inherited: boolean,
): Outcome[] {
  const [program = ""] = words;
  const { allow } = follower.survey.context;
  const allowed = inherited || allow.some((pattern) => shown(words.join(" ")).search(pattern) >= 0);
  const call = new Call(follower, words, state, streams.input, allowed);
  const rule = ruleFor(program);
  const { opaqueCalls } = follower.survey;
  if (program.includes(DOWNLOAD)) call.pause("network-code", "the shell runs text that comes from the network");
  else if (!isKnownProgram(call, program)) call.pause("unresolved", `the program ${program} is not known`);
  else if (program.includes("/")) followByPath(call, program);
  else if (VERSION_FLAGS.test(words.join(" "))) call.output = undefined;
  else if (!rule) call.opaque();
  else if (!HELP.test(call.args.join(" "))) rule(call);
  if (rule && LOOSE_RULES.has(rule)) checkMentions(call, call.args);
  if (follower.survey.opaqueCalls > opaqueCalls && consents(streams.input))
    call.pause("unresolved", `${call.name} is told yes in advance, and what it will ask is not known`);
  if (rule && !BUILTIN_RULES.has(rule) && loadsOtherCode(call)) call.survey.addOpaque(call.name);

  const isDownload = [streams.input ?? "", ...words].some((text) => text.includes(DOWNLOAD));
  streams.output.push(call.output ?? (isDownload ? DOWNLOAD : unknown(`$(${shown(call.name)} ...)`)));
  return call.outcomes ?? [{ state }];
}
