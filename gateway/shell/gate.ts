import type { Catalog } from "../../authority/capabilities/catalog.ts";
import { newId } from "../../base/ids.ts";
import { Checkpoints } from "../../capture/files/project/checkpoints.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { refuses } from "../../policy/verdict.ts";
import { admitPlainRead, Gatekeeper, type GateParts } from "../path/gatekeeper.ts";
import { takesAnyOnePerson, type ApprovalBinding } from "../path/hold.ts";
import { inOneLine } from "../path/refusals.ts";
import { writeBlocker } from "../path/write-blockers.ts";
import { assertOwnScope, confinementOf } from "./confinement.ts";
import { detourFor } from "./detour.ts";
import { type Confinement, Notes, type OpenCall } from "./notes.ts";
import { type Answer, type Before, type HookRequest, PASS } from "./request.ts";
import { runFor } from "./runs.ts";
import { type Snapshot, snapshotFor } from "./snapshot.ts";
import { actionOf, unjudged } from "./verdict.ts";

export interface ShellGateParts extends GateParts {
  catalog: Catalog;
}

export interface HookCaller {
  /** The run that logged in, or else BELAY_RUN. */
  run?: string;
  /** It came through the gateway's port, where `belay exec` works too. */
  loggedIn: boolean;
}

const bindingOf = ({ digest, text, cwd, root }: Before, { stateDigest }: Snapshot): ApprovalBinding => ({
  request: digestOf(JSON.stringify([digest, text, cwd, root])),
  state: stateDigest,
  preview: {
    statements: [
      { text, parameters: [] },
      { text: `(in ${cwd})`, parameters: [] },
    ],
    rows: [],
  },
});

/** Every script lowers the band a little, and a warning for each would bury those that matter. */
function warningOf({ verdict, grounds, rules }: ActionRecord, { reading }: Before, { failure }: Snapshot) {
  if (failure) return `belay: this cannot be undone, because ${failure}.`;
  const isTelling = reading.opaque.length === 0 || rules.some((rule) => rule.verdict === "warn");
  return verdict === "warn" && isTelling ? `belay: ${grounds.join("; ")}.` : undefined;
}

/** The hooks' side of the gate. It runs in the gateway, or in a hook that has opened the ledger itself. */
export class HookGate {
  readonly #checkpoints: Checkpoints;
  #hasHeard = false;

  constructor(private readonly parts: ShellGateParts) {
    const { settings, ledger } = parts;
    this.#checkpoints = new Checkpoints({ home: settings.home, ledger, settings });
  }

