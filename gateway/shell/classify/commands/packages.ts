import type { Call, Family } from "../call.ts";
import { Options } from "../options.ts";
import { followPackageScript } from "./package-scripts.ts";
import { checkHazards, installs, isRehearsal, publishes, subcommands } from "./subcommands.ts";
import { tool, valuesOf } from "./tools.ts";

const RUNNER_OPTIONS =
  "p c w package call workspace from with python spec extra group project directory env-file n name prefix";
const NODE_OPTIONS = "C F w dir cwd prefix filter workspace registry userconfig loglevel";

/** Runs a package's program: `npx prisma@5 …`, `uv run …`. */
function runPackage(call: Call, args: string[]): void {
  const options = new Options(args, RUNNER_OPTIONS, true);
  const [name = "", ...rest] = options.operands;
  call.enter(options.value("directory"));
  for (const code of options.values("c call")) call.run(["sh", "-c", code]);
  if (/^(https?:|git\+|github:)/.test(name))
    return call.pause("network-code", `${call.name} runs code straight from an address`);
  const program = name.startsWith("@") ? name.replace(/^@([\w-]+)\/cli\b/, "$1").replace(/^@[\w.-]+\//, "") : name;
  call.survey.addOpaque(call.name);
  if (name) call.run([program.replace(/(?<=.)(@|==).*/, ""), ...rest.filter((word, at) => at > 0 || word !== "--")]);
}

const nodeTool = tool({
  hazards: [
    [/(uninstall|remove|rm|un|r|unlink) (\S+ )*belay /, "belay", "removes Belay"],
    publishes(
      /(npm )?(pub(l|li|lis|lish)?|unpublish|deprecate|(dist-tags?|owner|access|team|token|org) (?!ls|list|get)\S+) /,
    ),
    installs(
      /(i|in|install|add|un|uninstall|r|rm|remove|up|update|upgrade|link|unlink) (\S+ )*(-g|--global|--location=global) |global (add|remove|upgrade) /,
    ),
    [/(login|logout|adduser|(config|c) (set|delete|edit)(?!.*project)|set) /, "outside", "changes the user's settings"],
  ],
  reads:
    /^(ls|list|view|info|show|outdated|why|explain|search|whoami|ping|root|help|(config|pkg) (get|list)|audit(?! .*fix)) |^run $/,
});

/** Subcommands of pnpm, yarn and bun. Any other word may be a package's program. */
const OWN_VERBS =
  /^(i|install|ci|add|remove|rm|un|uninstall|up|update|upgrade|link|unlink|test|t|start|build|dev|lint|init|create|pack|publish|unpublish|deprecate|npm|global|config|set|ls|list|view|info|why|outdated|audit|patch|env|version|login|logout|import|help|store|cache|prune|dedupe)$/;

function nodePackages(call: Call): void {
  const options = call.options(call.name === "pnpm" ? NODE_OPTIONS.replace(" w ", " ") : NODE_OPTIONS, true);
  const [verb = "", ...rest] = options.operands[0] === "workspace" ? options.operands.slice(2) : options.operands;
  const folders = valuesOf(call, "--prefix --cwd --dir -C");
  if (/^(exec|x|dlx)$/.test(verb)) {
    call.enter(options.value("C dir cwd"));
    return runPackage(call, rest);
  }
  for (const folder of folders) call.enter(folder);
  if (call.name === "bun" && options.has("e eval")) return void call.run(["node", ...call.args]);
  nodeTool(call);
  const [program = "", ...args] = /^run(-script)?$/.test(verb) ? rest : [verb, ...rest];
  const isScript =
    program !== verb || /^(test|start|build|dev|lint)$/.test(verb) || (call.name !== "npm" && !OWN_VERBS.test(verb));
  // Which package a workspace's name stands for is not worked out.
  const isElsewhere =
    options.operands[0] === "workspace" ||
    call.args.some((arg) => /^(-[wFr]|--(workspaces?|filter|recursive))(=|$)/.test(arg));
  if (isScript && !isElsewhere && !isRehearsal(call))
    followPackageScript(call, program, call.name === "npm" || args[0] === "--" ? new Options(args).operands : args);
  // Only its hazards count, since a script of that name would be run in its place.
  if (call.name !== "npm" && /^[a-z][\w-]*$/.test(program) && !OWN_VERBS.test(program)) call.run([program, ...args]);
}

const pip = (call: Call) => {
  const [line = ""] = subcommands(call);
  if (/^(list|show|freeze|check|search|index|help|debug|config (list|get)) /.test(line)) return;
  if (
    checkHazards(call, [
      installs(/(pip )?(un)?install .*--(user|system|break-system-packages) /),
      installs(/config (set|unset) /),
    ])
  )
    return;
  const program = call.words[0] ?? "";
  call.change("within", [
    ...valuesOf(call, "-t --target --prefix --root -d --dest"),
    ...(program.includes("/") ? [program.replace(/[^/]*$/, ".")] : []),
  ]);
  call.opaque();
};

/** A project manager whose `run` or `exec` starts another program. */
const withRunner = (runs: RegExp, otherwise: (call: Call) => void) => (call: Call) => {
  const options = call.options("C directory project", true);
  const [verb = "", ...rest] = options.operands;
  call.enter(options.value("C directory"));
  if (runs.test(verb)) runPackage(call, rest);
  else if (verb === "tool" && rest[0] === "run") runPackage(call, rest.slice(1));
  else otherwise(call);
};

const SYSTEM_READS =
  /^(list|ls|search|show|info|policy|outdated|deps|leaves|doctor|config|help|shellenv|env list|services list|check-update|provides|version|versions|which|current|use|activate|deactivate|init -?|shell\.\w+ hook) /;

function systemPackages(call: Call): void {
  const [line = ""] = subcommands(call);
  const queries = /^(dpkg|rpm|pacman)$/.test(call.name)
    ? /^(-[lLsSpcIqQ]\w*|--(list|status|search|print\S+|get-\S+|query))$/.test(call.args[0] ?? "") &&
      !/^pacman -S[^si]*$/.test(call.words.slice(0, 2).join(" "))
    : line === "" || SYSTEM_READS.test(line);
  if (queries) call.output = /^(shellenv|init|shell\.)/.test(line) ? "" : undefined;
  else checkHazards(call, [installs(/\S+ /)]);
}

export const packages: Family = {
  "npx pnpx bunx uvx": (call) => runPackage(call, call.args),
  "npm pnpm yarn bun": nodePackages,
  corepack: (call) => (/^(npm|pnpm|yarn)/.test(call.args[0] ?? "") ? void call.run(call.args) : call.opaque()),
  pip,
  "uv poetry pipenv pdm hatch rye flit pixi": withRunner(
    /^run$/,
    tool({
      hazards: [
        publishes(/publish /),
        installs(/(tool|self|global) (install|uninstall|upgrade|update|add) |pip .*--system /),
      ],
      reads: /^(pip (list|show|freeze|tree)|show|env (info|list)) /,
      outputs: "--target",
    }),
  ),
  "bundle bundler composer": withRunner(/^exec$/, tool({ hazards: [installs(/global /)] })),
  gem: tool({
    hazards: [publishes(/(push|yank|owner) /), installs(/(install|uninstall|update|cleanup) /)],
    reads: /^(list|search|info|env) /,
  }),
  "conda mamba micromamba pipx": withRunner(/^run$/, (call) => {
    const prefixes = valuesOf(call, "-p --prefix");
    if (prefixes.length === 0) return systemPackages(call);
    call.change("within", prefixes);
    call.opaque();
  }),
  "apt apt-get aptitude dpkg dnf yum rpm zypper pacman apk brew port snap flatpak nix-env choco winget pyenv rbenv nvm asdf":
    systemPackages,
  rustup: tool({
    hazards: [installs(/(self|toolchain (un)?install|default \w|update|(un)?install)\b/)],
    reads: /^(show|which|toolchain list) /,
  }),
};
