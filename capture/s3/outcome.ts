import { createHash } from "node:crypto";
import { Crc32, Crc32c, Crc64Nvme } from "@aws-sdk/checksums/crc";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Outcome, Unsettled } from "../journal/driver.ts";
import { SIDE_BY_SIDE } from "../journal/plan.ts";
import type { Access } from "./access.ts";
import { aftermath, cameToLight, isUnchanged, type Settled, withoutIdle } from "./aftermath.ts";
import { onStatus } from "./faults.ts";
import { findImage } from "./images.ts";
import type { Digests, Intent } from "./intent.ts";
import { uploadExists, versionsOf } from "./listing.ts";
import { type Source, sourceOf } from "./objects.ts";
import { couldBe } from "./settling.ts";
import {
  bucketOf,
  exists,
  identityOf,
  type ObjectRef,
  objectOf,
  placeOf,
  same,
  sameUpload,
  type State,
  type StoredObject,
  urlOf,
} from "./state.ts";

/** A store refuses a request that was signed longer ago than this. */
export const LANDING_MS = 15 * 60_000;

/** Strongest first. */
const HASHES = {
  sha256: () => createHash("sha256"),
  sha1: () => createHash("sha1"),
  md5: () => createHash("md5"),
  crc64nvme: () => new Crc64Nvme(),
  crc32c: () => new Crc32c(),
  crc32: () => new Crc32(),
};

/** An upload's survey leaves the instant out where no earlier change needs it. */
function onlyGainedInstant({ before, after }: Settled): boolean {
  const object = objectOf(after);
  return !!object?.instant && identityOf({ object: { ...object, instant: undefined } }) === identityOf(before);
}

/** Learns what became of a write by looking at the store. */
export class Inquiry {
  /** An action in doubt is looked at again and again, and a stranger's upload need be read only once. */
  readonly #strangers = new LRUCache<string, true>({ max: 1000 });

  constructor(
    private readonly access: Access,
    private readonly landingMs: number,
  ) {}

  async outcome({ action, intent, changes, silentMs, following }: Unsettled<State, Intent>): Promise<Outcome<State>> {
    if (!intent.released) return { outcome: "not-applied" };
    const { access } = this;
    // A later action has saved the state that it found, and what came after that is its own work.
    const observed = await pLimit(SIDE_BY_SIDE).map(changes, async (change) => {
      const after = following?.get(change.target)?.before ?? (await access.observe(change.target));
      return { ...change, after };
    });
    if (intent.answer) return { outcome: "applied", changes: await aftermath(access, intent, intent.answer, observed) };
    const seen = observed.map((change) => (onlyGainedInstant(change) ? { ...change, after: change.before } : change));
    if (changes.length === 0) return { outcome: "unknown", reason: "Belay cannot see what it acts on" };

    for (const change of seen.filter((one) => !isUnchanged(one))) {
      const sighting = `${action} ${change.target} ${identityOf(change.after)}`;
      if (!this.#strangers.has(sighting) && (await this.#isOurs(intent, change, following?.has(change.target))))
        continue;
      this.#strangers.set(sighting, true);
      return {
        outcome: "unknown",
        reason: `${urlOf(placeOf(change.target))} is not as this request would have left it`,
      };
    }
    const happened = await withoutIdle(access, seen);
    const isWhole = happened.length > 0 && (await this.#isFinished(intent, seen));
    if (!isWhole && silentMs < this.landingMs) return { outcome: "unknown", reason: "the request may still land" };
    return happened.length > 0 ? { outcome: "applied", changes: happened } : { outcome: "not-applied" };
  }

  /** A batch lands key by key. */
  async #isFinished(intent: Intent, changes: Settled[]): Promise<boolean> {
    if (intent.write !== "delete") return true;
    const done = await pLimit(SIDE_BY_SIDE).map(changes, async ({ target, after }) => {
      const [place, removal] = [placeOf(target), intent.removals[target]];
      if (!removal || place.key === undefined) return !exists(after);
      return !(await versionsOf(this.access.client, place)).some(({ versionId = "" }) =>
        removal.named.includes(versionId),
      );
    });
    return done.every(Boolean);
  }

  async #isOurs(intent: Intent, { target, before, after }: Settled, isPast = false): Promise<boolean> {
    const [place, object] = [placeOf(target), objectOf(after)];
    switch (intent.write) {
      case "delete":
        return cameToLight(after, intent.removals[target]);
      case "tags":
        return sameUpload(object, objectOf(before)) && same(object?.tags, intent.tags);
      case "create-bucket":
        return !exists(before);
      case "delete-bucket":
        return !exists(after);
      case "configure": {
        const { config, text } = intent;
        const [was, stored] = [before, after].map((state) => bucketOf(state)?.configs ?? {});
        if (!same({ ...was, [config]: undefined }, { ...stored, [config]: undefined }) || !exists(after)) return false;
        return couldBe(config, text, stored?.[config]);
      }
      default:
        return object !== null && place.key !== undefined && this.#isOurUpload(intent, place, object, isPast);
    }
  }

  async #isOurUpload(intent: Intent, ref: ObjectRef, object: StoredObject, isPast: boolean): Promise<boolean> {
    const { access } = this;
    if (intent.write === "complete")
      return object.etag === intent.etag && !(await uploadExists(access.client, ref, intent.uploadId));
    if ((intent.write !== "put" && intent.write !== "copy") || object.sealed) return false;
    const bytes = isPast ? await findImage(access, ref, object, []) : sourceOf(ref, object);
    if (!bytes || !same(object.metadata, intent.metadata)) return false;
    if (intent.write === "put") {
      const { size = object.size, contentType = object.headers.ContentType } = intent;
      return (
        size === object.size && contentType === object.headers.ContentType && this.#hasDigest(bytes, intent.digests)
      );
    }
    const sha256 = intent.source && (await access.objects.sha256(intent.source).catch(onStatus([404, 412], undefined)));
    return this.#hasDigest(bytes, { sha256 });
  }

  /** False where no digest is known: a length alone does not make an upload ours. */
  async #hasDigest(source: Source, digests: Digests): Promise<boolean> {
    const name = (Object.keys(HASHES) as (keyof Digests)[]).find((known) => digests[known]);
    if (!name) return false;
    const hash = HASHES[name]();
    for await (const chunk of await this.access.objects.read(source)) hash.update(chunk);
    return Buffer.from(await hash.digest()).toString("hex") === digests[name];
  }
}