  async answer(request: HookRequest, caller: HookCaller): Promise<Answer> {
    const { home, retentionMs } = this.parts.settings;
    this.#hasHeard = true;
    const notes = Notes.ofConversation(home, caller.run, request);
    if (request.event === "before") return this.#before(request, caller, notes);
    if (request.event === "missed") {
      const run = await runFor({ home, ledger: this.parts.ledger }, caller.run, request);
      const hazards = [{ kind: "uncaptured", reason: `it ran with nothing saved: ${request.cause}` } as const];
      await new Gatekeeper(this.parts, "shell", run).recordAhead(
        unjudged(request.text, { changesData: true, hazards }),
      );
    } else if (request.event === "subagent") {
      const child = Notes.ofConversation(home, caller.run, { ...request, conversation: request.child });
      child.write("parent", { conversation: request.conversation, name: request.agent?.name });
    } else if ("call" in request) {
      const open = notes.read("call", request.call);
      if (open) await (request.event === "after" ? this.#ran(open, request.startedAt) : this.#declined(open));
      // A command in the background goes on after its second event.
      if (request.event === "declined" || !open?.background) notes.remove("call", request.call);
    } else {
      const isOver = ({ agent, background }: OpenCall) =>
        request.event === "session-end" || (agent === request.agent?.id && !background);
      for (const open of notes.all("call").filter(isOver)) {
        await this.#abandon(open);
        notes.remove("call", open.key);
      }
      if (request.event === "session-end") {
        Notes.sweep(home, new Date(Date.now() - retentionMs));
        await this.#checkpoints.finishOpen([]);
      }
    }
    return PASS;
  }

  /**
   * Saves the project for the whole of a sandboxed run, which may write there without telling any hook. Gives the way
   * to settle it: what no other action accounts for then is this one's.
   */
  async saveThroughout(run: string, text: string, { root, hasOpenings }: Confinement): Promise<() => Promise<unknown>> {
    const drill = this.parts.settings.gate.mode === "guarantee";
    const action = newId("act");
    const { evidence, intent } = await this.#checkpoints.take({ action, root, opaque: true, drill, encloses: true });
    const reason = "the sandbox lets it reach other hosts or folders, where nothing is saved";
    const record = unjudged(text, evidence, hasOpenings ? [{ kind: "unproven", reason }] : []);
    await new Gatekeeper(this.parts, "shell", run).begin(record, intent);
    return () => this.#checkpoints.finish(action);
  }

  /** Settles what these runs left open, once their agent has gone. */
  async finish(runs: string[]): Promise<void> {
    if (this.#hasHeard) await this.#checkpoints.finishOpen(runs);
  }

  close(): Promise<void> {
    return this.#checkpoints.close();
  }

  async #before(request: Before, caller: HookCaller, notes: Notes): Promise<Answer> {
    const { ledger, settings } = this.parts;
    const sandbox = caller.loggedIn && caller.run ? confinementOf(settings.home, caller.run) : undefined;
    if (caller.loggedIn) assertOwnScope(request, sandbox?.root);
    const { readOnly, effects } = request.reading;
    if (readOnly && (await admitPlainRead(this.parts, "shell", effects))) return PASS;

    const run = await runFor({ home: settings.home, ledger }, caller.run, request);
    const gatekeeper = await Gatekeeper.ofLiveRun(this.parts, "shell", run);
    // Some hosts name a call only by its text, so this may be a repeat of one that never reported back.
    const earlier = notes.read("call", request.call);
    if (earlier) await this.#abandon(earlier);
    notes.remove("call", request.call);

    const snapshot = await snapshotFor(this.#checkpoints, request, settings.gate.mode === "guarantee");
    const { intent } = snapshot;
    const whenHeld = () => bindingOf(request, snapshot);
    const admission = await gatekeeper.admit({ ...actionOf(request, snapshot, sandbox), whenHeld });
    const record = admission.action;

    const open = { run, agent: request.agent?.id, background: request.background };
    if (admission.is === "allowed") {
      await (intent ? admission.record(intent) : readOnly ? admission.recordRead() : admission.record());
      if (intent) notes.write("call", { ...open, action: intent.action }, request.call);
      return { verdict: "pass", message: warningOf(record, request, snapshot) };
    }

    const detour = await this.#detour(request, caller, record);
    const canAsk = request.prompts && request.shellGate !== "deny" && takesAnyOnePerson(record);
    if (!detour && admission.is === "held" && canAsk) {
      const action = intent?.action ?? newId("act");
      await admission.recordAsPrompted(action);
      notes.write("call", { ...open, action, asked: { intent } }, request.call);
      return { verdict: "ask", message: `belay: ${record.grounds.join("; ")}. Recovery would be ${record.band}.` };
    }

    if (intent) await this.#checkpoints.discard(intent.action);
    return { verdict: "deny", message: detour ?? inOneLine(await admission.record()) };
  }

  /** A grant lifts a pause, but no rule and no freeze. */
  async #detour({ reading }: Before, { run, loggedIn }: HookCaller, { rules }: ActionRecord) {
    const { ledger, catalog } = this.parts;
    if (!loggedIn || !run || rules.some(({ verdict }) => refuses(verdict))) return undefined;
    return (await writeBlocker(ledger, [run], "fresh")) ? undefined : detourFor(ledger, catalog, run, reading.pauses);
  }

  async #ran({ action, run, asked }: OpenCall, startedAt?: number): Promise<void> {
    const { ledger } = this.parts;
    const held = asked && (await ledger.action(action));
    if (held?.status === "held") {
      const grounds = held.grounds.map((ground) => `let through at the host's prompt: ${ground}`);
      const passed = { ...held, verdict: "allow", grounds } as const;
      const gatekeeper = new Gatekeeper(this.parts, "shell", run);
      if (asked?.intent) await gatekeeper.begin(passed, asked.intent);
      else await ledger.recordAction({ ...passed, status: "committed" }).then(() => gatekeeper.count(passed));
    }
    await this.#checkpoints.finish(action, startedAt);
  }

  async #declined({ action: id }: OpenCall): Promise<void> {
    const { ledger } = this.parts;
    await this.#checkpoints.discard(id);
    const action = await ledger.action(id);
    if (action?.status === "committed" && action.images === "none")
      await ledger.recordAction({ ...action, status: "failed" });
  }

  /** No host reports that a person said no, so a call that was asked about and never ran stays held. */
  async #abandon({ action, run, asked }: OpenCall): Promise<void> {
    const isHeld = asked && (await this.parts.ledger.action(action))?.status === "held";
    await (isHeld ? this.#checkpoints.discard(action) : this.#checkpoints.finishOpen([run], [action]));
  }
}
