import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import {
  DeleteObjectTaggingCommand,
  GetObjectAclCommand,
  type GetObjectAclOutput,
  GetObjectCommand,
  GetObjectTaggingCommand,
  HeadObjectCommand,
  type HeadObjectOutput,
  PutObjectAclCommand,
  PutObjectTaggingCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { describedObject, type Entry, tagsFrom } from "./description.ts";
import { onStatus, statusOf } from "./faults.ts";
import { type Listed, versionsOf } from "./listing.ts";
import { entryOf, isListedAs } from "./roll-call.ts";
import { CONTENT_HEADERS, type Grants, type ObjectRef, type Pairs, sorted, type StoredObject } from "./state.ts";

/** Bytes that are known by their ETag too, so that a read cannot slip to a later upload. */
export interface Source extends ObjectRef {
  etag: string;
  /** Where they have just been read. */
  bytes?: Buffer;
}

export const LARGEST_IN_MEMORY = 8 * 2 ** 20;

const GRANTS = {
  FULL_CONTROL: "GrantFullControl",
  READ: "GrantRead",
  READ_ACP: "GrantReadACP",
  WRITE_ACP: "GrantWriteACP",
} as const;
const ARCHIVES = ["GLACIER", "DEEP_ARCHIVE"];

export const BLANK = { modified: "", headers: {}, metadata: [], tags: [], grants: {}, encryption: {} };

export const addressOf = ({ bucket, key, versionId }: ObjectRef) => ({
  Bucket: bucket,
  Key: key,
  VersionId: versionId,
});

export const realVersion = (id: string | undefined): string | undefined => (id && id !== "null" ? id : undefined);

export const sourceOf = (ref: ObjectRef, { versionId, etag }: StoredObject): Source => ({
  ...ref,
  versionId: versionId ?? ref.versionId,
  etag,
});

function fromHead(head: HeadObjectOutput): StoredObject {
  const { ServerSideEncryption, SSEKMSKeyId, BucketKeyEnabled, StorageClass } = head;
  return {
    ...BLANK,
    versionId: realVersion(head.VersionId),
    etag: head.ETag ?? "",
    size: head.ContentLength ?? 0,
    modified: head.LastModified?.toISOString() ?? "",
    headers: Object.fromEntries(CONTENT_HEADERS.flatMap((name) => (head[name] ? [[name, head[name]]] : []))),
    metadata: sorted(Object.entries(head.Metadata ?? {})),
    storageClass: StorageClass === "STANDARD" ? undefined : StorageClass,
    encryption: { ServerSideEncryption, SSEKMSKeyId, BucketKeyEnabled: BucketKeyEnabled || undefined },
    sealed: head.ArchiveStatus || ARCHIVES.includes(StorageClass ?? "") ? "archived" : undefined,
  };
}

/** In the form of the headers that set them, so that a restored object has its ACL from the start. */
export function grantsOf({ Owner, Grants: all = [] }: GetObjectAclOutput): Grants {
  if (all.every(({ Grantee, Permission }) => Grantee?.ID === Owner?.ID && Permission === "FULL_CONTROL")) return {};
  const entries = Object.entries(GRANTS).flatMap(([permission, field]) => {
    const grantees = all
      .filter(({ Permission }) => Permission === permission)
      .map(({ Grantee }) => (Grantee?.URI ? `uri="${Grantee.URI}"` : `id="${Grantee?.ID}"`));
    return grantees.length > 0 ? [[field, grantees.toSorted().join(", ")]] : [];
  });
  return Object.fromEntries(entries);
}

/** What need not be asked of the store again. */
export interface Known {
  /** Lends its instant, or its lack of one, where only the content matters. */
  like?: Pick<StoredObject, "instant"> | null;
  /** The key's entry in a listing of a moment ago. */
  listed?: Entry | null;
  /** The ETag of an upload with no Expires and no version's id. If `listed` describes that one, no HEAD is needed. */
  plainUpload?: string;
  hasNoTags?: boolean;
  hasNoGrants?: boolean;
}

const instantOf = (listed: Listed | undefined): string | undefined =>
  listed?.modified.getMilliseconds() ? listed.modified.toISOString() : undefined;

type WithHeaders = { headers: Record<string, string> };

export interface Fetched {
  object: StoredObject | null;
  /** Absent for an object that may be too large to hold. */
  bytes?: Buffer;
}

interface Head extends Fetched {
  tagCount?: number;
  tags?: Pairs;
}

/** Reads objects, and sets what can be set without an upload. */
export class Objects {
  #keepsAcls = true;
  #isMinio = false;
  /** The buckets in which Belay's keys have been let read tags. */
  readonly #tagsReadIn = new Set<string>();
  /** The buckets in which an object has had a version's id. */
  readonly versioned = new Set<string>();

  constructor(private readonly client: S3Client) {
    client.middlewareStack.add(
      (next) => async (args) => {
        const result = await next(args);
        // MinIO leaves its name off some answers, such as an ACL.
        const { server } = (result.response as WithHeaders).headers;
        if (server) this.#isMinio = server === "MinIO";
        return result;
      },
      { step: "build" },
    );
  }

  /** By the last answer that named the server. */
  get isMinio(): boolean {
    return this.#isMinio;
  }

  /** Without its tags and ACL. Null for a delete marker too. */
  async head(ref: ObjectRef): Promise<StoredObject | null> {
    return (await this.#head(ref)).object;
  }

  /** The object, where its entry says it all. A listing has no ACL, and has tags only for keys that may read them. */
  described(bucket: string, { listed, plainUpload }: Known): StoredObject | undefined {
    if (!listed || listed.etag !== plainUpload || this.#keepsAcls || !this.#tagsReadIn.has(bucket)) return undefined;
    const object = describedObject(listed);
    return object ? { ...object, instant: instantOf(listed) } : undefined;
  }

  async observe(ref: ObjectRef, known: Known = {}): Promise<StoredObject | null> {
    return this.described(ref.bucket, known) ?? this.#complete(ref, await this.#head(ref), known);
  }

  /** Observes it with a GET in place of the HEAD, which gives its bytes too. */
  async fetch(ref: ObjectRef & { etag?: string }, known: Known = {}): Promise<Fetched> {
    const head = await this.#head(ref, { IfMatch: ref.etag });
    return { object: await this.#complete(ref, head, known), bytes: head.bytes };
  }

  async #complete(ref: ObjectRef, head: Head, known: Known): Promise<StoredObject | null> {
    const { like, listed, hasNoTags, hasNoGrants } = known;
    const { object, tagCount = hasNoTags ? 0 : undefined, tags: givenTags } = head;
    if (!object || object.sealed === "under a customer's own key") return object;
    const exact = sourceOf(ref, object);
    const entry = isListedAs(listed, object) ? listed : undefined;
    const seenTags = givenTags ?? entry?.description?.tags ?? [];
    const details = Promise.all([
      seenTags.length === tagCount ? seenTags : this.#tags(exact),
      hasNoGrants ? {} : this.#grants(exact),
      like ? like.instant : this.#instant(exact, entry),
    ]);
    const found = await details.catch(onStatus([404], null));
    if (!found) return null;
    const [tags, grants, instant] = found;
    const withheld = [...(tags ? [] : ["tags" as const]), ...(grants ? [] : ["ACL" as const])];
    return { ...object, instant, tags: tags ?? [], grants: grants ?? {}, ...(withheld.length > 0 && { withheld }) };
  }

  async read(source: Source): Promise<Readable> {
    if (source.bytes) return Readable.from([source.bytes]);
    const { Body } = await this.client.send(new GetObjectCommand({ ...addressOf(source), IfMatch: source.etag }));
    return Body as Readable;
  }

  async sha256(source: Source): Promise<string> {
    return (await this.digests(source, ["sha256"])).join();
  }

  async digests(source: Source, algorithms: string[]): Promise<string[]> {
    const hashes = algorithms.map((algorithm) => createHash(algorithm));
    for await (const chunk of await this.read(source)) for (const hash of hashes) hash.update(chunk);
    return hashes.map((hash) => hash.digest("hex"));
  }

  async setTags(ref: ObjectRef, tags: Pairs): Promise<void> {
    const Tagging = { TagSet: tags.map(([Key, Value]) => ({ Key, Value })) };
    if (tags.length === 0) await this.client.send(new DeleteObjectTaggingCommand(addressOf(ref)));
    else await this.client.send(new PutObjectTaggingCommand({ ...addressOf(ref), Tagging }));
  }

  async setGrants(ref: ObjectRef, grants: Grants): Promise<void> {
    const acl = Object.keys(grants).length > 0 ? grants : ({ ACL: "private" } as const);
    await this.client.send(new PutObjectAclCommand({ ...addressOf(ref), ...acl }));
  }

  /** Amazon counts tags only for keys that may read them, so its silence proves nothing. MinIO always counts them. */
  async #head(ref: ObjectRef, asGet?: { IfMatch?: string }): Promise<Head> {
    const input = { ...addressOf(ref), ...asGet };
    // A GET takes all that a HEAD does, and gives all that it gives.
    const command = asGet ? new GetObjectCommand(input) : (new HeadObjectCommand(input) as GetObjectCommand);
    let tags: Pairs | undefined;
    // With this header, MinIO gives the tags themselves too.
    if (this.#isMinio)
      command.middlewareStack.add(
        (next) => async (args) => {
          (args.request as WithHeaders).headers["x-amz-tagging-directive"] = "ACCESS";
          const result = await next(args);
          const form = (result.response as WithHeaders).headers["x-amz-tagging"];
          if (form && /^[!-~]+$/.test(form)) tags = tagsFrom(form);
          return result;
        },
        { step: "build" },
      );
    try {
      const head = await this.client.send(command);
      const alwaysCounts = this.#isMinio && this.#tagsReadIn.has(ref.bucket);
      const [object, body] = [fromHead(head), head.Body as Readable | undefined];
      if (object.versionId) this.versioned.add(ref.bucket);
      // A proxy may send the body in chunks, and so hide its length.
      if (body && head.ContentLength === undefined) {
        body.destroy();
        return await this.#head(ref);
      }
      const bytes = body && object.size <= LARGEST_IN_MEMORY ? await buffer(body) : void body?.destroy();
      return { object, bytes, tagCount: head.TagCount ?? (alwaysCounts ? 0 : undefined), tags };
    } catch (error) {
      return { object: statusOf(error) === 400 ? await this.#sealed(ref) : onStatus([404, 405], null)(error) };
    }
  }

  /** Without its key, such an object answers 400, as an impossible name does. Only a listing tells them apart. */
  async #sealed(ref: ObjectRef): Promise<StoredObject | null> {
    const found = (await versionsOf(this.client, ref)).find(({ versionId, isLatest }) =>
      ref.versionId ? versionId === ref.versionId : isLatest,
    );
    if (!found || found.isMarker) return null;
    const { etag, size, modified } = found;
    const versionId = realVersion(found.versionId);
    return { ...BLANK, versionId, etag, size, modified: modified.toISOString(), sealed: "under a customer's own key" };
  }

  /** A version has its id to be known by. */
  async #instant(ref: ObjectRef, listed?: Listed | null): Promise<string | undefined> {
    return ref.versionId ? undefined : instantOf(listed ?? (await entryOf(this.client, ref, false)));
  }

  async #tags(ref: ObjectRef): Promise<Pairs | undefined> {
    const found = await this.client
      .send(new GetObjectTaggingCommand(addressOf(ref)))
      .catch(onStatus([501], { TagSet: [] }))
      .catch(onStatus([403], undefined));
    if (found) this.#tagsReadIn.add(ref.bucket);
    return found && sorted((found.TagSet ?? []).map(({ Key = "", Value = "" }) => [Key, Value]));
  }

  /** A store without ACLs names no owner, and is not asked again. */
  async #grants(ref: ObjectRef): Promise<Grants | undefined> {
    if (!this.#keepsAcls) return {};
    const acl = await this.client
      .send(new GetObjectAclCommand(addressOf(ref)))
      .catch(onStatus<GetObjectAclOutput>([501], {}))
      .catch(onStatus([403], undefined));
    if (!acl || acl.Owner?.ID) return acl && grantsOf(acl);
    this.#keepsAcls = false;
    return {};
  }
}
