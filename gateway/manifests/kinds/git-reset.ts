import { join, relative } from "node:path";
import { z } from "zod";
import { Refused, UsageError } from "../../../base/errors.ts";
import { counted, shellWord } from "../../../base/text.ts";
import { liesIn, overlap, shown } from "../../../capture/files/paths.ts";
import { NONE, omissionOf, substanceOf } from "../../../capture/files/state.ts";
import { parseGitKey } from "../../../capture/files/git/layout.ts";
import type { Snapshot } from "../../../capture/files/project/scan.ts";
import { logsOf } from "../../../capture/files/sqlite/read.ts";
import type { Effect } from "../../../oracle/effect.ts";
import type { Execution, KindDefinition, Prepared } from "../kind.ts";
import { ownPaths } from "../own-paths.ts";
import { type Copy, OnFiles, pathText, scopeOfPath } from "./on-files.ts";
import { assertSelfContained, type Git, plainGit } from "./plain-git.ts";

const spec = z.strictObject({
  kind: z.literal("git-reset"),
  path: pathText,
  to: pathText.refine((text) => !text.startsWith("-"), "must name a commit").default("HEAD"),
});
type Reset = z.infer<typeof spec>;

const NAMED_FILES = 10;

const fields = (output: string) => output.split("\0").slice(0, -1);

/** Git rewrites every file whose times it does not know, and in a copy that would be all of them. */
async function reset(git: Git, commit: string): Promise<void> {
  await git(["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"]);
  await git(["reset", "--hard", "--quiet", commit, "--"]);
}

function changesBetween(before: Snapshot, after: Snapshot, live: (key: string) => string) {
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((key) => {
    const [was = NONE, is = NONE] = [before.get(key), after.get(key)];
    if (parseGitKey(key) || substanceOf(was) === substanceOf(is)) return [];
    return { op: was === NONE ? "put" : is === NONE ? "delete" : "update", path: live(key) };
  });
}

class GitReset extends OnFiles<Reset, { commit: string }> {
  protected scopeOf({ path }: Reset) {
    return { root: path };
  }

  protected check({ path }: Reset): void {
    assertSelfContained(path);
  }

  protected async rehearse({ path, to }: Reset, { root, restored, look }: Copy) {
    const live = (key: string) => join(path, relative(root, key));
    // An image lacks ORIG_HEAD, so the name is looked up in the repository itself.
    const commit = await this.#withGit(path, path, (git) =>
      git(["rev-parse", "--verify", "--quiet", `${to}^{commit}`]).catch(() => ""),
    );
    if (!/^[0-9a-f]{40,64}$/.test(commit)) throw new UsageError(`${to} names no commit in ${shown(path)}.`);
    const unsaved = [...restored].flatMap(([key, state]) => (omissionOf(state) ? [live(key)] : []));
    const tracked = await this.#withGit(root, path, async (git) => {
      const names = fields((await git(["ls-files", "-z"])) + (await git(["ls-tree", "-rz", "--name-only", commit])));
      await reset(git, commit);
      const filters = fields(await git(["check-attr", "-z", "--stdin", "filter"], await git(["ls-files", "-z"])));
      const filtered = filters.findIndex((value, at) => at % 3 === 2 && !["unspecified", "unset"].includes(value));
      if (filtered >= 0)
        throw new Refused(`${filters[filtered - 2]} needs the git filter ${filters[filtered]}, and Belay runs none.`);
      return names.map((name) => join(path, name));
    });
    const { snapshot, stateDigest } = await look();
    const changes = changesBetween(restored, snapshot, live);
    this.#assertReachesOnlyImages(tracked, unsaved, changes);
    // The copy has its log merged in. Live, git would see the file alone, and leave the log to be replayed into another.
    const logged = changes.find((change) => logsOf(change.path).length > 0);
    if (logged)
      throw new Refused(
        `The reset would change the SQLite database ${shown(logged.path)}, whose log is not empty. Stop what uses it, and run "pragma wal_checkpoint(truncate)" in it.`,
      );

    const subject = `repository ${shown(path)}, to commit ${commit}, which changes ${counted(changes.length, "path")}`;
    const effects: Effect[] = [
      { tool: "shell", op: "update", subject, path },
      ...changes.slice(0, NAMED_FILES).map((change) => ({ ...change, tool: "shell", subject: shown(change.path) })),
    ];
    return { scopes: [scopeOfPath(path)], after: stateDigest, effects, reaches: changes, saved: { commit } };
  }

  async execute(prepared: Prepared<Reset, { commit: string }>, { gatekeeper, record }: Execution): Promise<void> {
    const {
      spec: { path },
      reaches = [],
    } = prepared;
    const named = new Set([".git", ...reaches.map((one) => relative(path, one.path).replace(/\/.*/s, ""))]);
    await this.#withGit(path, path, async (git) => {
      await gatekeeper.begin(record, await this.retake(prepared, [...named]));
      await reset(git, prepared.saved.commit);
    });
  }

  /** The copy lacks what was left out of the image, so the rehearsal cannot show what git would do there. */
  #assertReachesOnlyImages(tracked: string[], unsaved: string[], changes: { path: string }[]): void {
    const { settings } = this.parts;
    const own = ownPaths(settings).find((one) => changes.some(({ path }) => overlap(path, one)));
    const beyond = [this.store.home, ...unsaved].find(
      (folder) => changes.some(({ path }) => overlap(path, folder)) || tracked.some((path) => liesIn(path, folder)),
    );
    if (own) throw new Refused(`The reset would change ${shown(own)}, which is Belay's own.`);
    if (beyond) throw new Refused(`The reset would reach into ${shown(beyond)}, which has no image.`);
  }

  #withGit<T>(top: string, agentsFolder: string, work: (git: Git) => Promise<T>): Promise<T> {
    return this.store.withScratch(async (scratch) => work(await plainGit(top, scratch, agentsFolder)));
  }
}

export const gitReset: KindDefinition<Reset> = {
  name: "git-reset",
  entry: "shell",
  resource: () => "project",
  spec,
  describe: ({ path, to }) => `git -C ${shellWord(shown(path))} reset --hard ${shellWord(to)}`,
  locate: (given, place) => ({ ...given, path: place(given.path, "follow") }),
  foresee: ({ path }) => [{ tool: "shell", op: "update", subject: `repository ${shown(path)}`, path }],
  open: async (parts) => new GitReset(parts),
};
