import { hash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CopyObjectCommand,
  CreateMultipartUploadCommand,
  PutObjectCommand,
  type S3Client,
  UploadPartCopyCommand,
} from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { statusOf } from "./faults.ts";
import { addressOf, LARGEST_IN_MEMORY, type Objects, realVersion, type Source } from "./objects.ts";
import type { ObjectRef, StoredObject } from "./state.ts";

export type Condition = { IfMatch: string } | { IfNoneMatch: "*" };

/** The writes on which the store really refuses a condition that does not hold. */
export type Honoured = Record<"put" | "copy" | "complete" | "delete", boolean>;

export interface Transfer {
  from: Source;
  to: ObjectRef;
  /** What the copy is to be like. Its headers and metadata are those that `from` has. */
  as: StoredObject;
  only?: { condition: Condition; honoured: Honoured };
}

export const LARGEST_COPY = 5 * 2 ** 30;
const [SMALLEST_PART, USUAL_PART, MOST_PARTS] = [5 * 2 ** 20, 512 * 2 ** 20, 10_000];

/** MinIO would take a bare `+` or `#` for something else, and Amazon a bare `+`. */
const copySource = ({ bucket, key, versionId, etag }: Source) => ({
  CopySource: `${bucket}/${key.split("/").map(encodeURIComponent).join("/")}${versionId ? `?versionId=${encodeURIComponent(versionId)}` : ""}`,
  CopySourceIfMatch: etag,
});

const settingsOf = ({ tags, grants, storageClass, encryption, headers }: StoredObject) => ({
  Tagging: tags.map((pair) => pair.map(encodeURIComponent).join("=")).join("&") || undefined,
  // Otherwise MinIO would keep the source's, and Amazon would take the bucket's default.
  StorageClass: storageClass ?? "STANDARD",
  WebsiteRedirectLocation: headers.WebsiteRedirectLocation,
  ...grants,
  ...encryption,
  // Without the header, the destination bucket's setting applies.
  BucketKeyEnabled: encryption.ServerSideEncryption === "aws:kms" ? !!encryption.BucketKeyEnabled : undefined,
});

function descriptionOf({ headers: { ExpiresString, ...headers }, metadata }: StoredObject) {
  const Expires = ExpiresString ? new Date(ExpiresString) : undefined;
  return { ...headers, Expires, Metadata: Object.fromEntries(metadata) };
}

/** Whether the SDK can send its headers back unchanged. If not, only the store's own copy keeps them. */
function isPlain({ headers, metadata }: StoredObject): boolean {
  const { ExpiresString: expires } = headers;
  const texts = [...Object.values(headers), ...metadata.flat()];
  return texts.every((text) => /^[ -~]*$/.test(text)) && (!expires || new Date(expires).toUTCString() === expires);
}

type Written = { ETag?: string; VersionId?: string };

/** Copies objects within the store, by whichever request the store lets be conditional. */
export class Copier {
  #knowsTagging = true;

  constructor(
    private readonly client: S3Client,
    private readonly objects: Objects,
    private readonly largestCopy: number,
  ) {}

  async copy(transfer: Transfer): Promise<Source> {
    const { ETag = "", VersionId } = await this.#route(transfer);
    return { ...transfer.to, etag: ETag, versionId: realVersion(VersionId) };
  }

  /** Whether a conditional copy of this is a read and an upload, since the store would ignore a copy's condition. */
  uploads(as: StoredObject, honoured: Honoured): boolean {
    return honoured.put && !honoured.copy && isPlain(as) && as.size <= Math.min(LARGEST_IN_MEMORY, this.largestCopy);
  }

  #route(transfer: Transfer): Promise<Written> {
    const { as, only } = transfer;
    const where = (write: keyof Honoured) => (only?.honoured[write] ? only.condition : undefined);
    if (as.size > this.largestCopy) return this.#inParts(transfer, where("complete"));
    if (only && this.uploads(as, only.honoured)) return this.#upload(transfer, only.condition);
    if (where("copy") || !isPlain(as) || as.size <= LARGEST_IN_MEMORY) return this.#whole(transfer, where("copy"));
    return where("complete") ? this.#inParts(transfer, where("complete")) : this.#whole(transfer);
  }

  async #whole({ from, to, as }: Transfer, condition?: Condition): Promise<Written> {
    // Left to itself, MinIO drops the source's Expires.
    const description = isPlain(as) && ({ ...descriptionOf(as), MetadataDirective: "REPLACE" } as const);
    const input = { ...addressOf(to), ...copySource(from), ...settingsOf(as), ...description, ...condition };
    const send = (TaggingDirective?: "REPLACE") =>
      this.client.send(new CopyObjectCommand({ ...input, TaggingDirective }));
    const copied = await send(this.#knowsTagging || input.Tagging ? "REPLACE" : undefined).catch(
      async (error: unknown) => {
        if (statusOf(error) !== 501 || input.Tagging) throw error;
        // Cloudflare R2 has no tags, and rejects the very directive.
        const result = await send();
        this.#knowsTagging = false;
        return result;
      },
    );
    return { ETag: copied.CopyObjectResult?.ETag, VersionId: copied.VersionId };
  }

  async #upload({ from, to, as }: Transfer, condition?: Condition): Promise<Written> {
    const Body = await buffer(await this.objects.read(from));
    const input = { ...addressOf(to), ...descriptionOf(as), ...settingsOf(as), ...condition };
    return this.client.send(
      new PutObjectCommand({ ...input, Body, ContentLength: Body.length, ContentMD5: hash("md5", Body, "base64") }),
    );
  }

  async #inParts({ from, to, as }: Transfer, condition?: Condition): Promise<Written> {
    const { client } = this;
    const { UploadId } = await client.send(
      new CreateMultipartUploadCommand({ ...addressOf(to), ...descriptionOf(as), ...settingsOf(as) }),
    );
    const upload = { ...addressOf(to), UploadId };
    const step = Math.max(SMALLEST_PART, Math.min(USUAL_PART, this.largestCopy), Math.ceil(as.size / MOST_PARTS));
    const starts = Array.from({ length: Math.ceil(as.size / step) }, (_, at) => at * step);
    try {
      const Parts = await pLimit(4).map(starts, async (start, at) => {
        const CopySourceRange = `bytes=${start}-${Math.min(start + step, as.size) - 1}`;
        const part = { ...upload, ...copySource(from), CopySourceRange, PartNumber: at + 1 };
        return { PartNumber: at + 1, ETag: (await client.send(new UploadPartCopyCommand(part))).CopyPartResult?.ETag };
      });
      return await client.send(
        new CompleteMultipartUploadCommand({ ...upload, ...condition, MultipartUpload: { Parts } }),
      );
    } catch (error) {
      await client.send(new AbortMultipartUploadCommand(upload)).catch(() => {});
      throw error;
    }
  }
}
