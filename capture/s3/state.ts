import type { PutObjectRequest } from "@aws-sdk/client-s3";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Values } from "../undo-plan.ts";

export interface ObjectRef {
  bucket: string;
  key: string;
  versionId?: string;
}

/** A bucket, the current object under a key, or one version that is not the current one. */
export type Place = ObjectRef | { bucket: string; key?: undefined };

export const CONTENT_HEADERS = [
  "ContentType",
  "ContentEncoding",
  "ContentLanguage",
  "ContentDisposition",
  "CacheControl",
  "WebsiteRedirectLocation",
  "ExpiresString",
] as const;

export type Pairs = [name: string, value: string][];
export type Grants = Pick<PutObjectRequest, "GrantFullControl" | "GrantRead" | "GrantReadACP" | "GrantWriteACP">;

export type Encryption = Pick<PutObjectRequest, "ServerSideEncryption" | "SSEKMSKeyId" | "BucketKeyEnabled">;

/** A copy in the vault. */
export interface Image {
  key: string;
  etag: string;
  /** Of the original, where it was read. */
  sha256?: string;
  /** Of the original, where the store vouched for the bytes instead. */
  md5?: string;
}

export interface StoredObject {
  /** Absent for the null version, which the next write may replace. */
  versionId?: string;
  etag: string;
  size: number;
  modified: string;
  /** `modified` to the millisecond, where a listing has that. Nothing else tells two like uploads of one second apart. */
  instant?: string;
  headers: Partial<Record<(typeof CONTENT_HEADERS)[number], string>>;
  /** Sorted, as the tags are. */
  metadata: Pairs;
  tags: Pairs;
  /** Empty where only the owner has access. */
  grants: Grants;
  storageClass?: PutObjectRequest["StorageClass"];
  encryption: Encryption;
  /** Why its bytes cannot be read. */
  sealed?: "archived" | "under a customer's own key";
  /** What Belay's credentials may not read of it. */
  withheld?: ("tags" | "ACL")[];
  image?: Image;
}

export interface ObjectState {
  object: StoredObject | null;
  /** Versions besides the current one that the write destroyed. */
  displaced?: StoredObject[];
  /** The states that this one replaced in the journal, whose images other changes may need. */
  earlier?: StoredObject[];
}

export interface StoredBucket {
  region: string;
  /** Each subresource that is set, as the store prints it. */
  configs: Record<string, string>;
  withheld: string[];
}

export interface BucketState {
  bucket: StoredBucket | null;
  /** The store took this setting and went on showing the old one, so `bucket` has it as the request spelled it. */
  unseen?: { config: string; old?: string };
}

export type State = ObjectState | BucketState;

export const objectOf = (state: State | null): StoredObject | null =>
  state && "object" in state ? state.object : null;
export const bucketOf = (state: State | null): StoredBucket | null =>
  state && "bucket" in state ? state.bucket : null;
export const exists = (state: State): boolean => (objectOf(state) ?? bucketOf(state)) !== null;

/** Every version of the object that a state tells of. */
export const versionsIn = (state: State | null): StoredObject[] =>
  state && "object" in state ? [state.object ?? [], state.displaced ?? [], state.earlier ?? []].flat() : [];

export const targetOf = (place: Place): string =>
  JSON.stringify(place.key === undefined ? [place.bucket] : [place.bucket, place.key, place.versionId ?? []].flat());

export function placeOf(target: string): Place {
  const [bucket, key, versionId]: [string, string?, string?] = JSON.parse(target);
  return key === undefined ? { bucket } : { bucket, key, versionId };
}

export const urlOf = (place: Place): string =>
  place.key === undefined
    ? `s3://${place.bucket}`
    : `${place.versionId ? `version ${place.versionId} of ` : ""}s3://${place.bucket}/${place.key}`;

export const sorted = (pairs: Pairs): Pairs => pairs.toSorted(([a], [b]) => (a < b ? -1 : 1));

export const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

/** Names one upload. Tags, the ACL and the storage class can change while it stays the same. */
export const stampOf = ({ versionId, etag, size, modified, headers, metadata }: StoredObject): string =>
  JSON.stringify([versionId, etag, size, modified, headers, metadata]);

export const sameUpload = (a: StoredObject | null, b: StoredObject | null): boolean =>
  a !== null && b !== null && stampOf(a) === stampOf(b);

export function identityOf(state: State): string {
  const [object, bucket] = [objectOf(state), bucketOf(state)];
  if (object)
    return digestOf(JSON.stringify([stampOf(object), object.tags, object.grants].concat(object.instant ?? [])));
  return bucket ? digestOf(JSON.stringify([bucket.region, sorted(Object.entries(bucket.configs))])) : "absent";
}

/** The MD5 of its bytes, where S3 defines the ETag as that: not for an upload in parts, nor under a KMS key. */
export function md5Of({ etag, encryption: { ServerSideEncryption: kind } }: StoredObject): string | undefined {
  return !kind || kind === "AES256" ? /^"([\da-f]{32})"$/.exec(etag)?.[1] : undefined;
}

/** A Bucket Key only changes what KMS charges, and a store may add one whatever the request says. */
const keyOf = ({ encryption }: StoredObject) => [encryption.ServerSideEncryption, encryption.SSEKMSKeyId];

/** What differs besides the bytes. A bucket may add encryption that the original lacked. */
export function differences(found: StoredObject, wanted: StoredObject): string[] {
  const checks = {
    length: found.size === wanted.size,
    headers: same(found.headers, wanted.headers),
    metadata: same(found.metadata, wanted.metadata),
    tags: same(found.tags, wanted.tags),
    ACL: same(found.grants, wanted.grants),
    "storage class": found.storageClass === wanted.storageClass,
    encryption: !wanted.encryption.ServerSideEncryption || same(keyOf(found), keyOf(wanted)),
  };
  return Object.entries(checks).flatMap(([name, holds]) => (holds ? [] : [name]));
}

const listed = (pairs: Pairs): string | null => pairs.map((pair) => pair.join("=")).join(", ") || null;

/** A long value is shown cut short, and a document's root element alone would fill it. */
const withoutRoot = (document: string): string => document.replace(/^<[^>]*>|<\/[^>]*>\s*$/g, "");

export function valuesOf(state: State): Values | null {
  const object = objectOf(state);
  if (!object) {
    const bucket = bucketOf(state);
    const configs = Object.entries(bucket?.configs ?? {}).map(([name, text]) => [name, withoutRoot(text)]);
    return bucket && { region: bucket.region, ...Object.fromEntries(configs) };
  }
  return {
    size: String(object.size),
    etag: object.etag.replaceAll('"', ""),
    modified: object.instant ?? (object.modified || null),
    ...(object.versionId && { versionId: object.versionId }),
    type: object.headers.ContentType ?? null,
    metadata: listed(object.metadata),
    tags: listed(object.tags),
    acl: listed(Object.entries(object.grants)),
  };
}
