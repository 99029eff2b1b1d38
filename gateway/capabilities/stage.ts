import { statSync } from "node:fs";
import { copyFile, writeFile } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import type { Capability, CommandLine, Match } from "../../authority/capabilities/capability.ts";
import { readPush } from "../../authority/capabilities/git-push.ts";
import { Failure } from "../../base/errors.ts";
import type { Environment } from "../../base/variables.ts";
import { outputOf, type Launch } from "./launch.ts";
import { stagePush } from "./stage-push.ts";
import { cleanEnvironment, findProgram } from "./surroundings.ts";

interface Staging {
  capability: Capability;
  match: Match;
  command: CommandLine;
  /** The agent's. */
  cwd: string;
  /** An empty folder of the gateway's. */
  scratch: string;
  /** The gateway's variables, secrets among them. */
  variables: Environment;
}

function secretsOf({ capability, match, variables }: Staging): Environment {
  const unset = match.secrets.find((name) => !variables[name]);
  if (unset) throw new Failure(`${capability.name} needs ${unset}, which is not set where the gateway was started.`);
  return Object.fromEntries(match.secrets.map((name) => [name, variables[name]]));
}

/** Publishing a folder runs its scripts and reads its .npmrc. A tarball, away from its folder, does neither. */
async function stageTarball(base: Launch, staging: Staging): Promise<Launch> {
  const { scratch } = staging;
  const secrets = secretsOf(staging);
  const at = base.args.findIndex(
    (word, index) =>
      word.endsWith(".tgz") && !/^--(tag|access)$/.test(base.args[index - 1] ?? "") && !word.startsWith("-"),
  );
  const source = resolve(base.cwd, base.args[at] ?? "");
  if (!statSync(source, { throwIfNoEntry: false })?.isFile())
    throw new Failure(`${source} is not a file. "npm pack" makes a tarball.`);
  const copy = join(scratch, "package.tgz");
  await copyFile(source, copy);

  // npm would otherwise look for a project, and its .npmrc, in the folders above.
  await writeFile(join(scratch, "package.json"), "{}");
  const env = { ...base.env, NPM_CONFIG_UPDATE_NOTIFIER: "false" };
  const registry = new URL(await outputOf({ ...base, args: ["config", "get", "registry"], cwd: scratch, env }));
  const address = `//${registry.host}${registry.pathname.replace(/\/?$/, "/")}`;
  await writeFile(join(scratch, ".npmrc"), `${address}:_authToken=\${NPM_TOKEN}\n`);
  const args = [...base.args.with(at, copy), "--ignore-scripts", "--strict-ssl", `--registry=${registry.href}`];
  return { ...base, args, cwd: scratch, env: { ...env, ...secrets }, destination: registry.host };
}

/** Decides the program, folder and environment of a command that fits its capability. Runs nothing of the agent's. */
export async function stage(staging: Staging): Promise<Launch> {
  const { capability, match, command, cwd, scratch, variables } = staging;
  if (!isAbsolute(cwd) || !statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
    throw new Failure(`The gateway has no folder ${cwd}. It runs commands on its own machine.`);
  const [program = "", ...args] = command;
  const env = cleanEnvironment(variables, cwd, scratch);
  const base = { program: findProgram(program, env), args, cwd: capability.directory ?? cwd, env };

  const push = match.stage === "repository" && readPush(command);
  if (push) {
    const { GIT_TOKEN: token, SSH_AUTH_SOCK: sshAgent } = variables;
    return stagePush(base, push, { scratch, remotes: capability.remotes, token, sshAgent });
  }
  if (match.stage === "tarball") return stageTarball(base, staging);
  return { ...base, cwd: match.stage === "empty" ? scratch : base.cwd, env: { ...env, ...secretsOf(staging) } };
}
