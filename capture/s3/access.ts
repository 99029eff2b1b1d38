import type { S3Client } from "@aws-sdk/client-s3";
import { Buckets } from "./buckets.ts";
import { probeConditions } from "./conditions.ts";
import { Objects } from "./objects.ts";
import { objectOf, placeOf, type State } from "./state.ts";
import { Copier, type Honoured } from "./transfer.ts";
import { Vault } from "./vault.ts";

/** Belay's own way into the store. */
export class Access {
  readonly objects: Objects;
  readonly buckets: Buckets;
  readonly copier: Copier;
  readonly vault: Vault;
  #honoured: Honoured | undefined;
  #probing: Promise<Honoured> | undefined;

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
      : { object: await this.objects.observe(place, objectOf(like ?? null)) };
  }

  async honoured(): Promise<Honoured> {
    return (this.#honoured ??= await (this.#probing ??= probeConditions(this.client, this.vault).finally(() => {
      this.#probing = undefined;
    })));
  }
}
