import { parse, type ParsedScript, type Statement } from "unbash";
import type { Follower, Streams } from "./call.ts";
import { checkLimit } from "./limits.ts";
import { followProgram } from "./program.ts";
import { followSimple, type Node, type NodeFollower, withRedirects } from "./simple.ts";
import { assign, distinct, isSame, merge, type Outcome, type State } from "./state.ts";
import { Survey } from "./survey.ts";
import { hasMarks, unknown } from "./text.ts";
import { Words } from "./words.ts";

type Transition = (state: State) => Outcome[];

/** Passes through a loop of unknown length before what still changes is given up as unknown. */
const EXACT_PASSES = 2;

/** Goes on from each outcome that reaches it. With `when`, only from those that may have ended so. */
function after(outcomes: Outcome[], transition: Transition, when?: boolean): Outcome[] {
  const next = outcomes.flatMap((outcome) => {
    if (outcome.jump || (when !== undefined && outcome.ok === !when)) return [outcome];
    const skipped = when !== undefined && outcome.ok === undefined ? [{ state: outcome.state, ok: !when }] : [];
    return [...skipped, ...transition(outcome.state)];
  });
  return distinct(next);
}

const landed = (outcomes: Outcome[], jump: Outcome["jump"]): Outcome[] =>
  outcomes.map((outcome) => (outcome.jump === jump ? { state: outcome.state } : outcome));

function repeat(start: State, pass: Transition): Outcome[] {
  let reached: Outcome[] = [{ state: start }];
  let fresh = [start];
  for (let count = 1; fresh.length > 0; count++) {
    const results = landed(fresh.flatMap(pass), "continue");
    const isNew = ({ state, jump }: Outcome) => !jump && !reached.some((old) => isSame(old.state, state));
    const states = distinct(results.filter(isNew)).map(({ state }) => state);
    const widened = count < EXACT_PASSES || states.length === 0 ? states : [[...fresh, ...states].reduce(merge)];
    fresh = widened.filter((state) => isNew({ state }));
    reached = [...reached, ...results.filter(({ jump }) => jump), ...fresh.map((state) => ({ state }))];
  }
  return distinct(landed(reached, "break"));
}

/** Follows every path through a script. */
export class Walker implements NodeFollower {
  constructor(readonly survey: Survey) {}

  elsewhere(root: string): Follower {
    const context = { ...this.survey.context, root, cwd: root, env: {}, ownPaths: [], secretPaths: [], allow: [] };
    return new Walker(new Survey(context, this.survey));
  }

  script(text: string, state: State, streams: Streams): Outcome[] {
    checkLimit("length", text.length);
    return this.parsed(parse(text), state, streams);
  }

  command(words: string[], state: State, streams: Streams, allowed = false): Outcome[] {
    return this.survey.countCommand(() => followProgram(this, words, state, streams, allowed));
  }

  words(state: State, { input }: Streams): Words {
    return new Words(state, (script, inner, isFed) => {
      const streams: Streams = { input: isFed ? unknown("a pipe") : input, output: [] };
      this.parsed(script, inner, streams);
      return streams.output.join("");
    });
  }

  private parsed(script: ParsedScript | undefined, state: State, streams: Streams): Outcome[] {
    const fault = script ? script.errors?.[0]?.message : "it is nested too deeply";
    if (fault) this.survey.addPause({ kind: "unresolved", reason: `the command could not be parsed: ${fault}` });
    return this.sequence(script?.commands ?? [], state, streams);
  }

  private sequence(statements: readonly Statement[], state: State, streams: Streams): Outcome[] {
    return statements.reduce<Outcome[]>(
      (outcomes, statement) => after(outcomes, (next) => this.follow(statement, next, streams)),
      [{ state }],
    );
  }

  follow(node: Node, state: State, streams: Streams): Outcome[] {
    if (node.type === "CompoundList") return this.sequence(node.commands, state, streams);
    if (node.type !== "Statement") return this.survey.countCommand(() => this.construct(node, state, streams));
    const outcomes = this.follow(node.command, state, streams);
    return node.background ? [{ state }] : outcomes;
  }

  private construct(node: Statement["command"], state: State, streams: Streams): Outcome[] {
    const into = (inner: Node) => (next: State) => this.follow(inner, next, streams);
    const words = this.words(state, streams);
    switch (node.type) {
      case "Command":
        return followSimple(this, node, words, streams);
      case "Redirected":
        return withRedirects(this, node.redirects, words, streams, (inner) =>
          this.follow(node.command, words.state, inner),
        );
      case "AndOr":
        return node.commands.reduce<Outcome[]>(
          (outcomes, command, index) =>
            after(outcomes, into(command), index ? node.operators[index - 1] === "&&" : undefined),
          [{ state }],
        );
      case "Pipeline": {
        const [only, second] = node.commands;
        if (only && !second) return into(only)(state).map((outcome) => ({ ...outcome, ok: undefined }));
        let { input } = streams;
        for (const command of node.commands) {
          const stage: Streams = { input, output: [] };
          this.follow(command, state, stage);
          input = stage.output.join("");
        }
        streams.output.push(input ?? "");
        return [{ state }];
      }
      case "BraceGroup":
        return into(node.body)(state);
      case "Subshell":
      case "Coproc":
        into(node.body)(state);
        return [{ state }];
      case "Function":
        return [{ state: { ...state, functions: new Map(state.functions).set(node.name.value, node.body) } }];
      case "If": {
        const ends: Outcome[] = [];
        let open: Outcome[] = [{ state }];
        for (const { clause, then } of [node, ...node.elif]) {
          const tested = after(open, into(clause));
          ends.push(
            ...after(
              tested.filter(({ ok }) => ok !== false),
              into(then),
            ),
          );
          open = tested.filter(({ ok }) => ok !== true).map((outcome) => ({ ...outcome, ok: undefined }));
        }
        return distinct([...ends, ...(node.else ? after(open, into(node.else)) : open)]);
      }
      case "Case": {
        for (const word of [node.word, ...node.items.flatMap(({ pattern }) => pattern)]) words.visit(word);
        const start = { state: words.state };
        let fallen: Outcome[] = [];
        const ends = node.items.flatMap(({ body, terminator }) => {
          const outcomes = after([start, ...fallen], into(body));
          fallen = terminator === ";&" || terminator === ";;&" ? outcomes : [];
          return outcomes;
        });
        return distinct([start, ...ends]);
      }
      case "For":
      case "Select": {
        const items = node.wordlist?.flatMap((word) => words.fields(word)) ?? state.parameters.slice(1);
        const outcomes = items.reduce<Outcome[]>(
          (reached, item) => {
            const pass = (next: State) => into(node.body)(assign(next, node.name.value, [item]));
            // An item that is a pattern stands for any number of items.
            return after(reached, (next) => (hasMarks(item) ? repeat(next, pass) : landed(pass(next), "continue")));
          },
          [{ state: words.state }],
        );
        return landed(outcomes, "break");
      }
      case "While":
        return repeat(state, (next) => {
          const tested = into(node.clause)(next);
          const left = tested.map((outcome): Outcome => ({ state: outcome.state, jump: outcome.jump ?? "break" }));
          return [...left, ...after(tested, into(node.body))];
        });
      case "ArithmeticFor":
        for (const part of [node.initialize, node.test, node.update]) if (part) words.visit(part);
        return repeat(words.state, into(node.body));
      case "TestCommand":
      case "ArithmeticCommand":
        words.visit(node);
        return [{ state: words.state }];
    }
  }
}
