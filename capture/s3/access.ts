import type { S3Client } from "@aws-sdk/client-s3";
import { Buckets } from "./buckets.ts";
import { probeConditions, probeCopyDigest, probeListedTags } from "./conditions.ts";
import { Objects } from "./objects.ts";
import { type Roll, rollCall } from "./roll-call.ts";
import { objectOf, placeOf, type State } from "./state.ts";
import { Copier, type Honoured } from "./transfer.ts";
import { Vault } from "./vault.ts";

/** A probe that fails is tried again next time. */
function once<T>(probe: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () =>
    (result ??= probe().catch((error: unknown) => {
      result = undefined;
      throw error;
    }));
}

/** Belay's own way into the store. */
export class Access {
  readonly objects: Objects;
  readonly buckets: Buckets;
  readonly copier: Copier;
  readonly vault: Vault;
  readonly honoured: () => Promise<Honoured> = once(() => probeConditions(this.client, this.vault));
  /** Whether a copy's ETag is an MD5 of its bytes that the store has worked out anew. */
  readonly digestsCopies = once(() => probeCopyDigest(this.client, this.vault));
  readonly #listsTags = once(() => probeListedTags(this.client, this.vault));

  constructor(
    readonly client: S3Client,
    vault: { bucket: string; owner?: string },
    readonly retentionMs: number,
    largestCopy: number,
    /** How long to wait for the store to show a bucket's new setting. */
    readonly settlingMs: number,
  ) {
    this.objects = new Objects(client);
    this.buckets = new Buckets(client);
    this.copier = new Copier(client, this.objects, largestCopy);
    this.vault = new Vault(client, this.buckets, vault.bucket, vault.owner);
  }

  async observe(target: string, like?: State): Promise<State> {
    const place = placeOf(target);
    return place.key === undefined
      ? { bucket: await this.buckets.observe(place.bucket) }
      : { object: await this.objects.observe(place, { like: objectOf(like ?? null) }) };
  }

  /** A roll call with descriptions, where the store gives whole ones. */
  describe(bucket: string, keys: Iterable<string>): Promise<Roll> {
    return rollCall(this.client, bucket, keys, async () => this.objects.isMinio && this.#listsTags());
  }
}
