import type { Assignment, Command, CompoundList, Redirection, Statement } from "unbash";
import { Call, type Follower, type Streams } from "./call.ts";
import { checkLimit } from "./limits.ts";
import { LOCALS, type Outcome, restore, type State } from "./state.ts";
import { DOWNLOAD, shown, unknown } from "./text.ts";
import type { Words } from "./words.ts";

export type Node = Statement["command"] | CompoundList | Statement;

/** A call of a shell function has that function's body followed. */
export interface NodeFollower extends Follower {
  follow(node: Node, state: State, streams: Streams): Outcome[];
}

/** Stands for the shell itself, which opens files and sets variables whatever the allow list says. */
function shellAs(name: string, walker: NodeFollower, state: State): Call {
  return Object.assign(new Call(walker, [], state, undefined), { name });
}

export function withRedirects(
  walker: NodeFollower,
  redirects: readonly Redirection[],
  words: Words,
  outer: Streams,
  follow: (streams: Streams) => Outcome[],
): Outcome[] {
  if (redirects.length === 0) return follow(outer);
  const shell = shellAs("a redirection", walker, words.state);
  const streams: Streams = { input: outer.input, output: [] };
  const printsTo: [path: string, appends: boolean][] = [];
  for (const redirect of redirects) {
    const descriptor = redirect.descriptor?.type === "FileDescriptor" ? redirect.descriptor.value : undefined;
    const feed = (text: string) => {
      if (!descriptor) streams.input = text;
    };
    if (redirect.type === "HereDoc") feed(words.hereDocument(redirect));
    else if (redirect.type === "HereString") feed(redirect.target ? words.text(redirect.target) : "");
    else {
      for (const path of redirect.target ? words.fields(redirect.target) : []) {
        if (redirect.operator.endsWith("&") && /^(\d+-?|-)$/.test(path)) continue;
        if (redirect.operator === "<" || redirect.operator === "<&") {
          shell.read(path);
          feed(
            path.startsWith("/dev/tcp/")
              ? DOWNLOAD
              : path === "/dev/null"
                ? ""
                : (shell.contentOf(path) ?? unknown(`the text of ${shown(path)}`)),
          );
          continue;
        }
        const appends = redirect.operator.endsWith(">>") || redirect.operator === "<>";
        shell.change(appends ? "update" : "put", [path]);
        if ((descriptor ?? 1) === 1) printsTo.push([path, appends]);
      }
    }
  }
  const outcomes = follow(streams);
  const printed = streams.output.join("");
  for (const [path, appends] of printsTo) shell.write(path, printed, appends);
  if (printsTo.every(([path]) => /^\/dev\/(stdout|fd\/1)$/.test(path))) outer.output.push(printed);
  // A redirection can fail, and then the command does not run.
  return printsTo.length > 0 ? outcomes.map((outcome) => ({ ...outcome, ok: outcome.ok && undefined })) : outcomes;
}

function applyAssignment(
  walker: NodeFollower,
  { name, value, append, index }: Assignment,
  words: Words,
  exports: boolean,
) {
  const given = value.type === "Word" ? [words.text(value)] : value.elements.flatMap((word) => words.fields(word));
  const old = words.state.variables.get(name)?.values ?? (value.type === "Word" ? [unknown(`$${name}`)] : []);
  const extended = value.type === "Word" ? [(old[0] ?? "") + given[0]] : [...old, ...given];
  if (index) words.visit(index);
  const values = index ? [unknown(`$${name}`)] : append ? extended : given;
  checkLimit("length", values.join(" ").length);
  const shell = shellAs("an assignment", walker, words.state);
  shell.set(name, values, exports);
  words.state = shell.state;
}

function callFunction(walker: NodeFollower, argv: string[], state: State, streams: Streams): Outcome[] | undefined {
  const body = state.functions.get(argv[0] ?? "");
  if (!body) return undefined;
  const variables = new Map(state.variables).set(LOCALS, { values: [], exported: false });
  return walker.follow(body, { ...state, variables, parameters: argv }, streams).map(({ state: end, ok, jump }) => ({
    state: {
      ...restore(end, state, [LOCALS, ...(end.variables.get(LOCALS)?.values ?? [])]),
      parameters: state.parameters,
    },
    ...(jump === "exit" ? { jump } : { ok: jump ? undefined : ok }),
  }));
}

export function followSimple(walker: NodeFollower, node: Command, words: Words, outer: Streams): Outcome[] {
  const arrays: Assignment[] = [];
  const argv = [...(node.name ? [node.name] : []), ...node.args].flatMap((arg) => {
    if (arg.type === "Word") return words.fields(arg);
    if (arg.value.type === "Word" && !arg.append && !arg.index) return [`${arg.name}=${words.text(arg.value)}`];
    arrays.push(arg);
    return [];
  });
  return withRedirects(walker, node.redirects, words, outer, (streams) => {
    for (const array of arrays) applyAssignment(walker, array, words, false);
    const before = words.state;
    const assignments = node.prefix.filter((part) => part.type === "Assignment");
    for (const assignment of assignments) applyAssignment(walker, assignment, words, argv.length > 0);
    if (argv.length === 0) {
      // Only a substitution can make an assignment fail.
      return [{ state: words.state, ok: assignments.some(({ text }) => /\$\(|`/.test(text)) ? undefined : true }];
    }
    const outcomes = callFunction(walker, argv, words.state, streams) ?? walker.command(argv, words.state, streams);
    const names = assignments.map(({ name }) => name);
    return outcomes.map((outcome) => ({ ...outcome, state: restore(outcome.state, before, names) }));
  });
}
