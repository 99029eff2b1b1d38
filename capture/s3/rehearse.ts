import { randomUUID } from "node:crypto";
import {
  AbortMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteBucketCommand,
  DeleteObjectCommand,
  PutObjectCommand,
} from "@aws-sdk/client-s3";
import { LRUCache } from "lru-cache";
import { newId } from "../../base/ids.ts";
import type { Access } from "./access.ts";
import { FAILING_STATUSES, type FailingDelete, probeFailingDelete } from "./conditions.ts";
import { isLasting, Mismatch, onStatus } from "./faults.ts";
import { type FoundImage, inVault, placesOf } from "./images.ts";
import { addressOf, sourceOf } from "./objects.ts";
import { restoreBucket } from "./restore-bucket.ts";
import { putBack } from "./restore-object.ts";
import { untilShown } from "./settling.ts";
import {
  type Encryption,
  type Image,
  md5Of,
  type ObjectRef,
  same,
  type StoredBucket,
  type StoredObject,
  targetOf,
} from "./state.ts";
import { TRUSTED_MS } from "./vault.ts";

export interface Original {
  ref: ObjectRef;
  object: StoredObject;
  /** Where they came with its state. */
  bytes?: Buffer;
}

export type OnRestored = (scratch: ObjectRef, sha256: string) => Promise<void>;

/** Restores an object to a scratch key, and compares that with the live one. Gives its image with its digest. */
type Restore = (ref: ObjectRef, object: StoredObject, onRestored?: OnRestored) => Promise<Image | undefined>;

/** These name the bucket or act on something else, so a scratch bucket cannot be given them. */
export const BOUND_CONFIGS = ["policy", "replication", "logging", "notification"];

/** Runs an undo's own steps where the application cannot notice. Each rejects if the step fails or gives the wrong result. */
export class Rehearsals {
  readonly #passed = new LRUCache<string, Promise<boolean>>({ max: 1000, ttl: TRUSTED_MS });
  #failingDelete: { form: FailingDelete | undefined } | undefined;

  constructor(private readonly access: Access) {}

  /** Lends a way to restore objects to scratch keys, which are removed together afterwards. */
  restoring<T>(action: string, work: (restore: Restore) => Promise<T>): Promise<T> {
    const written: ObjectRef[] = [];
    let count = 0;
    return this.access.vault.withScratch(
      ({ bucket, key }) =>
        work(async (ref, object, onRestored) => {
          const scratch = { bucket, key: `${key}-${count++}` };
          const [source] = placesOf(this.access, ref, object, []);
          if (!source) throw new Mismatch("its image cannot be read");
          const { versionId, digest } = await this.#putBack(source, scratch, { ref, object });
          const image = object.image && { ...object.image, ...digest };
          written.push({ ...scratch, versionId });
          await onRestored?.(scratch, image?.sha256 ?? (await this.access.objects.sha256(sourceOf(ref, object))));
          return image;
        }),
      { action, written },
    );
  }

  /** Whether `save` can drill the undo of this object. */
  async canSave(object: StoredObject): Promise<boolean> {
    const { objects, copier, honoured } = this.access;
    return objects.isMinio && copier.uploads(object, await honoured());
  }

  /** Whether a drill in this bucket is likely to want the bytes of the current object. A version is read by its id. */
  readsFrom(bucket: string): boolean {
    return this.access.objects.isMinio && !this.access.objects.versioned.has(bucket);
  }

  /**
   * Where an undo reads the image and uploads those bytes, the drill needs no second copy. Undo's upload makes the
   * image, and undo's read of the image has to give the same bytes and labels again.
   */
  async save(original: Original, action: string): Promise<Image> {
    const { vault, retentionMs } = this.access;
    const source = { ...sourceOf(original.ref, original.object), bytes: original.bytes };
    const to = vault.newImage(action, retentionMs);
    const { etag, digest } = await this.#putBack(source, to, original, true);
    return { key: to.key, etag, ...digest };
  }

