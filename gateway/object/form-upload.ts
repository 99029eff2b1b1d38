/** A presigned POST is judged, captured and sent as the PUT that it stands for, and answered as a form. */

import type { ServerResponse } from "node:http";
import { tagsIn } from "../../capture/s3/lifecycle.ts";
import { rootOf } from "../../capture/s3/xml.ts";
import { addressOf, type Naming, pathOf } from "./address.ts";
import { type Answer, ownLocation, xmlText } from "./answer.ts";
import { S3Error } from "./exchange.ts";
import { openForm, spool } from "./form.ts";
import { checkPolicy, formClaimOf } from "./form-policy.ts";
import { asHeaderValue, encodeComponent, encodePath, type Head, invalid } from "./head.ts";

interface Context {
  naming: Naming;
  loginMs: number;
  signal: AbortSignal;
  /** Finds a key's run and secret. */
  ownerOf(accessKeyId: string): Promise<{ run: string; secret: string }>;
  /** Called before the file is read. */
  signedIn(run: string): void;
}

const HEADER_FIELD = /^(x-amz-.+|content-(type|encoding|language|disposition|md5)|cache-control|expires)$/;
/** A form carries its own signature and no cookie counts, so any page may send one and read the answer. */
const ANY_PAGE = { "access-control-allow-origin": "*", "access-control-expose-headers": "etag, location" };

/** Answers the question that a browser asks before a script's upload, and says whether this was one. */
export function answerPreflight(outgoing: ServerResponse): boolean {
  const { method, headers } = outgoing.req;
  if (method !== "OPTIONS" || headers["access-control-request-method"] !== "POST") return false;
  outgoing.writeHead(204, { ...ANY_PAGE, "access-control-allow-headers": "*" }).end();
  return true;
}

function taggingOf(xml: string): string {
  const root = rootOf(xml);
  if (!root) throw new S3Error(400, "MalformedXML", "belay: the form's tagging is not XML");
  return tagsIn(root)
    .map((tag) => tag.map(encodeComponent).join("="))
    .join("&");
}

function headersOf(fields: ReadonlyMap<string, string>): Map<string, string> {
  if (fields.has("x-amz-copy-source")) throw invalid("a form cannot copy an object");
  const headers = new Map<string, string>();
  for (const [name, value] of fields) {
    if (name === "acl") headers.set("x-amz-acl", asHeaderValue(name, value));
    else if (name === "tagging") headers.set("x-amz-tagging", taggingOf(value));
    else if (HEADER_FIELD.test(name) && name !== "x-amz-checksum-algorithm")
      headers.set(name, asHeaderValue(name, value));
  }
  return headers;
}

function successOf(fields: ReadonlyMap<string, string>, bucket: string, key: string, location: string) {
  return (etag: string): Answer => {
    const redirect = URL.parse(fields.get("success_action_redirect") ?? fields.get("redirect") ?? "");
    if (redirect) {
      for (const [name, value] of Object.entries({ bucket, key, etag })) redirect.searchParams.append(name, value);
      return { status: 303, location: redirect.href };
    }
    const status = fields.get("success_action_status");
    if (status !== "201") return { status: status === "200" ? 200 : 204, location };
    const elements = Object.entries({ Location: location, Bucket: bucket, Key: key, ETag: etag });
    const xml = elements.map(([name, value]) => `<${name}>${xmlText(value)}</${name}>`).join("");
    return { status: 201, location, xml: `<PostResponse>${xml}</PostResponse>` };
  };
}

export async function receiveForm(given: Head, outgoing: ServerResponse, context: Context) {
  const incoming = outgoing.req;
  const { naming, loginMs, signal } = context;
  outgoing.setHeaders(new Map(Object.entries(ANY_PAGE)));
  const { bucket, key: keyInUrl } = addressOf(given, naming);
  if (bucket === null || keyInUrl !== null || given.query.size > 0)
    throw new S3Error(405, "MethodNotAllowed", "belay: a browser form is posted to its bucket's address");
  if (incoming.headers.expect) outgoing.writeContinue();
  try {
    const { fields, file } = await openForm(incoming, loginMs, signal);
    const claim = formClaimOf(fields);
    const { run, secret } = await context.ownerOf(claim.accessKeyId);
    claim.verify(secret);
    const range = checkPolicy(fields, bucket, Date.now());
    const key = fields.get("key");
    if (!key) throw invalid('the form needs a field named "key", before its file');
    const headers = headersOf(fields);
    context.signedIn(run);

    const { size, sha256, body } = await spool(file, range, signal);
    headers.set("content-length", String(size));
    const head: Head = { method: "PUT", path: pathOf({ bucket, key }), query: new Map(), headers };
    const location = `${ownLocation(incoming).replace(/\/$/, "")}/${encodePath(key)}`;
    return { run, head, payloadHash: sha256, form: { body, success: successOf(fields, bucket, key, location) } };
  } finally {
    incoming.unpipe();
  }
}
