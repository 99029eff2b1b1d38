import type { S3Client } from "@aws-sdk/client-s3";
import { Buckets } from "./buckets.ts";
import { probeConditions, probeCopyDigest, probeDescriptions } from "./conditions.ts";
import { type Known, Objects } from "./objects.ts";
import { entryOf, type Roll, rollCall } from "./roll-call.ts";
import { placeOf, type State } from "./state.ts";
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
  readonly #listsWhole = once(() => probeDescriptions(this.client, this.objects, this.vault));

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

  /** Whether the store's listings describe objects. */
  readonly describes = async (): Promise<boolean> => this.objects.isMinio && this.#listsWhole();

  async observe(target: string, known: Known = {}): Promise<State> {
    const place = placeOf(target);
    if (place.key === undefined) return { bucket: await this.buckets.observe(place.bucket) };
    const mayDo = known.plainUpload !== undefined && (await this.describes());
    const listed = mayDo ? await entryOf(this.client, place, true) : known.listed;
    return { object: await this.objects.observe(place, { ...known, listed }) };
  }

  /** A roll call with descriptions, where the store gives them. */
  describe(bucket: string, keys: Iterable<string>): Promise<Roll> {
    return rollCall(this.client, bucket, keys, this.describes);
  }
}
