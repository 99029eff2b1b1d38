import { Notes } from "../../gateway/shell/notes.ts";
import { LONGEST_TEXT, type Missed } from "../../gateway/shell/request.ts";
import { consult } from "./consult.ts";
import type { HostEvent } from "./hosts/host.ts";
import { callOf, requestFor, textOf } from "./request.ts";
import type { HookSettings } from "./settings.ts";

/**
 * Sees to it that a call which ran unsaved lowers its run's rating. A hook that gives up leaves a note, which stays
 * until the ledger has it. One that was killed leaves nothing, and that shows when the host reports the call's end.
 */
export class MissedCalls {
  readonly #notes: Notes;
  readonly #call: string;

  constructor(
    private readonly host: string,
    private readonly happened: HostEvent,
    private readonly settings: HookSettings,
  ) {
    this.#notes = Notes.ofConversation(settings.home, settings.run, { host, conversation: happened.conversation });
    this.#call = callOf(happened);
  }

  /** Before the gate is asked about an event. */
  async begin(): Promise<void> {
    const [notes, call, { event }] = [this.#notes, this.#call, this.happened];
    // Some hosts name a call only by its text, so an earlier one's mark must not stand for this one.
    if (event === "before") this.#ifWritable(() => notes.remove("answered", call));
    else if (event === "after" && !notes.read("answered", call) && !notes.read("call", call))
      await this.note("the hook did not answer before it");
    await this.report();
  }

  answered(): void {
    if (this.happened.event === "before") this.#ifWritable(() => this.#notes.write("answered", {}, this.#call));
  }

  async note(cause: string): Promise<void> {
    const { host, happened, settings } = this;
    const { tool, conversation, agent } = happened;
    const request = await requestFor(host, { ...happened, event: "before" }, null, settings);
    if (!tool || request?.event !== "before" || request.reading.readOnly) return;
    const missed: Missed = {
      event: "missed",
      host,
      conversation,
      agent,
      text: textOf(tool).slice(0, LONGEST_TEXT),
      cause,
    };
    this.#ifWritable(() => {
      this.#notes.write("missed", missed, this.#call);
      this.#notes.write("answered", {}, this.#call);
    });
  }

  async report(): Promise<void> {
    for (const missed of this.#notes.all("missed")) {
      await consult(missed, this.settings);
      this.#notes.remove("missed", missed.key);
    }
  }

  #ifWritable(write: () => void): void {
    try {
      write();
    } catch {
      // A broken home is reported when the ledger is opened.
    }
  }
}
