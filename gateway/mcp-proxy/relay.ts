import pLimit from "p-limit";
import { messageOf } from "../../base/errors.ts";
import type { Environment } from "../../base/variables.ts";
import { statelessVersion } from "../../capture/tool/http-headers.ts";
import { Requests } from "../../capture/tool/requests.ts";
import { taskIn } from "../../capture/tool/task.ts";
import { type Listener, type Message, parsed, type Upstream } from "../../capture/tool/upstream.ts";
import { Hints, ownParams } from "./hints.ts";
import { variableDigest } from "./identify.ts";
import { spelling } from "./repeats.ts";
import { type CallAnswer, type GateClient, type Ending, endingOf, type Origin, SIDE_BY_SIDE_MS } from "./request.ts";
import { Tasks } from "./tasks.ts";
import { errorReply, type Incoming, readIncoming, refusalReply } from "./wire.ts";

export interface RelayParts {
  origin: Omit<Origin, "variables">;
  /** The server's. */
  env: Environment;
  gateClient: GateClient;
  open(listener: Listener): Upstream;
  toHost(line: Buffer | string): void;
  warn(text: string): void;
}

/** A tool call, from its arrival until its answer has been passed on. */
interface Flight extends Extract<Incoming, { is: "call" }> {
  stage: "judging" | "cancelled" | "sent";
  action?: string;
  sentAt?: number;
  /** Lets the next call that waits its turn go. */
  release?: () => void;
}

/** Passes every line on as it came, and puts each tool call to the gate first. */
export class Relay {
  /** Says why the server went away. */
  readonly closed: Promise<string>;
  /** Fails if the gate cannot be set up. */
  readonly ready: Promise<{ origin: Origin; serial: Set<string> }>;
  readonly #upstream: Upstream;
  readonly #requests = new Requests((text, message) => this.#upstream.send(text, message));
  readonly #hints = new Hints(this.#requests);
  readonly #tasks = new Tasks(this.#requests);
  readonly #flights = new Map<unknown, Flight>();
  readonly #listings = new Set<unknown>();
  readonly #inTurn = pLimit(1);
  readonly #work = new Set<Promise<unknown>>();
  #gone: string | undefined;

