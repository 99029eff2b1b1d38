import { hash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Failure } from "../../base/errors.ts";
import { prepareHome } from "../../base/home.ts";
import type { Taken } from "../../capture/files/project/request.ts";
import type { Missed, Speaker } from "./request.ts";

const VERSION = 1;

/** A call whose second event has not come yet. */
export interface OpenCall {
  action: string;
  run: string;
  agent?: string;
  background: boolean;
  /** It waits at the host's prompt. Its snapshot, if it has one, joins the journal only once the call has run. */
  asked?: { intent?: Taken["intent"] };
}

export interface Confinement {
  root: string;
  /** It may write to other folders or reach other hosts, where nothing is saved. */
  hasOpenings?: boolean;
  /** What the sandbox hides or keeps read-only, in real paths. */
  withheld?: string[];
  /** The further paths that it can write to. */
  writable?: string[];
}

/** Who is about to call one of Belay's own tools. */
export interface Introduction {
  speaker: Speaker;
  cwd?: string;
}

interface Kinds {
  caller: Introduction;
  root: { path: string };
  run: { id: string };
  parent: { conversation: string; name?: string };
  call: OpenCall;
  sandbox: Confinement;
  /** The hook has answered for this call. */
  answered: object;
  /** Until the ledger has it. */
  missed: Missed;
}

const nameOf = (...parts: unknown[]) => hash("sha256", JSON.stringify(parts)).slice(0, 32);
const notesFolder = (home: string) => join(home, "hooks");

/** What one hook leaves for the next. These are files, since most hooks have no time to open the ledger. */
export class Notes {
  readonly #folder: string;

  private constructor(
    private readonly home: string,
    readonly name: string,
  ) {
    this.#folder = join(notesFolder(home), name);
  }

  /** `run` is the one that the hook was given, if any. No run can reach another's notes. */
  static ofConversation(home: string, run: string | undefined, { host, conversation }: Speaker): Notes {
    return new Notes(home, nameOf(run, host, conversation));
  }

  static ofRun(home: string, run: string): Notes {
    return new Notes(home, nameOf(run));
  }

  static #all(home: string): Notes[] {
    return existsSync(notesFolder(home)) ? readdirSync(notesFolder(home)).map((name) => new Notes(home, name)) : [];
  }

  static hasSandbox(home: string): boolean {
    return Notes.#all(home).some((notes) => notes.read("sandbox"));
  }

  /** Removes the notes of conversations that have been silent since then. */
  static sweep(home: string, before: Date): void {
    for (const notes of Notes.#all(home)) {
      const isStale = (statSync(notes.#folder, { throwIfNoEntry: false })?.mtime ?? before) < before;
      if (isStale && !notes.read("sandbox")) rmSync(notes.#folder, { recursive: true, force: true });
    }
  }

  read<Kind extends keyof Kinds>(kind: Kind, key = ""): Kinds[Kind] | undefined {
    return this.#parse(this.#file(kind, key));
  }

  write<Kind extends keyof Kinds>(kind: Kind, note: Kinds[Kind], key = ""): void {
    prepareHome(this.home);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const draft = join(this.#folder, `draft-${process.pid}-${nameOf(kind, key)}`);
    writeFileSync(draft, JSON.stringify({ version: VERSION, key, ...note }), {
      mode: 0o600,
      flush: kind !== "answered",
    });
    renameSync(draft, this.#file(kind, key));
  }

  remove(kind: keyof Kinds, key = ""): void {
    rmSync(this.#file(kind, key), { force: true });
  }

  all<Kind extends keyof Kinds>(kind: Kind): (Kinds[Kind] & { key: string })[] {
    const names = existsSync(this.#folder) ? readdirSync(this.#folder) : [];
    return names
      .filter((name) => name.startsWith(`${kind}-`))
      .flatMap((name) => this.#parse<Kinds[Kind] & { key: string }>(join(this.#folder, name)) ?? []);
  }

  #file(kind: string, key: string): string {
    return join(this.#folder, `${kind}-${nameOf(key)}.json`);
  }

  #parse<Note>(file: string): Note | undefined {
    if (!existsSync(file)) return undefined;
    const note = JSON.parse(readFileSync(file, "utf8"));
    if (note.version > VERSION) throw new Failure(`${file} was written by a newer Belay. Upgrade this one.`);
    return note;
  }
}
