import { LRUCache } from "lru-cache";
import { newId } from "../../base/ids.ts";
import type { Environment } from "../../base/variables.ts";
import { Checkpoints } from "../../capture/files/project/checkpoints.ts";
import { Connections } from "../../capture/tool/connections.ts";
import { loadServers, unlistedServer } from "../../capture/tool/declarations.ts";
import type { Server } from "../../capture/tool/schema.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Evidence } from "../../oracle/assess.ts";
import type { Blocked, Held } from "../path/admission.ts";
import { admitPlainRead, Gatekeeper, type GateParts } from "../path/gatekeeper.ts";
import type { Submission } from "../path/proposal.ts";
import { inOneLine } from "../path/refusals.ts";
import { ownPaths } from "../manifests/own-paths.ts";
import { confinementOf } from "../shell/confinement.ts";
import type { Confinement } from "../shell/notes.ts";
import { classifyCall } from "./classify.ts";
import { exposureOf, matching, mismatchOf, variablesOf } from "./identify.ts";
import { OpenCalls } from "./open-calls.ts";
import { bindingOf, intentOf, requestOf, textOf } from "./record.ts";
import { giveUpOnUnanswered } from "./repeats.ts";
import type { CallAnswer, CallRequest, Ending, Origin, Terms } from "./request.ts";
import { stage, type Staged } from "./stage.ts";

const LONGEST_TEXT = 4000;
const NOTHING: Staged = { evidence: { changesData: false, hazards: [] }, stateDigest: "", changes: [] };

/** The run of a call, which is asked for only if the call leaves a record. */
export interface ToolCaller {
  /** Known for a run that logged in. Only such a run can be in a sandbox. */
  login?: string;
  /** Its run lasts only as long as the proxy. */
  isTemporary?: boolean;
  run(): Promise<string>;
}

const refuse = async (admission: Held | Blocked): Promise<CallAnswer> => ({
  verdict: "refuse",
  message: inOneLine(await admission.record()),
});

/** The MCP proxy's side of the gate. It runs in the gateway, or in a proxy that has opened the ledger itself. */
export class ToolGate {
  readonly #connections: Connections;
  readonly #checkpoints: Checkpoints;
  readonly #open: OpenCalls;
  readonly #ownPaths: string[];
  readonly #confined = new LRUCache<string, { sandbox?: Confinement }>({ max: 1000 });
  readonly #unlisted = new LRUCache<string, Server>({ max: 100 });
  /** A call that stopped to ask for input comes again, and its approval covers that. */
  readonly #paused = new LRUCache<string, string>({ max: 1000, ttl: 10 * 60_000 });

  /** `variables` fill in the secrets that the tools file names. */
  constructor(
    private readonly parts: GateParts,
    variables: Environment,
  ) {
    const { settings, ledger } = parts;
    this.#connections = new Connections(loadServers(settings), variables);
    this.#checkpoints = new Checkpoints({ home: settings.home, ledger, settings });
    this.#open = new OpenCalls(parts, this.#connections, this.#checkpoints);
    this.#ownPaths = ownPaths(settings);
  }

  terms(origin: Origin): Terms {
    const servers = this.#candidates(origin);
    const serial = servers.flatMap(({ tools }) => Object.keys(tools).filter((name) => tools[name]?.capture));
    return { variables: servers.flatMap(variablesOf), serial };
  }

