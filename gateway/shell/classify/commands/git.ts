import { basename } from "node:path/posix";
import { shellWord } from "../../../../base/text.ts";
import { checkAnchored, placesOf, secretsBeneath } from "../access.ts";
import type { Call, Family } from "../call.ts";
import { Options } from "../options.ts";
import { BELOW, GUESS, isUnknown, list, NAME, unknown } from "../text.ts";
import { makeFolder } from "./files.ts";
import { push } from "./git-push.ts";
import { followHelpers, followReach, onlyLists } from "./git-reach.ts";
import { Repository } from "./git-repository.ts";
import { followUntracked } from "./git-untracked.ts";

const READS = new Set(
  list(`status log diff show blame annotate grep shortlog describe rev-parse rev-list ls-files ls-tree
  ls-remote cat-file show-ref show-branch for-each-ref merge-base name-rev diff-tree diff-index diff-files range-diff cherry
  whatchanged count-objects check-ignore check-attr check-ref-format verify-commit verify-tag fsck var version help archive`),
);
const WRITES = new Set(
  list(`add am apply bisect branch bundle checkout checkout-index cherry-pick clean commit commit-tree
  config fetch format-patch gc hash-object lfs maintenance merge mv notes prune pull read-tree rebase reflog remote repack
  reset restore revert rm sparse-checkout stash submodule switch symbolic-ref tag update-index update-ref worktree write-tree`),
);
/** What these drop is what the images of refs and stashes point to. */
const PRUNES =
  /^(gc .*--prune(?!=never)|prune(?! (-n|--dry-run))|reflog (expire|delete|drop)|filter-repo|lfs prune|repack( \S+)* -[a-z]*(ad|da)|repack .*(-a .*-d|-d .*-a))/;
const DISCARDS = /^(reset .*--hard|clean|checkout .*(--|-f|--force|\.)( |$)|restore|stash (drop|clear)|branch .*-D|rm)/;
/** These leave the working tree alone. */
const BOOKKEEPING = /^(add|commit|fetch|branch|tag|remote|config|notes|update-ref)$/;

function printed(call: Call, line: string, repository: Repository): string | undefined {
  if (line === "rev-parse --show-toplevel")
    return repository.top && (call.cwd.includes(GUESS) ? GUESS : "") + repository.top;
  if (/^(branch --show-current|rev-parse --abbrev-ref HEAD|symbolic-ref --short HEAD)$/.test(line))
    return repository.branch;
  if (/^(rev-parse (--short\S* )?HEAD|describe.*)$/.test(line)) return NAME;
  if (/^ls-files .*(-[a-z]*o|--others)/.test(line)) return [`./${BELOW}`, ...secretsBeneath(call, ["."])].join("\n");
  return /^(ls-files|grep .*-l|diff .*--name-only)/.test(line) && !/ (\.\.)?\//.test(line) ? `./${BELOW}` : undefined;
}

function create(call: Call, verb: string, args: string[]): void {
  const options = new Options(
    args,
    "b o c j branch origin config depth reference template filter initial-branch separate-git-dir",
  );
  const [first, second] = options.operands;
  const folder =
    verb === "init" ? (first ?? ".") : (second ?? (isUnknown(first ?? "") ? NAME : basename(first ?? "", ".git")));
  call.change("within", [folder, options.value("separate-git-dir")]);
  makeFolder(call, `${folder}/.git`);
  call.survey.usesGit = true;
}

function configure(call: Call, args: string[]): void {
  const options = new Options(args, "f file");
  if (options.has("global system")) call.pause("outside", "git config changes settings outside the working directory");
  call.change("update", options.values("f file"));
}

