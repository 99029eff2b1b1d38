import { dirname, join, resolve } from "node:path/posix";
import { placesOf } from "../access.ts";
import type { Call } from "../call.ts";
import { unknown } from "../text.ts";

/** What git would find on disk, read without running it. */
export class Repository {
  /** The top of the working tree, if there is one around the call's folder. */
  readonly top: string | undefined;
  private readonly folder: string | undefined;

  constructor(
    private readonly call: Call,
    /** The `key=value` settings given on the command line. */
    private readonly overrides: string[],
  ) {
    const { disk } = call.survey;
    let [at] = placesOf(call, ".");
    const holdsOne = (folder: string) => disk.folders.has(join(folder, ".git")) || disk.stat(join(folder, ".git"));
    while (at !== undefined && !holdsOne(at)) at = at.length > 1 ? dirname(at) : undefined;
    this.top = at;
    // In a linked worktree or a submodule, .git is a file that points to the real one.
    const pointer = at && /^gitdir: (.*)/.exec(disk.text(join(at, ".git")) ?? "")?.[1];
    this.folder = at && resolve(at, pointer ?? ".git");
  }

  private file(name: string): string {
    return (this.folder && this.call.survey.disk.text(join(this.folder, name))) ?? "";
  }

  get branch(): string {
    const checkedOut = this.call.survey.branches.get(this.top ?? "");
    return checkedOut ?? /^ref: refs\/heads\/(.*)/.exec(this.file("HEAD"))?.[1] ?? unknown("the current branch");
  }

  set branch(name: string) {
    this.call.survey.branches.set(this.top ?? "", name);
  }

  /** Whether a commit or a checkout would run the repository's own scripts. */
  get hasHooks(): boolean {
    const configured = this.setting("core.hooksPath");
    if (configured !== undefined) return configured !== "/dev/null";
    const hooks = this.folder && resolve(this.folder, this.file("commondir").trim(), "hooks");
    const { disk } = this.call.survey;
    return !!hooks && disk.names(disk.canonical(hooks)).some((name) => !name.endsWith(".sample"));
  }

  /** The linked worktrees that git may take a word for: it tries the end of each one's path before the word itself. */
  worktreesCalled(word: string): string[] {
    const common = this.file("commondir").trim();
    const names = this.folder ? this.call.survey.disk.names(resolve(this.folder, common, "worktrees")) : [];
    const paths = names.map((name) => {
      const own = join(common, "worktrees", name);
      return dirname(resolve(this.folder ?? "/", own, this.file(join(own, "gitdir")).trim()));
    });
    const found = paths.filter((path) => path.endsWith(`/${word}`));
    return found.length > 0 ? found : [word];
  }

  /** The branch that a remote calls its default. */
  defaultBranch(remote: string): string | undefined {
    return /^ref: refs\/remotes\/[^/]+\/(.*)/.exec(this.file(`refs/remotes/${remote}/HEAD`))?.[1];
  }

  /** A setting such as `alias.co` or `remote.origin.push`. Included files are not read. */
  setting(key: string): string | undefined {
    const { disk } = this.call.survey;
    const home = this.call.env("HOME") ?? "/nonexistent";
    const texts = [".config/git/config", ".gitconfig"].map((file) => disk.text(disk.canonical(join(home, file))));
    const settings: string[] = [];
    let section = "";
    for (const line of [...texts, this.file(join(this.file("commondir").trim(), "config"))].join("\n").split("\n")) {
      const header = /^\s*\[([\w.-]+)(?: "(.*)")?\]/.exec(line);
      const entry = /^\s*([\w-]+)\s*=\s*(.*)/.exec(line);
      if (header) section = header.slice(1).filter(Boolean).join(".");
      else if (entry) settings.push(`${section}.${entry[1]}=${entry[2]?.trim().replace(/\\(.)|"/g, "$1")}`);
    }
    const wanted = `${key.toLowerCase()}=`;
    return [...settings, ...this.overrides]
      .findLast((each) => each.toLowerCase().startsWith(wanted))
      ?.slice(wanted.length);
  }
}
