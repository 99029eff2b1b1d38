import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import type { Logger } from "../../base/log.ts";
import { ConnectionLimit } from "../../base/connection-limit.ts";
import type { Settings } from "../../base/settings.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { watchInterruptions } from "../path/interruptions.ts";
import { type Answer, answerError, relay } from "./answer.ts";
import type { Chain } from "./aws-chunked.ts";
import { claimOf, verifyClaim } from "./claim.ts";
import { type Guard, S3Error } from "./exchange.ts";
import { isForm } from "./form.ts";
import { answerPreflight, receiveForm } from "./form-upload.ts";
import { type Head, parseHead } from "./head.ts";
import { legacyKeyOf, verifyLegacyUrl } from "./legacy-url.ts";
import { ProxiedRequest } from "./proxied-request.ts";
import { Payload, payloadTermsOf } from "./payload.ts";
import { clientLeft } from "./pump.ts";
import { objectRequestOf } from "./request.ts";
import { ownerOfKey } from "./run-keys.ts";
import { UNSIGNED } from "./sigv4.ts";
import { isAmazon, Upstream } from "./upstream.ts";

export interface ObjectGateway {
  port: number;
  connections(): number;
  /** Takes no new request, and waits for those in flight until their grace is over. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

interface Options {
  settings: Pick<Settings, "s3" | "host" | "s3Port" | "tls"> & Partial<Pick<Settings, "limits">>;
  ledger: Ledger;
  guard: Guard;
  log: Logger;
}

interface InFlight {
  run?: string;
  since: number;
  abort: AbortController;
}

/** A request whose signature is good. */
interface Signed {
  run: string;
  head: Head;
  payloadHash: string;
  chain?: Chain;
  form?: { body: Readable; success: (etag: string) => Answer };
}

/** An upload may take hours. Idle connections outlast a client's own patience, so that it is the client who closes. */
const SERVER_OPTIONS = { requestTimeout: 0, keepAliveTimeout: 120e3, maxHeaderSize: 2 ** 16 };

/** Listens for S3 clients. */
export async function startObjectGateway({ settings, ledger, guard, log }: Options): Promise<ObjectGateway> {
  if (!settings.s3) throw new Error("the object gateway needs a store");
  const upstream = await Upstream.open(settings.s3, log);
  const domains = [...(settings.s3.domains ?? []), settings.host.toLowerCase(), "localhost"];
  const naming = { domains: domains.sort((a, b) => b.length - a.length), literal: isAmazon(upstream.endpoint) };
  const { limits = LIMITS } = settings;
  const connectionLimit = new ConnectionLimit(limits.connections);
  const sockets = new Set<Socket>();
  const inFlight = new Map<InFlight, Promise<void>>();
  const shuttingDown = () => new S3Error(503, "ServiceUnavailable", "belay: the gateway is shutting down");

  const ownerOf = (accessKeyId: string) => ownerOfKey(accessKeyId, ledger, () => upstream.keys());

  async function authenticate(head: Head): Promise<Signed> {
    const legacyKey = legacyKeyOf(head, Date.now());
    if (legacyKey !== undefined) {
      const { run, secret } = await ownerOf(legacyKey);
      return { run, head: verifyLegacyUrl(head, secret, naming), payloadHash: UNSIGNED };
    }
    const claim = claimOf(head, Date.now());
    const { run, secret } = await ownerOf(claim.accessKeyId);
    const chain = { signer: verifyClaim(head, claim, secret), seed: claim.signature };
    return { run, head, payloadHash: claim.payloadHash, chain };
  }

  async function admit(outgoing: http.ServerResponse, flight: InFlight): Promise<Signed> {
    const incoming = outgoing.req;
    if (!server.listening) throw shuttingDown();
    if (incoming.headers.via?.includes(upstream.via))
      throw new S3Error(508, "LoopDetected", "belay: the store's address leads back to this gateway");
    const given = parseHead(incoming.method ?? "", incoming.url ?? "", incoming.rawHeaders);
    const signedIn = (run: string) => {
      if (!connectionLimit.take(incoming.socket))
        throw new S3Error(503, "SlowDown", `belay: ${connectionLimit.refusal}`);
      flight.run = run;
    };
    const { signal } = flight.abort;
    if (isForm(given))
      return receiveForm(given, outgoing, { naming, loginMs: limits.loginMs, signal, ownerOf, signedIn });
    const signed = await authenticate(given);
    signedIn(signed.run);
    return signed;
  }

  function proxy({ run, head, payloadHash, chain, form }: Signed, outgoing: http.ServerResponse, signal: AbortSignal) {
    const terms = payloadTermsOf(head, payloadHash);
    const request = objectRequestOf(head, run, terms.size, naming);
    const openBody = () => {
      if (form) return form.body;
      // Even for an empty body: botocore loses its place on the connection without it.
      if (outgoing.req.headers.expect) outgoing.writeContinue();
      return outgoing.req;
    };
    return new ProxiedRequest({ request, payload: new Payload(request, terms, chain), openBody, upstream, signal });
  }

  async function serve(outgoing: http.ServerResponse, flight: InFlight): Promise<void> {
    const { socket } = outgoing.req;
    const onClose = () => flight.abort.abort(clientLeft());
    socket.on("close", onClose);
    let signed: Signed | undefined;
    let proxied: ProxiedRequest | undefined;
    try {
      signed = await admit(outgoing, flight);
      proxied = proxy(signed, outgoing, flight.abort.signal);
      await guard(proxied);
      await relay(proxied, outgoing, upstream, signed.form?.success);
    } catch (thrown) {
      // A guard that was interrupted in a wait of its own throws whatever that wait did.
      const error: unknown = thrown instanceof S3Error ? thrown : (flight.abort.signal.reason ?? thrown);
      if (!(error instanceof S3Error)) log.error({ err: error }, `A request failed: ${messageOf(error)}`);
      const unexpected = new S3Error(500, "InternalError", "belay: the request failed; the gateway's log says why");
      answerError(outgoing, error instanceof S3Error ? error : unexpected, proxied?.warnings);
    } finally {
      socket.off("close", onClose);
      proxied?.close();
      signed?.form?.body.destroy();
    }
  }

  function onRequest(_incoming: http.IncomingMessage, outgoing: http.ServerResponse): void {
    if (answerPreflight(outgoing)) return;
    const flight = { since: Date.now(), abort: new AbortController() };
    const served = serve(outgoing, flight).catch(() => void outgoing.destroy());
    inFlight.set(
      flight,
      served.finally(() => inFlight.delete(flight)),
    );
  }

  async function abortInterrupted(): Promise<void> {
    const [oldest] = inFlight.keys();
    for (const { id, stoppedAt, revokedAt } of oldest ? await ledger.interruptions(new Date(oldest.since)) : []) {
      const reason = new S3Error(403, "AccessDenied", `belay: run ${id} was ${revokedAt ? "revoked" : "stopped"}`);
      for (const { run, since, abort } of inFlight.keys())
        if (run === id && (revokedAt !== null || since <= Date.parse(stoppedAt ?? ""))) abort.abort(reason);
    }
  }

  const options = { ...SERVER_OPTIONS, headersTimeout: limits.loginMs, keepAlive: true };
  const server = settings.tls ? https.createServer({ ...options, ...settings.tls }) : http.createServer(options);
  server.on("request", onRequest).on("checkContinue", onRequest);
  server.on("connection", (socket: Socket) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    connectionLimit.arrive(socket);
  });
  await once(server.listen(settings.s3Port, settings.host), "listening");
  server.on("error", (error) => log.error(`Could not accept a connection: ${error.message}`));
  const watch = watchInterruptions(ledger, log, abortInterrupted);

  return {
    port: (server.address() as AddressInfo).port,
    connections: () => sockets.size,
    async drain() {
      server.close();
      await Promise.race([Promise.all(inFlight.values()), sleep(limits.shutdownGraceMs, undefined, { ref: false })]);
    },
    /** A write that the store already has is waited for, so that its outcome is recorded. */
    async close() {
      server.close();
      for (const { abort } of inFlight.keys()) abort.abort(shuttingDown());
      await Promise.all([watch.stop(), ...inFlight.values()]);
      for (const socket of sockets) socket.destroy();
      upstream.close();
    },
  };
}
