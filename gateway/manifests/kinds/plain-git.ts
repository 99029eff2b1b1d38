import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Failure, messageOf, Refused, UsageError } from "../../../base/errors.ts";
import { isRealFolder, namesIn, shown, statOf } from "../../../capture/files/paths.ts";
import { outputOf } from "../../capabilities/launch.ts";
import { cleanEnvironment, findProgram } from "../../capabilities/surroundings.ts";

export type Git = (args: string[], input?: string) => Promise<string>;

const SHARED = ["objects", "refs", "logs", "packed-refs", "info", "shallow"];
/** They shape a checkout, and name no program and no path. */
const HARMLESS =
  /^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|sparsecheckout(cone)?|logallrefupdates)|extensions\.objectformat|user\.(name|email)|branch\..+\.(remote|merge)|remote\..+\.fetch)$/;

function linkIn(folder: string): string | undefined {
  for (const name of namesIn(folder)) {
    const path = join(folder, name);
    const stats = path.endsWith("/.git/hooks") ? undefined : statOf(path);
    const link = stats?.isDirectory() ? linkIn(path) : stats?.isSymbolicLink() && path;
    if (link) return link;
  }
  return undefined;
}

/** Git would follow any of these out of the working tree, to where there is no image. */
export function assertSelfContained(top: string): void {
  const gitDir = join(top, ".git");
  if (!statOf(gitDir)) throw new UsageError(`${shown(top)} is not the top folder of a git working tree.`);
  const borrowed = ["commondir", "objects/info/alternates"].map((name) => join(gitDir, name)).find(statOf);
  const outlet = isRealFolder(gitDir) ? (borrowed ?? linkIn(gitDir)) : gitDir;
  if (outlet) throw new Refused(`${shown(outlet)} leads to another place, so a reset there cannot be rehearsed.`);
}

/**
 * A repository's config and hooks can name any program. This git has the repository's files, but a config of its own
 * in the empty folder `scratch`, so it runs none even if they are edited meanwhile.
 */
export async function plainGit(top: string, scratch: string, agentsFolder: string): Promise<Git> {
  const [gitDir, common] = [join(top, ".git"), join(scratch, "common")];
  const clean = { ...cleanEnvironment(process.env, agentsFolder, scratch), GIT_CONFIG_NOSYSTEM: "1" };
  const program = findProgram("git", clean);
  const gitIn =
    (cwd: string, variables: Record<string, string>): Git =>
    (args, input) =>
      outputOf({ program, args, cwd, env: { ...clean, ...variables } }, input).catch((error: { stderr?: string }) => {
        throw new Failure(`git ${args[0]}: ${error.stderr?.trim().split("\n")[0] || messageOf(error)}`);
      });

  mkdirSync(common);
  for (const name of SHARED) if (statOf(join(gitDir, name))) symlinkSync(join(gitDir, name), join(common, name));
  const outside = gitIn(scratch, { GIT_DIR: join(scratch, "none") });
  const listed = await outside(["config", "--file", join(gitDir, "config"), "--no-includes", "--list", "-z"]);
  for (const entry of listed.split("\0")) {
    const [key = "", value = "true"] = entry.split("\n");
    if (/^extensions\.(refstorage|worktreeconfig)$/.test(key))
      throw new Refused(`The repository sets ${key}, so a reset there cannot be rehearsed.`);
    if (HARMLESS.test(key)) await outside(["config", "--file", join(common, "config"), "--add", "--", key, value]);
  }
  return gitIn(top, { GIT_DIR: gitDir, GIT_COMMON_DIR: common, GIT_WORK_TREE: top, GIT_ALLOW_PROTOCOL: "none" });
}
