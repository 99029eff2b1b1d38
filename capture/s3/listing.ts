import {
  ListMultipartUploadsCommand,
  type ListObjectsV2Output,
  ListObjectVersionsCommand,
  ListPartsCommand,
  type ObjectVersion,
  paginateListObjectsV2,
  type S3Client,
} from "@aws-sdk/client-s3";
import { codeOf, onStatus } from "./faults.ts";
import type { ObjectRef } from "./state.ts";

export interface Listed {
  key: string;
  /** "null" for the null version. Absent in a listing of current objects. */
  versionId?: string;
  isMarker: boolean;
  isLatest: boolean;
  etag: string;
  size: number;
  modified: Date;
  storageClass?: string;
}

/** No object can be stored under such a name. */
const NOTHING_THERE = /^(NoSuchBucket|KeyTooLongError|InvalidBucketName|(XMinio)?Invalid(Object|Resource)Name)$/;

/** XML cannot carry every key, so listings are asked for in a form's encoding. */
const decoded = (text: string): string => decodeURIComponent(text.replaceAll("+", " "));

type Item = Omit<ObjectVersion, "StorageClass"> & { StorageClass?: string };

const listed = (entry: Item, encoded: boolean, isMarker = false): Listed => ({
  key: encoded ? decoded(entry.Key ?? "") : (entry.Key ?? ""),
  versionId: entry.VersionId,
  isMarker,
  isLatest: entry.IsLatest ?? true,
  etag: entry.ETag ?? "",
  size: entry.Size ?? 0,
  modified: entry.LastModified ?? new Date(0),
  storageClass: entry.StorageClass,
});

export const entriesOf = ({ Contents = [], EncodingType }: ListObjectsV2Output): Listed[] =>
  Contents.map((entry) => listed(entry, EncodingType === "url"));

export async function* objectPages(client: S3Client, Bucket: string, Prefix = ""): AsyncGenerator<Listed[]> {
  for await (const page of paginateListObjectsV2({ client }, { Bucket, Prefix, EncodingType: "url" }))
    yield entriesOf(page);
}

export async function* versionPages(client: S3Client, Bucket: string, Prefix = ""): AsyncGenerator<Listed[]> {
  let from = {};
  for (;;) {
    const page = await client.send(new ListObjectVersionsCommand({ Bucket, Prefix, EncodingType: "url", ...from }));
    const { Versions = [], DeleteMarkers = [], NextKeyMarker = "", NextVersionIdMarker } = page;
    const encoded = page.EncodingType === "url";
    yield [...Versions.map((one) => listed(one, encoded)), ...DeleteMarkers.map((one) => listed(one, encoded, true))];
    if (!page.IsTruncated) return;
    from = { KeyMarker: encoded ? decoded(NextKeyMarker) : NextKeyMarker, VersionIdMarker: NextVersionIdMarker };
  }
}

/** One key's versions and delete markers. They come before those of any longer key. */
export async function versionsOf(client: S3Client, { bucket, key }: ObjectRef): Promise<Listed[]> {
  const found: Listed[] = [];
  try {
    for await (const page of versionPages(client, bucket, key)) {
      found.push(...page.filter((entry) => entry.key === key));
      if (page.some((entry) => entry.key !== key)) break;
    }
  } catch (error) {
    if (!NOTHING_THERE.test(codeOf(error))) throw error;
  }
  return found;
}

export const uploadExists = (client: S3Client, { bucket, key }: ObjectRef, UploadId: string): Promise<boolean> =>
  client
    .send(new ListPartsCommand({ Bucket: bucket, Key: key, UploadId, MaxParts: 1 }))
    .then(() => true, onStatus([404], false));

/** The multipart uploads that have been begun and not ended. MinIO lists those of all its buckets, so each is checked. */
export async function* uploadsIn(client: S3Client, bucket: string): AsyncGenerator<{ key: string; id: string }> {
  let from = {};
  for (;;) {
    const page = await client
      .send(new ListMultipartUploadsCommand({ Bucket: bucket, ...from }))
      .catch(onStatus([403, 501], undefined));
    for (const { Key: key = "", UploadId: id = "" } of page?.Uploads ?? [])
      if (await uploadExists(client, { bucket, key }, id).catch(onStatus([403], true))) yield { key, id };
    if (!page?.IsTruncated) return;
    from = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
  }
}
