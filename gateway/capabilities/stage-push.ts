import { copyFileSync, existsSync, realpathSync, writeFileSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import type { Push } from "../../authority/capabilities/git-push.ts";
import { Failure, Refused } from "../../base/errors.ts";
import type { Environment } from "../../base/variables.ts";
import { compileGlobs } from "../../policy/glob.ts";
import { outputOf, type Launch } from "./launch.ts";

interface PushSetting {
  scratch: string;
  remotes?: string[];
  token?: string;
  sshAgent?: string;
}

const GITHUB = ["https://github.com/*", "git@github.com:*", "ssh://git@github.com/*"];
const REMOTE_NAME = /^\w[\w.-]*$/;
const COPIED_REFS = ["refs/heads", "refs/tags", "refs/remotes"];

const configured = (settings: Record<string, string>): Environment =>
  Object.fromEntries([
    ["GIT_CONFIG_COUNT", String(Object.keys(settings).length)],
    ...Object.entries(settings).flatMap(([key, value], at) => [
      [`GIT_CONFIG_KEY_${at}`, key],
      [`GIT_CONFIG_VALUE_${at}`, value],
    ]),
  ]);

/** Asks only what runs none of the repository's hooks or helpers. With no protocol, a partial clone fetches nothing. */
async function readRepository(base: Launch, { folders, remote = "" }: Push) {
  const cwd = resolve(base.cwd, ...folders);
  const safe = configured({ "safe.directory": "*", "core.fsmonitor": "false" });
  const ask = (...args: string[]) =>
    outputOf({ ...base, args, cwd, env: { ...base.env, ...safe, GIT_ALLOW_PROTOCOL: "none" } });
  const facts = await ask("rev-parse", "--show-object-format", "--git-common-dir", "HEAD", "--show-cdup").catch(() => {
    throw new Failure(`${cwd} is not a git repository with a commit.`);
  });
  const [format = "", common = "", commit = "", up = ""] = facts.split("\n");
  const url = REMOTE_NAME.test(remote) ? await ask("remote", "get-url", "--push", remote).catch(() => remote) : remote;
  const path = url.replace(/^file:\/\//, "");
  return {
    format,
    gitFolder: resolve(cwd, common),
    head: await ask("symbolic-ref", "HEAD").then(
      (ref) => `ref: ${ref}`,
      () => commit,
    ),
    refs: await ask("for-each-ref", "--format=create %(refname) %(objectname)", ...COPIED_REFS),
    // As for git, a colon before the first slash makes it a URL.
    url: /^[^/]*:/.test(path) ? url : existingPath(resolve(cwd, up, path), remote),
  };
}

function existingPath(path: string, remote: string): string {
  if (existsSync(path)) return realpathSync(path);
  throw new Failure(`${remote} is not a remote or a repository that the gateway can find.`);
}

/** The agent decides where `origin` points, so only a person's list decides where a credential goes. */
function credentialsFor(url: string, { remotes, token, sshAgent }: PushSetting): Environment {
  const isLocal = isAbsolute(url);
  const climbs = /(^|[/:])(\.|%2e){2}(\/|$)/i.test(url);
  const isListed = !climbs && compileGlobs(remotes ?? GITHUB, "exact").test(url);
  if (!isListed && (remotes || !isLocal)) throw new Refused("the remote's URL is not one of the capability's remotes");
  if (isLocal) return {};
  if (!/^https?:/.test(url)) return { SSH_AUTH_SOCK: sshAgent };
  if (token === undefined) return {};
  const login = Buffer.from(token.includes(":") ? token : `x-access-token:${token}`).toString("base64");
  return configured({ "http.extraHeader": `Authorization: Basic ${login}`, "http.followRedirects": "false" });
}

/**
 * A repository's hooks and settings can run any program, so the push starts from a new one that has the agent's
 * refs and borrows its objects. Later changes to those refs do not reach it either.
 */
export async function stagePush(base: Launch, push: Push, setting: PushSetting): Promise<Launch> {
  const { format, gitFolder, head, refs, url } = await readRepository(base, push);
  const credentials = credentialsFor(url, setting);
  const copy = join(setting.scratch, "push.git");
  const git = (args: string[], input?: string) => outputOf({ ...base, args, cwd: copy }, input);

  const init = ["init", "--bare", "--template=", `--object-format=${format}`, copy];
  await outputOf({ ...base, args: init, cwd: setting.scratch });
  writeFileSync(join(copy, "objects/info/alternates"), `${join(gitFolder, "objects")}\n`);
  if (existsSync(join(gitFolder, "shallow"))) copyFileSync(join(gitFolder, "shallow"), join(copy, "shallow"));
  await git(["update-ref", "--stdin"], refs && `${refs}\n`);
  writeFileSync(join(copy, "HEAD"), `${head}\n`);
  await git(["config", "push.default", "current"]);

  const { remote = "" } = push;
  const isNamed = REMOTE_NAME.test(remote);
  if (isNamed) await git(["remote", "add", "--", remote, url]);
  const args = isNamed ? push.args : push.args.with(push.args.indexOf(remote), url);
  const env = { ...base.env, ...credentials, GIT_TERMINAL_PROMPT: "0", GIT_ALLOW_PROTOCOL: "file:http:https:ssh" };
  const destination = url.replace(/\/\/[^/]*@/, "//");
  return { ...base, args: ["push", ...args], cwd: copy, env, destination };
}