  async admit(call: CallRequest, caller: ToolCaller): Promise<CallAnswer> {
    const { settings, ledger } = this.parts;
    const { origin } = call;
    const confinement = caller.login ? this.#confinementOf(caller.login) : undefined;
    const sandbox = confinement?.root;
    const { server, unreachable } = this.#identify(origin, confinement);
    const reading = await classifyCall(call, server, {
      origin,
      sandbox,
      ownPaths: this.#ownPaths,
      vault: settings.s3?.vault,
    });
    const { writes, hazards, effects } = reading;
    if (!writes && hazards.length === 0 && (await admitPlainRead(this.parts, "mcp", effects)))
      return { verdict: "pass" };

    const run = await caller.run();
    const gatekeeper = await Gatekeeper.ofLiveRun(this.parts, "mcp", run);
    const action = newId("act");
    const intent = intentOf(call, reading, server, !unreachable);
    const text = textOf(call, reading);
    const actionWith = ({ hazards: more, proof }: Evidence): Submission => ({
      statements: [text.slice(0, LONGEST_TEXT)],
      effects,
      hazards: [...hazards, ...more],
      proof,
      changesData: writes,
      notDone: `${call.tool} was not called`,
    });

    if (writes) {
      const retriesAnyRun = caller.isTemporary;
      await giveUpOnUnanswered(ledger, run, intent.digest, retriesAnyRun);
      const digest = () => intent.digest;
      const foreseen = await gatekeeper.admit({ ...actionWith(NOTHING.evidence), digest, retriesAnyRun });
      // Nothing is read or rehearsed for a call that is blocked whatever its proof.
      if (foreseen.is === "blocked" && (foreseen.retry ?? reading.declared?.capture)) return refuse(foreseen);
    }
    const limits = { drill: settings.gate.mode === "guarantee", maxImageBytes: settings.maxImageBytes };
    const means = { connections: this.#connections, checkpoints: this.#checkpoints, ...limits };
    const staged = writes
      ? await stage({ action, call, reading, intent, server, unreachable, sandbox, ...means })
      : NOTHING;
    if (Array.isArray(staged)) return { verdict: "look", calls: staged };

    const admission = await gatekeeper.admit({
      ...actionWith(staged.evidence),
      amend: (record) => this.#resumed(run, call, record),
      whenHeld: () => bindingOf(call, text, intent, staged),
    });
    if (admission.is !== "allowed") {
      if (staged.checkpoint) await this.#checkpoints.discard(action);
      return refuse(admission);
    }

    const { verdict, grounds, approval } = admission.action;
    const warning = verdict === "warn" ? `belay: ${grounds.join("; ")}.` : undefined;
    if (!writes) {
      await admission.recordRead();
      return { verdict: "pass", warning };
    }
    const { changes, captured, checkpoint } = staged;
    const kept = { ...intent, captured, ...(changes.length === 0 && { compensate: undefined }) };
    const outcomeKeys = { digest: intent.digest, tool: intent.tool, idempotencyKey: intent.idempotencyKey };
    const pending = await admission.record(
      checkpoint ? { ...checkpoint, intent: outcomeKeys } : { action, kind: "tool", intent: kept, changes },
    );
    const request = approval ? requestOf(call) : undefined;
    this.#open.add({ pending, intent: kept, server, request, hasCheckpoint: !!checkpoint });
    return { verdict: "pass", action, warning };
  }

  async end(action: string, ending: Ending, run: string): Promise<void> {
    const call = await this.#open.end(action, run, ending);
    const approval = call?.pending.action.approval;
    if (approval && ending.how === "paused") this.#paused.set(run + call.request, approval);
  }

  async close(): Promise<void> {
    await this.#open.close();
    await this.#connections.close();
    await this.#checkpoints.close();
  }

  /** A run is confined before its agent starts, so the first answer holds. */
  #confinementOf(run: string): Confinement | undefined {
    const known = this.#confined.get(run) ?? { sandbox: confinementOf(this.parts.settings.home, run) };
    this.#confined.set(run, known);
    return known.sandbox;
  }

  #candidates(origin: Origin): [Server, ...Server[]] {
    const [first, ...others] = matching(this.#connections.servers, origin);
    if (first) return [first, ...others];
    const key = JSON.stringify([origin.command, origin.url]);
    const server = this.#unlisted.get(key) ?? unlistedServer(origin);
    this.#unlisted.set(key, server);
    return [server];
  }

  #identify(origin: Origin, sandbox: Confinement | undefined): { server: Server; unreachable?: string } {
    const candidates = this.#candidates(origin);
    const mismatch = (one: Server) => mismatchOf(one, origin, this.#connections.variables);
    const server = candidates.find((one) => !mismatch(one)) ?? candidates[0];
    if (!server.file)
      return { server, unreachable: "the tools file does not list this server, so an undo could not reach it" };
    return { server, unreachable: mismatch(server) ?? (sandbox && exposureOf(server, sandbox)) };
  }

  #resumed(run: string, call: CallRequest, record: ActionRecord): ActionRecord {
    if (record.verdict !== "hold") return record;
    const key = run + requestOf(call);
    const approval = this.#paused.get(key) ?? null;
    this.#paused.delete(key);
    return { ...record, approval };
  }
}
