import type { IncomingMessage, ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { TLSSocket } from "node:tls";
import { printable } from "../../base/text.ts";
import { pathOf } from "./address.ts";
import { S3Error } from "./exchange.ts";
import type { ProxiedRequest } from "./proxied-request.ts";
import { pour } from "./pump.ts";
import type { Reply } from "./store-call.ts";
import type { Upstream } from "./upstream.ts";

/** What a client gets in place of the store's own word that its upload succeeded. */
export interface Answer {
  status: number;
  location: string;
  xml?: string;
}

/** What describes the store's connection or its address. */
const NOT_RELAYED =
  /^(connection|keep-alive|transfer-encoding|trailer|upgrade|proxy-.*|alt-svc|strict-transport-security|set-cookie|(content-)?location|content-length)$/i;
/** These errors are about the gateway's own keys, and Amazon's quote the session token and the host. */
const OWN_KEYS_REFUSED =
  /<Code>(SignatureDoesNotMatch|InvalidAccessKeyId|ExpiredToken|InvalidToken|TokenRefreshRequired|AuthorizationHeaderMalformed|RequestTimeTooSkewed)<\/Code>/;
const MAX_WARNING_LENGTH = 2000;
const MAX_WARNINGS = 4;
const LINGER_IDLE_MS = 5000;
const LINGER_MS = 300e3;

export const xmlText = (text: string) =>
  printable(text).replace(/[&<>\ufffe\uffff]/g, (mark) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[mark] ?? "?");

const xmlDocument = (root: string) => Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>\n${root}`);

const headerText = (text: string) =>
  text.replace(/[^ -~]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Clients give up on a head that is too long. */
const warningHeaders = (warnings: readonly string[]) =>
  warnings.slice(0, MAX_WARNINGS).flatMap((text) => ["x-belay-warning", headerText(text).slice(0, MAX_WARNING_LENGTH)]);

/** Many clients read no answer until they have sent everything, and closing on unread bytes resets the connection. */
async function discardBody(incoming: IncomingMessage): Promise<void> {
  const giveUp = () => incoming.socket.destroy();
  const [idle, limit] = [setTimeout(giveUp, LINGER_IDLE_MS), setTimeout(giveUp, LINGER_MS)];
  const onData = () => {
    idle.refresh();
    // An abandoned reader may pause the stream once more.
    process.nextTick(() => incoming.resume());
  };
  await finished(incoming.on("data", onData).resume()).catch(() => {});
  for (const timer of [idle, limit]) clearTimeout(timer);
}

/** Ends the answer once the request has ended too. It does not wait for that. */
function finish(outgoing: ServerResponse, last?: Buffer): void {
  if (last?.length) outgoing.write(last);
  if (outgoing.req.complete) return void outgoing.end();
  outgoing.flushHeaders();
  void discardBody(outgoing.req).then(() => outgoing.end());
}

export function answerError(outgoing: ServerResponse, error: S3Error, warnings: readonly string[] = []): void {
  // Half a body must not look like a whole one.
  if (outgoing.headersSent) return void outgoing.destroy();
  const fields = `<Code>${xmlText(error.code)}</Code><Message>${xmlText(error.message)}</Message>`;
  const body = xmlDocument(`<Error>${fields}</Error>`);
  // The answer to a HEAD has no body to say why.
  const notes = outgoing.req.method === "HEAD" ? [error.message, ...warnings] : warnings;
  const headers = ["content-type", "application/xml", ...warningHeaders(notes), "content-length", `${body.length}`];
  finish(outgoing.writeHead(error.status, headers), body);
}

/** Where the client itself would find what it named. */
export function ownLocation({ headers, socket, url = "" }: IncomingMessage): string {
  return `${socket instanceof TLSSocket ? "https" : "http"}://${headers.host}${url.split("?")[0]}`;
}

async function checkRelayable({ request }: ProxiedRequest, reply: Reply, upstream: Upstream): Promise<void> {
  const { status } = reply;
  const redirected = status >= 300 && status < 400 && status !== 304;
  const refusal = status === 400 || status === 403 ? OWN_KEYS_REFUSED.exec(await reply.text())?.[1] : undefined;
  if (!redirected && !refusal) return;
  upstream.forgetRegion(request.bucket);
  const fault = refusal ? `refused the gateway's own signature (${refusal})` : `answered with a redirect (${status})`;
  upstream.log.warn(`The store ${fault} for ${printable(pathOf(request))}. Check the BELAY_S3_* settings.`);
  throw new S3Error(502, "BadGateway", `belay: the store ${fault}`);
}

/** Undefined for an answer that streams. A write's is short, and is worth having even if the run has been stopped. */
async function wholeBody(proxied: ProxiedRequest, reply: Reply, outgoing: ServerResponse): Promise<Buffer | undefined> {
  const { request, replacement } = proxied;
  if (request.method === "POST" && request.query.has("uploadId")) {
    const location = `<Location>${xmlText(ownLocation(outgoing.req))}</Location>`;
    return Buffer.from((replacement ?? (await reply.text())).replace(/<Location>[^<]*<\/Location>/, () => location));
  }
  if (replacement !== undefined) return Buffer.from(replacement);
  return reply.isRead || !(request.method === "GET" || request.query.has("select")) ? reply.bytes() : undefined;
}

/** Gives the client the store's answer, byte for byte but for the store's address. */
export async function relay(
  proxied: ProxiedRequest,
  outgoing: ServerResponse,
  upstream: Upstream,
  success?: (etag: string) => Answer,
): Promise<void> {
  const { request, signal, warnings } = proxied;
  const reply = await proxied.reply();
  await checkRelayable(proxied, reply, upstream);
  let whole = await wholeBody(proxied, reply, outgoing);
  if (!whole) signal.throwIfAborted();

  const headers = reply.rawHeaders.filter((_, at, all) => !NOT_RELAYED.test(all[at - (at % 2)] ?? ""));
  const answer = reply.status < 300 ? success?.(reply.headers.etag ?? "") : undefined;
  const { location } = reply.headers;
  if (answer) headers.push("location", answer.location);
  else if (location) headers.push("location", /^\/[^/]/.test(location) ? location : ownLocation(outgoing.req));
  if (answer?.xml) {
    headers.push("content-type", "application/xml");
    whole = xmlDocument(answer.xml);
  }
  headers.push(...warningHeaders(warnings));
  const status = answer?.status ?? reply.status;
  const hasBody = request.method !== "HEAD" && status !== 204 && status !== 304;
  const length = whole && hasBody ? String(whole.length) : reply.headers["content-length"];
  // Last, since Node recodes a Content-Disposition that follows it.
  if (length !== undefined && answer?.status !== 204) headers.push("content-length", length);
  outgoing.writeHead(status, headers);
  if (!whole) await reply.stream((bytes) => pour(outgoing, [bytes], bytes), signal);
  finish(outgoing, whole);
}
