import type { Effect } from "../../../oracle/effect.ts";
import { Disk } from "./disk.ts";
import { checkLimit } from "./limits.ts";
import { shown } from "./text.ts";
import type { CommandContext, Pause, Reading } from "./types.ts";
import { Zones } from "./zones.ts";

const LONGEST_REASON = 400;
const MOST_LASTING = 5;

/** What has been learnt of one command line so far. */
export class Survey {
  readonly disk: Disk;
  readonly zones: Zones;
  /** The branch that an earlier part of the line checked out, by repository. */
  readonly branches = new Map<string, string>();
  private readonly effects = new Map<string, Effect>();
  private readonly pauses = new Map<string, Pause>();
  private readonly opaque = new Set<string>();
  private readonly lasting = new Set<string>();
  /** The package scripts that are being followed. */
  private readonly scripts = new Set<string>();
  private readonly touches = new Set<string>();
  private writesUnnamed = false;
  private writesIgnored = false;
  /** It changes a repository with git. */
  usesGit = false;
  opaqueCalls = 0;

  constructor(
    readonly context: CommandContext,
    /** Given when the command runs on another machine, as part of the parent's. */
    parent?: Survey,
    private readonly spent: { commands: number; depth: number } = parent?.spent ?? { commands: 0, depth: 0 },
  ) {
    this.disk = new Disk(!parent);
    this.zones = new Zones(context, this.disk);
  }

  /** Follows one construct, within the limits. */
  countCommand<T>(follow: () => T): T {
    checkLimit("commands", ++this.spent.commands);
    checkLimit("nesting", ++this.spent.depth);
    const result = follow();
    this.spent.depth--;
    return result;
  }

  addEffect(op: string, subject: string, path?: string): void {
    this.effects.set(`${op} ${subject}`, { tool: "shell", op, subject, ...(path !== undefined && { path }) });
  }

  /** Follows a package script, but not into itself. It is opaque anyway, so what is unknown in it does not pause. */
  inScript(name: string, follow: () => void): void {
    if (this.scripts.has(name)) return;
    this.scripts.add(name);
    try {
      follow();
    } finally {
      this.scripts.delete(name);
    }
  }

  addLasting(reason: string): void {
    if (this.lasting.size < MOST_LASTING) this.lasting.add(shown(reason).slice(0, LONGEST_REASON));
  }

  addPause(pause: Pause): void {
    if (pause.kind === "unresolved" && this.scripts.size > 0) return;
    const full = shown(pause.reason);
    const reason = full.length > LONGEST_REASON ? `${full.slice(0, 200)} … ${full.slice(-150)}` : full;
    this.pauses.set(JSON.stringify([reason, pause.words]), { ...pause, reason });
  }

  addOpaque(program: string): void {
    this.opaqueCalls++;
    this.opaque.add(shown(program));
    this.addEffect("exec", `program ${shown(program)}`);
  }

  /** Without a path: it writes somewhere in the root, as git does. */
  addTouch(path?: string, sparesIgnored = false): void {
    if (path === undefined && !sparesIgnored) this.writesIgnored = true;
    if (path === undefined) this.writesUnnamed = true;
    else this.touches.add(path);
  }

  reading(): Reading {
    const effects = [...this.effects.values()];
    return {
      readOnly: this.pauses.size === 0 && effects.every(({ op }) => op === "select"),
      effects,
      pauses: [...this.pauses.values()],
      opaque: [...this.opaque],
      lasting: [...this.lasting],
      touches: [...this.touches],
      writesUnnamed: this.writesUnnamed,
      ...(this.usesGit && { git: this.writesIgnored || this.opaque.size > 0 ? "also" : "only" }),
    };
  }
}