function followBranch(call: Call, verb: string, args: string[], repository: Repository): void {
  const options = new Options(args, "b B c C orphan create");
  const [first] = options.operands;
  const named =
    verb === "branch"
      ? options.has("m M")
        ? options.operands.at(-1)
        : undefined
      : options.value("b B c C orphan create");
  const isPath =
    args.includes("--") ||
    options.operands.length > 1 ||
    placesOf(call, first ?? ".").some((path) => call.survey.disk.stat(path));
  if (named !== undefined) repository.branch = named;
  else if (verb !== "branch" && first !== undefined && (verb === "switch" || !isPath)) {
    repository.branch = /^(-|@.*)$/.test(first)
      ? unknown("the previous branch")
      : options.has("t track")
        ? first.replace(/^[^/]*\//, "")
        : first;
  }
}

function runAlias(call: Call, alias: string, args: string[], settings: string[]): void {
  const given = settings.map((setting) => `-c ${shellWord(setting)}`).join(" ");
  const code = alias.startsWith("!") ? alias.slice(1) : `git ${given} ${alias}`;
  call.run(["sh", "-c", `${code} "$@"`, "git", ...args]);
}

function gitCommand(call: Call): void {
  const options = call.options("C c git-dir work-tree namespace config-env", true);
  for (const folder of options.values("C")) call.enter(folder);
  const settings = [
    ...options.values("c"),
    ...options.values("config-env").map((pair) => pair.replace(/=.*/s, `=${unknown("a variable")}`)),
  ];
  const [verb = "help", ...args] = options.operands;
  followHelpers(call, verb, args, settings);
  call.output = undefined;
  const line = [verb, ...args].join(" ");
  const repository = new Repository(call, settings);
  const own = new Options(args, "m F s b B message source output output-directory");

  if (isUnknown(verb)) return call.pause("unresolved", `git is given the subcommand ${verb}, which is not known`);
  if (verb === "push") return push(call, args, repository);
  if (verb === "clone" || verb === "init") return create(call, verb, args);
  if (/^(send-email|send-pack|svn dcommit|subtree push|p4 submit)/.test(line))
    return call.pause("remote", `git ${verb} changes another system`);
  call.change(
    "put",
    /^(archive|format-patch)$/.test(verb)
      ? new Options(args, "o output output-directory").values("o output output-directory")
      : own.values("output"),
  );
  if (onlyLists(verb, args) ?? READS.has(verb)) {
    // These two also read files that git does not track, as does a diff of paths outside the repository.
    if (verb === "diff")
      call.see(
        own.has("no-index") ? "tree" : "file",
        own.operands.filter((word) => own.has("no-index") || word.startsWith("/")),
      );
    if (verb === "grep" && own.has("no-index untracked"))
      call.read(...(own.operands.length > 1 ? own.operands.slice(1) : ["."]));
    const output = printed(call, line, repository);
    if (output !== undefined) call.output = `${output}\n`;
    return;
  }
  const alias = WRITES.has(verb) ? undefined : repository.setting(`alias.${verb}`);
  if (alias !== undefined) return runAlias(call, alias, args, settings);

  if (verb === "config") configure(call, args);
  if (verb === "config" && own.has("global system f file")) return;
  const trees = [
    options.value("work-tree") ?? call.env("GIT_WORK_TREE") ?? repository.top ?? ".",
    options.value("git-dir") ?? call.env("GIT_DIR"),
  ];
  // A project that is one folder of a larger repository may commit, but not discard its neighbours' work.
  const isPart =
    placesOf(call, ".").some((path) => call.survey.zones.of(path) === "root") && trees[0] === repository.top;
  const records = `${repository.top}/.git`;
  if (
    BOOKKEEPING.test(verb) &&
    trees[0] === call.survey.zones.root &&
    !trees[1] &&
    call.survey.disk.stat(records)?.isDirectory()
  )
    call.change("update", [records]);
  else
    call.change("within", isPart && !/^(reset .*--hard|checkout .*(-f|--force))/.test(line) ? [".", trees[1]] : trees);
  call.survey.usesGit = true;
  followUntracked(call, verb, args, trees[0] ?? ".");
  if (PRUNES.test(line)) call.pause("no-image", `git ${verb} drops history for good, which undo may need`);
  if (DISCARDS.test(line)) checkAnchored(call, ".", `git ${verb} discards work`);
  if (verb === "clean" && own.has("x X"))
    for (const path of own.operands.length > 0 ? own.operands : ["."]) call.change("delete", [`${path}/${BELOW}`]);
  if (verb === "rm" && !own.has("cached")) call.change("delete", own.operands);
  if (verb === "mv") call.run(["mv", "--", ...own.operands]);
  if (verb === "restore" || (verb === "checkout" && args.includes("--")))
    call.change(
      "update",
      (verb === "restore" ? own.operands : args.slice(args.indexOf("--") + 1)).filter(
        (path) => path !== "." && !isUnknown(path),
      ),
    );
  if (verb === "worktree") {
    const [action = "", tree, destination] = new Options(args, "b B reason").operands;
    if (/^(remove|move)$/.test(action) && tree) call.change("delete", repository.worktreesCalled(tree));
    if (/^(add|move)$/.test(action)) call.change("put", [action === "add" ? tree : destination]);
  }
  if (verb === "hash-object") call.read(...own.operands);
  if (verb === "bundle" && args[0] === "create") call.change("put", own.operands.slice(1, 2));
  if (/^(checkout|switch|branch)$/.test(verb)) followBranch(call, verb, args, repository);
  followReach(call, verb, args, repository);
  if (!WRITES.has(verb)) call.opaque(`git ${verb}`);
}

export const git: Family = { git: gitCommand };
