import { hash } from "node:crypto";
import { rowChange } from "../../../capture/journal/summary.ts";
import type { ObjectDriver } from "../../../capture/s3/driver.ts";
import { identityOf, sorted, stampOf, urlOf, versionsIn } from "../../../capture/s3/state.ts";
import { digestOf } from "../../../ledger/chain/chain.ts";
import type { ApprovalBinding } from "../../path/hold.ts";
import type { Exchange, ObjectRequest } from "../exchange.ts";
import type { Operation } from "./classify.ts";
import type { Survey } from "./survey.ts";
import type { Upload } from "./uploads.ts";

/** A held upload of up to this size is read, so that its approval binds the very bytes. */
const LARGEST_READ = 8 * 2 ** 20;
const LONGEST_TEXT = 4000;
const SAMPLED = 20;

const isSecret = (header: string): boolean => header.endsWith("-customer-key");

/** One line, as the log shows it. */
export function statementOf(
  { method, bucket, key, query }: ObjectRequest,
  { source, kind, objects }: Operation,
): string {
  const parameters = [...query].flatMap(([name, value]) =>
    name === "x-id" ? [] : [value ? `${name}=${value}` : name],
  );
  const url = `s3://${bucket ?? ""}${key === null ? "" : `/${key}`}${parameters.length > 0 ? `?${parameters.join("&")}` : ""}`;
  const keys = kind === "delete-many" ? ` ${objects.map((object) => object.key).join(", ")}` : "";
  return `${method} ${url}${source ? ` from ${urlOf(source)}` : ""}${keys}`.slice(0, LONGEST_TEXT);
}

export const headersDigest = ({ headers }: ObjectRequest): string =>
  digestOf(JSON.stringify(sorted(Object.entries(headers))));

interface Subject {
  exchange: Exchange;
  operation: Operation;
  survey?: Survey;
  upload?: Upload;
}

async function payloadOf(exchange: Exchange): Promise<string> {
  if ((exchange.request.size ?? 0) <= LARGEST_READ)
    return `SHA-256 ${hash("sha256", await exchange.body(LARGEST_READ))}`;
  const declared = Object.entries(exchange.delivery.digests).map((digest) => digest.join(" "));
  return declared.join(", ") || "content not known yet: the approval binds only its length";
}

export async function bindingOf(
  { exchange, operation, survey, upload }: Subject,
  driver: ObjectDriver,
): Promise<ApprovalBinding> {
  const { request } = exchange;
  const { method, bucket, key, query, headers, size = 0 } = request;
  const payload = await payloadOf(exchange);
  // A client that is refused at the end of a multipart upload starts a new one, with another id and the same parts.
  const parameters = sorted(
    [...query].map(([name, value]) => [name, name === "uploadId" && upload ? upload.start : value]),
  );
  const changes = survey?.changes ?? [];
  const states = changes.map(({ target, before }) => [target, identityOf(before), versionsIn(before).map(stampOf)]);
  const shown = Object.entries(headers).map(([name, value]) => `${name}: ${isSecret(name) ? "(secret)" : value}`);
  const lines = [
    statementOf(request, operation),
    ...shown,
    ...(size > 0 ? [`${size} bytes, ${payload}`] : []),
    operation.text,
  ];
  const deletes = operation.kind.startsWith("delete");
  return {
    request: digestOf(JSON.stringify([method, bucket, key, parameters, headersDigest(request), size, payload])),
    state: digestOf(JSON.stringify([states, survey?.source ? stampOf(survey.source) : null])),
    preview: {
      statements: lines.filter(Boolean).map((text) => ({ text, parameters: [] })),
      rows: changes.slice(0, SAMPLED).map(({ target, before }) => {
        const { from, ...row } = rowChange(driver, target, before, before);
        if (deletes) return { ...row, from, to: null };
        const name = operation.subresource ?? "content";
        const old = from?.size && {
          content: `${from.size} bytes, modified ${from.modified}`,
          tagging: from.tags ?? null,
        };
        return { ...row, from: from && { ...from, ...old }, to: { [name]: "as sent" } };
      }),
    },
  };
}
