import { hash } from "node:crypto";
import type { Answer, OutcomeKeys } from "../../../capture/s3/intent.ts";
import { tagsIn } from "../../../capture/s3/lifecycle.ts";
import { realVersion, sourceOf } from "../../../capture/s3/objects.ts";
import { type Pairs, sorted } from "../../../capture/s3/state.ts";
import { findAll, nameOf, rootOf, textOf } from "../../../capture/s3/xml.ts";
import type { Exchange, StoreReply } from "../exchange.ts";
import type { Operation } from "./classify.ts";
import type { Survey } from "./survey.ts";

const METADATA = "x-amz-meta-";

const metadataIn = (headers: Readonly<Record<string, string>>): Pairs =>
  sorted(
    Object.entries(headers).flatMap(([name, value]): Pairs =>
      name.startsWith(METADATA) ? [[name.slice(METADATA.length), value]] : [],
    ),
  );

function multipartEtag(text: string): string {
  const parts = findAll(rootOf(text), "ETag").map((etag) => Buffer.from(etag.text.replaceAll('"', "").trim(), "hex"));
  return `"${hash("md5", Buffer.concat(parts))}-${parts.length}"`;
}

/** What the write will leave in the store, as far as its request says. */
export function outcomeKeysOf({ request, delivery }: Exchange, operation: Operation, survey: Survey): OutcomeKeys {
  const { headers, query, size } = request;
  const { kind, text, source, subresource = "" } = operation;
  switch (kind) {
    case "put":
      return {
        write: kind,
        size,
        digests: { ...delivery.digests },
        metadata: metadataIn(headers),
        contentType: headers["content-type"],
        expires: headers.expires,
      };
    case "copy": {
      const metadata =
        headers["x-amz-metadata-directive"] === "REPLACE" ? metadataIn(headers) : (survey.source?.metadata ?? []);
      return { write: kind, source: source && survey.source ? sourceOf(source, survey.source) : undefined, metadata };
    }
    case "complete":
      return { write: kind, uploadId: query.get("uploadId") ?? "", etag: multipartEtag(text) };
    case "delete":
    case "delete-many":
      return { write: "delete", removals: survey.removals };
    case "tags":
      return {
        write: kind,
        tags: sorted(tagsIn(rootOf(text))),
      };
    case "configure":
      return { write: kind, config: subresource, text };
    case "acl":
    case "create-bucket":
    case "delete-bucket":
      return { write: kind };
    default:
      return { write: "other" };
  }
}

/** Undefined unless the store says that it took the write. A slow one answers 200 first, and its error afterwards. */
export async function answerIn(reply: StoreReply, { kind }: Operation): Promise<Answer | undefined> {
  if (reply.status >= 300) return undefined;
  const versionId = realVersion(reply.headers["x-amz-version-id"]?.toString());
  if (kind !== "copy" && kind !== "complete" && kind !== "delete-many") return { etag: reply.headers.etag, versionId };
  const root = rootOf((await reply.text()).trim());
  if (!root) throw new Error("the store's answer was cut short");
  if (nameOf(root) === "Error") return undefined;
  return {
    etag: textOf(root, "ETag"),
    versionId,
    failed: findAll(root, "Error").flatMap((error) => textOf(error, "Key") ?? []),
  };
}
