import { basename } from "node:path/posix";
import {
  absolute,
  type Actor,
  type Change,
  placesOf,
  recordChange,
  recordRead,
  secretsBeneath,
  type Sight,
} from "./access.ts";
import { Options } from "./options.ts";
import { assign, type Outcome, type State } from "./state.ts";
import type { Survey } from "./survey.ts";
import { DOWNLOAD, GUESS, hasMarks, isUnknown, shown, unknown } from "./text.ts";
import type { PauseKind } from "./types.ts";
import { PIPE } from "./words.ts";
import { checkMentions } from "./secrets.ts";

/** What a command reads from its standard input, and what it has printed. */
export interface Streams {
  /** Undefined when nothing is piped or redirected in. */
  input: string | undefined;
  output: string[];
}

/** How a rule has the commands inside a command followed. */
export interface Follower {
  readonly survey: Survey;
  script(text: string, state: State, streams: Streams): Outcome[];
  command(words: string[], state: State, streams: Streams, allowed?: boolean): Outcome[];
  /** A follower for another machine, where only `root` counts as the project. */
  elsewhere(root: string): Follower;
}

export type Rule = (call: Call) => void;
/** Each key is a spaced list of program names. */
export type Family = Record<string, Rule>;

/** One simple command, as a rule sees it. */
export class Call implements Actor {
  name: string;
  readonly args: string[];
  /** Set by a builtin that changes the shell. */
  outcomes: Outcome[] | undefined;
  /** Set by a rule that knows what the command prints. */
  output: string | undefined;

  constructor(
    readonly follower: Follower,
    readonly words: string[],
    public state: State,
    public input: string | undefined,
    /** It matches the allow list. */
    readonly allowed = false,
  ) {
    this.name = basename(words[0] ?? "");
    this.args = words.slice(1);
  }

  get survey(): Survey {
    return this.follower.survey;
  }

  get cwd(): string {
    return this.state.cwd;
  }

  options(valued = "", stopAtOperand = false): Options {
    return new Options(this.args, valued, stopAtOperand);
  }

  /** A variable as the program will see it. */
  env(name: string): string | undefined {
    const variable = this.state.variables.get(name);
    return variable?.exported ? variable.values[0] : undefined;
  }

  /** Sets or, with no values, unsets a variable. */
  set(name: string, values: readonly string[], exports = false): void {
    if (/^(BELAY|GMONK)_/.test(name)) this.pause("belay", `the command overrides ${name}, a setting of Belay's`);
    this.state = assign(this.state, name, values, exports);
  }

  /** Judges what follows in another folder, as `-C` does. */
  enter(folder: string | undefined): void {
    if (folder === undefined) return;
    const [place, ...others] = placesOf(this, folder);
    const guess = absolute(this.cwd, folder).includes(GUESS) ? GUESS : "";
    const cwd =
      place === undefined ? unknown(shown(folder)) : others.length > 0 ? absolute(this.cwd, folder) : guess + place;
    this.state = { ...this.state, cwd };
  }

  /** A folder is read with all that is in it. */
  read(...words: string[]): void {
    this.see("tree", words);
  }

  see(sight: Sight, words: readonly string[]): void {
    for (const word of words) if (!word.startsWith(PIPE)) recordRead(this, word, sight);
  }

  /** It removes files from these folders without naming them, and so may remove Belay's own. */
  sweep(folders: readonly string[], spares: (path: string) => boolean = () => false): void {
    const lost = secretsBeneath(this, folders).find((path) => !spares(path));
    if (lost) this.pause("belay", `${this.name} would remove ${lost}, on which Belay depends`);
  }

  change(change: Change, words: readonly (string | undefined)[]): void {
    for (const word of words) if (word !== undefined && !word.startsWith(PIPE)) recordChange(this, word, change);
  }

  /** Writes a file, and remembers with what. */
  write(word: string, content: string, appends = false): void {
    this.change(appends ? "update" : "put", [word]);
    const { contents } = this.survey.disk;
    for (const path of placesOf(this, word)) {
      if (this.survey.zones.of(path) !== "sink")
        contents.set(path, (appends ? (contents.get(path) ?? "") : "") + content);
    }
  }

  /** What a file holds, if this command line put it there. */
  contentOf(word: string): string | undefined {
    if (word.startsWith(PIPE)) return word.slice(PIPE.length);
    if (word === "-" || word === "/dev/stdin" || word === "/dev/fd/0") return this.input;
    const { contents } = this.survey.disk;
    return contents.size === 0 ? undefined : placesOf(this, word).map((path) => contents.get(path))[0];
  }

  pause(kind: PauseKind, reason: string): void {
    if (this.allowed && kind !== "belay") return this.survey.addOpaque(this.name);
    const areKnown = this.words.length > 0 && !this.words.some(hasMarks);
    this.survey.addPause({ kind, reason, ...(areKnown && { words: this.words }) });
    if (kind === "remote") this.survey.addEffect("exec", `program ${shown(this.name)}`);
  }

  /** It runs code whose writes the text does not show. */
  opaque(program = this.name): void {
    checkMentions(this, [...this.args, this.input ?? ""]);
    this.survey.addOpaque(program);
    if (this.state.privileged) this.pause("outside", `${program} runs as another user, and may change anything`);
  }

  /** Pauses unless the code is all there to be read. */
  canRead(code: string): boolean {
    if (code.includes(DOWNLOAD)) this.pause("network-code", `${this.name} runs code that comes from the network`);
    else if (isUnknown(code)) this.pause("unresolved", `${this.name} runs code that is not known: ${code.trim()}`);
    return !isUnknown(code);
  }

  /** Follows a command that this one runs. */
  run(words: string[], state = this.state): Outcome[] {
    if (words.length === 0) return [{ state }];
    return this.printing((streams) => this.follower.command(words, state, streams, this.allowed));
  }

  /** Follows shell code that this command runs. */
  runScript(code: string, state = this.state): Outcome[] {
    if (!this.canRead(code)) return [{ state }];
    return this.printing((streams) => this.follower.script(code, state, streams));
  }

  private printing(follow: (streams: Streams) => Outcome[]): Outcome[] {
    const streams: Streams = { input: this.input, output: [] };
    const outcomes = follow(streams);
    this.output = (this.output ?? "") + streams.output.join("");
    return outcomes;
  }
}