  async #putBack(source: FoundImage, to: ObjectRef, { ref, object }: Original, isKept = false) {
    const { access } = this;
    let digest: Pick<Image, "sha256" | "md5"> = { md5: md5Of(object) };
    async function sha256(): Promise<string> {
      const found = await access.objects.sha256(sourceOf(ref, object));
      digest = { sha256: found };
      return found;
    }
    // Tags and grants that neither the source nor the request has need not be read back.
    const known = { like: object, hasNoTags: object.tags.length === 0, hasNoGrants: true };
    const { versionId, etag } = await access.vault.encrypted(object.encryption, (encryption) =>
      putBack(access, source, to, { current: null, wanted: { ...inVault(object), encryption }, sha256, known, isKept }),
    );
    return { versionId, etag, digest };
  }

  retag({ tags }: StoredObject): Promise<void> {
    const { client, objects, vault } = this.access;
    return vault.withScratch(async (scratch) => {
      await client.send(new PutObjectCommand({ ...addressOf(scratch), Body: "rehearsal", Tagging: "rehearsal=1" }));
      await objects.setTags(scratch, tags);
      if (!same((await objects.observe(scratch))?.tags, tags)) throw new Mismatch("the old tags came back changed");
    });
  }

  /** Puts a setting back on a scratch bucket. False if Belay's keys may not make one. */
  async reconfigure(config: string, like: StoredBucket): Promise<boolean> {
    const { buckets, settlingMs } = this.access;
    const old = like.configs[config];
    // An ACL is allowed or not by the other two.
    const needed = config === "acl" ? ["ownershipControls", "publicAccessBlock"] : [];
    const configs = Object.fromEntries(Object.entries(like.configs).filter(([name]) => needed.includes(name)));
    let isMade = false;
    await this.rebuild({ ...like, configs }, async (bucket) => {
      isMade = true;
      await buckets.configure(bucket, config, old);
      const isBack = (found: string | undefined) => found === old;
      if (!isBack(await untilShown(() => buckets.config(bucket, config), isBack, settlingMs)))
        throw new Mismatch(`the old ${config} came back changed`);
    }).catch((error: unknown) => {
      if (isMade || !isLasting(error)) throw error;
    });
    return isMade;
  }

  /** Creates a scratch bucket with the settings that it can be given, lends it to `work`, and removes it. */
  async rebuild(like: StoredBucket | null, work?: (bucket: string) => Promise<void>): Promise<void> {
    const { access } = this;
    const Bucket = newId("belay-rehearsal").replace("_", "-");
    const configs = Object.fromEntries(
      Object.entries(like?.configs ?? {}).filter(([name]) => !BOUND_CONFIGS.includes(name)),
    );
    const region = like?.region ?? (await access.client.config.region());
    const [current, wanted] = [{ bucket: null }, { bucket: { region, configs, withheld: [] } }];
    const move = { target: targetOf({ bucket: Bucket }), current, wanted, known: [], position: 0 };
    try {
      const changes = like ? [{ target: move.target, before: wanted, after: current }] : [];
      await restoreBucket(access, Bucket, { ...move, changes, direction: "undo" }, () => false);
      await work?.(Bucket);
    } finally {
      await access.client.send(new DeleteBucketCommand({ Bucket })).catch(onStatus([404], undefined));
    }
  }

  /**
   * Tries the request beside the key, on a name that nobody uses, in a form that stores nothing and sends no event.
   * False where the store has no such form. A bucket's policy may demand the `encryption` that undo would send.
   */
  may(write: "put" | "delete", { bucket, key }: ObjectRef, encryption: Encryption = {}): Promise<boolean> {
    // As much of its folder as any store takes for a name.
    const folder = /^(?:(?!\.\.?\/)[^/]+\/)*/.exec(key.slice(0, 240))?.[0] ?? "";
    const name = JSON.stringify([write, bucket, folder, encryption]);
    let trial = this.#passed.get(name);
    if (!trial) {
      const probe = { bucket, key: `${folder}.belay-probe-${randomUUID()}` };
      this.#passed.set(name, (trial = write === "put" ? this.#tryPut(probe, encryption) : this.#tryDelete(probe)));
      trial.catch(() => this.#passed.delete(name));
    }
    return trial;
  }

  async #tryPut(probe: ObjectRef, encryption: Encryption): Promise<boolean> {
    const [{ client }, at] = [this.access, addressOf(probe)];
    const { UploadId } = await client.send(new CreateMultipartUploadCommand({ ...at, ...encryption }));
    await client.send(new AbortMultipartUploadCommand({ ...at, UploadId })).catch(onStatus([403], undefined));
    return true;
  }

  async #tryDelete(probe: ObjectRef): Promise<boolean> {
    const { client, vault } = this.access;
    const { form } = (this.#failingDelete ??= { form: await probeFailingDelete(client, vault) });
    if (!form) return false;
    await client
      .send(new DeleteObjectCommand({ ...addressOf(probe), ...form }))
      .catch(onStatus(FAILING_STATUSES, undefined));
    return true;
  }
}