  constructor(private readonly parts: RelayParts) {
    let onClosed = (_reason: string) => {};
    this.closed = new Promise((resolve) => (onClosed = resolve));
    this.#upstream = parts.open({
      message: (line) => this.#fromServer(line),
      failed: (id, reason, mayHaveRun) => this.#failed(id, reason, mayHaveRun),
      closed: (reason) => {
        this.#gone = reason;
        this.#requests.end(reason);
        for (const [id, { stage }] of this.#flights) if (stage === "sent") this.#failed(id, reason, true);
        this.#track(this.#tasks.abandon());
        onClosed(reason);
      },
    });
    this.ready = parts.gateClient.terms({ ...parts.origin, variables: {} }).then((terms) => {
      const set = terms.variables.filter((name) => parts.env[name] !== undefined);
      const variables = Object.fromEntries(set.map((name) => [name, variableDigest(parts.env[name] ?? "")]));
      return { origin: { ...parts.origin, variables }, serial: new Set(terms.serial) };
    });
  }

  fromHost(line: Buffer): void {
    const incoming = readIncoming(line);
    if (incoming.is === "blank") return;
    if (incoming.is === "refused")
      return incoming.reply
        ? this.parts.toHost(incoming.reply)
        : this.parts.warn(`A message was dropped: ${incoming.reason}.`);
    const { id, method, params } = incoming.message;
    // Its answer would be taken for the call's.
    if (method !== undefined && this.#flights.has(id))
      return this.parts.toHost(
        errorReply(incoming.is === "call" ? incoming.id : JSON.stringify(id), -32600, "belay: that id is in use"),
      );
    if (incoming.is === "call") {
      const flight: Flight = { ...incoming, stage: "judging" };
      this.#flights.set(id, flight);
      return this.#track(this.#start(flight));
    }
    if (method === "tools/list") this.#listings.add(id);
    this.#tasks.fromHost(incoming.message);
    const cancelled = method === "notifications/cancelled" ? this.#flights.get(params?.requestId) : undefined;
    if (cancelled && cancelled.stage !== "sent") return void (cancelled.stage = "cancelled");
    this.#upstream.send(incoming.text, incoming.message);
    if (cancelled) this.#track(this.#report(cancelled, { how: "silent" }));
  }

  /** Calls that are under way get a moment to end. What is left then is recorded as unknown. */
  async close(patience: Promise<unknown>): Promise<void> {
    await Promise.race([this.#idle(), patience]);
    await this.#upstream.close();
    await this.#tasks.abandon();
    await this.#idle();
  }

  async #idle(): Promise<void> {
    while (this.#work.size > 0) await Promise.all(this.#work);
  }

  #track(work: Promise<unknown>): void {
    const tracked = work
      .catch((error: unknown) => this.parts.warn(messageOf(error)))
      .finally(() => this.#work.delete(tracked));
    this.#work.add(tracked);
  }

  async #start(flight: Flight): Promise<void> {
    const fly = async () => {
      const released = new Promise<void>((resolve) => (flight.release = resolve));
      if (await this.#send(flight)) await released;
    };
    if (!(await this.ready).serial.has(flight.tool)) return fly();
    // A retry that waited its turn would be sent as soon as the first had succeeded.
    const first = this.#repeatedBy(flight);
    if (first) this.#track(this.#report(first, { how: "silent" }));
    await this.#inTurn(fly);
  }

  /** The unanswered call that the host has given up on, since it sends the same again. */
  #repeatedBy({ tool, arguments: given }: Flight): Flight | undefined {
    const isOverdue = ({ sentAt = Infinity }: Flight) => performance.now() - sentAt > SIDE_BY_SIDE_MS;
    return [...this.#flights.values()].findLast(
      (one) => one.tool === tool && isOverdue(one) && spelling(one.arguments) === spelling(given),
    );
  }

  async #admission({ tool, message, arguments: given }: Flight): Promise<CallAnswer> {
    const call = {
      origin: (await this.ready).origin,
      tool,
      arguments: given,
      readOnlyHint: await this.#hints.of(tool, message),
    };
    const first = await this.parts.gateClient.admit(call);
    if (first.verdict !== "look") return first;
    const seen = await Promise.all(first.calls.map((read) => this.#requests.call(read, ownParams(message)))).catch(
      () => [],
    );
    return this.parts.gateClient.admit({ ...call, seen });
  }

  /** Whether the call went to the server. A gate that fails lets nothing through. */
  async #send(flight: Flight): Promise<boolean> {
    const { message, tool } = flight;
    const refusal = (why: unknown): CallAnswer => ({
      verdict: "refuse",
      message: `belay: blocked: ${tool} was not called: ${messageOf(why)}`,
    });
    const admission =
      flight.stage === "judging" ? await this.#admission(flight).catch(refusal) : refusal("it was cancelled");
    if (admission.verdict === "pass") flight.action = admission.action;
    if (admission.verdict === "pass" && flight.stage === "judging" && !this.#gone) {
      if (admission.warning) this.parts.warn(admission.warning);
      flight.stage = "sent";
      flight.sentAt = performance.now();
      this.#upstream.send(flight.text, message);
      return true;
    }
    this.#flights.delete(message.id);
    await this.#report(flight, { how: "unsent" });
    const text = admission.verdict === "refuse" ? admission.message : `belay: ${tool} was not called: ${this.#gone}`;
    if (flight.stage !== "cancelled") this.parts.toHost(refusalReply(flight.id, text, !!statelessVersion(message)));
    return false;
  }

  async #report({ action, release }: Flight, ending: Ending): Promise<void> {
    const warn = (error: unknown) => this.parts.warn(`The outcome of ${action} was not recorded: ${messageOf(error)}`);
    if (action) await this.parts.gateClient.end(action, ending).catch(warn);
    if (ending.how !== "deferred") release?.();
  }

  /** Ends once the server's answer to a write is on record. */
  #record(flight: Flight, answer: Message): Promise<void> {
    const task = taskIn(answer.result);
    if (!task) return this.#report(flight, endingOf(answer));
    return this.#tasks.follow(task, {
      params: ownParams(flight.message),
      report: (ending) => this.#report(flight, ending),
      onPause: () => flight.release?.(),
    });
  }

  /** A write's answer waits for its record, so that an undo that follows at once covers it. */
  #land(flight: Flight, record: () => Promise<void>, line: Buffer | string): void {
    this.#flights.delete(flight.message.id);
    if (flight.action) return this.#track(record().then(() => this.parts.toHost(line)));
    this.parts.toHost(line);
    flight.release?.();
  }

  #fromServer(line: Buffer): void {
    const message = parsed(line);
    const { id, method } = message;
    if (method === "notifications/tools/list_changed") this.#hints.forget();
    if (method === undefined) {
      if (this.#requests.take(id, message)) return;
      if (this.#listings.delete(id)) this.#hints.learn(message.result);
      const flight = this.#flights.get(id);
      if (flight?.stage === "sent") return this.#land(flight, () => this.#record(flight, message), line);
    }
    const recording = this.#tasks.fromServer(message);
    if (recording) this.#track(recording.then(() => this.parts.toHost(line)));
    else this.parts.toHost(line);
  }

  #failed(id: unknown, reason: string, mayHaveRun: boolean): void {
    if (this.#requests.take(id, reason)) return;
    const flight = this.#flights.get(id);
    const unknownOutcome =
      flight?.action && mayHaveRun ? `. It is not known whether ${flight.tool} took effect (${flight.action})` : "";
    const reply = errorReply(flight?.id ?? JSON.stringify(id), -32000, `belay: ${reason}${unknownOutcome}`);
    if (flight) this.#land(flight, () => this.#report(flight, { how: mayHaveRun ? "lost" : "unsent" }), reply);
    else this.parts.toHost(reply);
  }
}
