import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join, sep } from "node:path";
import { Failure } from "../../base/errors.ts";
import type { Environment } from "../../base/variables.ts";

/** What a program needs to reach the network from this machine. Nothing comes from the agent's environment. */
const INHERITED =
  /^(LANG|LC_ALL|TZ|(HTTPS?|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|NPM_CONFIG_REGISTRY|SYSTEMROOT)$/i;

/** Leaves out the folders that an agent at work in `workingDirectory` writes to as a matter of course. */
function trustedPath(path: string, workingDirectory: string): string[] {
  const agents = join(realpathSync(workingDirectory), sep);
  return path
    .split(delimiter)
    .filter((folder) => isAbsolute(folder) && existsSync(folder) && !folder.split(sep).includes("node_modules"))
    .filter((folder) => !join(realpathSync(folder), sep).startsWith(agents));
}

/** `home` is empty, so no program finds a settings file there. */
export function cleanEnvironment(gateway: Environment, workingDirectory: string, home: string): Environment {
  const inherited = Object.entries(gateway).filter(([name]) => INHERITED.test(name));
  const PATH = trustedPath(gateway.PATH ?? "", workingDirectory).join(delimiter);
  // An empty PATH would mean the working directory.
  return { ...Object.fromEntries(inherited), PATH: PATH || home, HOME: home, TMPDIR: home, CI: "true" };
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

export function findProgram(program: string, { PATH = "" }: Environment): string {
  const candidates = isAbsolute(program) ? [program] : PATH.split(delimiter).map((folder) => join(folder, program));
  const found = candidates.find(isExecutable);
  if (found) return found;
  throw new Failure(`The gateway cannot find ${program}. Its PATH counts only outside the working directory.`);
}
