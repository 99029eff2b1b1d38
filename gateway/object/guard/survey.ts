import pLimit from "p-limit";
import type { Change } from "../../../capture/journal/driver.ts";
import { grouped, SIDE_BY_SIDE } from "../../../capture/journal/plan.ts";
import type { Access } from "../../../capture/s3/access.ts";
import { CONFIG_LISTS } from "../../../capture/s3/buckets.ts";
import { faultOf, isLasting, onStatus } from "../../../capture/s3/faults.ts";
import { VersionKeeping } from "../../../capture/s3/images.ts";
import type { Removal } from "../../../capture/s3/intent.ts";
import { covers, tagsIn } from "../../../capture/s3/lifecycle.ts";
import { uploadsIn, versionsOf } from "../../../capture/s3/listing.ts";
import type { Fetched, Known } from "../../../capture/s3/objects.ts";
import type { Original } from "../../../capture/s3/rehearse.ts";
import {
  identityOf,
  objectOf,
  type ObjectRef,
  type Place,
  placeOf,
  same,
  type State,
  type StoredObject,
  targetOf,
  urlOf,
} from "../../../capture/s3/state.ts";
import { rootOf } from "../../../capture/s3/xml.ts";
import type { Hazard, HazardKind } from "../../../oracle/effect.ts";
import type { Operation } from "./classify.ts";
import { configHazards, retaggingHazards } from "./hazards.ts";

/** An object whose bytes the write takes away. Staging adds its image to `object`. */
export interface Casualty extends Original {
  /** False where the bucket keeps it as a version. */
  needsCopy: boolean;
}

/** What the caller knows that can save a request. */
interface Hints {
  /** A drill will read the object. */
  needsBytes?: boolean;
  /** Whether the journal has an earlier change to this target. */
  isOnRecord?: (target: string) => Promise<boolean>;
}

const UPLOADS = new Set(["put", "copy", "complete"]);
const CAPTURED = new Set(["put", "copy", "complete", "delete", "delete-many", "tags", "acl", "other"]);
const OF_BUCKET = new Set(["create-bucket", "delete-bucket", "configure"]);

/** The keys that a write may change, each with what the request says of it. */
const keysOf = ({ kind, objects }: Operation) => grouped(CAPTURED.has(kind) ? objects : [], ({ key }) => key);

export const locksOf = (operation: Operation): string[] =>
  OF_BUCKET.has(operation.kind)
    ? [targetOf({ bucket: operation.bucket })]
    : [...keysOf(operation).keys()].map((key) => targetOf({ bucket: operation.bucket, key }));

/** What a write would replace, as the store has it now. It only reads. */
export class Survey {
  readonly changes: Change<State>[] = [];
  readonly casualties: Casualty[] = [];
  readonly hazards: Hazard[] = [];
  readonly removals: Record<string, Removal> = {};
  /** What a copy reads, as it is now. */
  source: StoredObject | null = null;
  readonly #keeping: VersionKeeping;
  /** By key, all that a listing said of the object just before it was read. */
  readonly #descriptions = new Map<string, string>();

  private constructor(
    private readonly access: Access,
    private readonly operation: Operation,
    private readonly hints: Hints,
  ) {
    this.#keeping = new VersionKeeping(access, operation.bucket);
  }

  static async of(access: Access, operation: Operation, hints: Hints = {}): Promise<Survey> {
    const survey = new Survey(access, operation, hints);
    const { kind, bucket, source } = operation;
    if (OF_BUCKET.has(kind)) await survey.attempt({ bucket }, "be read", () => survey.#bucket());
    const keys = keysOf(operation);
    const [roll, hasNoGrants] = await Promise.all([
      access.describe(bucket, keys.keys()),
      keys.size > 1 && survey.#keeping.ignoresAcls(),
    ]);
    await pLimit(SIDE_BY_SIDE).map(keys, ([key, refs]) =>
      survey.attempt({ bucket, key }, "be read", () =>
        survey.#key({ bucket, key }, refs, { listed: roll.get(key), hasNoGrants }),
      ),
    );
    if (source) survey.source = await access.objects.head(source).catch(onStatus([403], null));
    survey.changes.sort((a, b) => (a.target < b.target ? -1 : 1));
    survey.hazards.sort((a, b) => (a.reason < b.reason ? -1 : 1));
    return survey;
  }

  /** The first place that is no longer as it was found. */
  async changedSince(): Promise<Place | undefined> {
    const { access, operation } = this;
    const roll = await access.describe(operation.bucket, this.#descriptions.keys());
    const changed = await pLimit(SIDE_BY_SIDE).map(this.changes, async ({ target, before }) => {
      const place = placeOf(target);
      const listed = roll.get(place.key ?? "");
      const description = listed?.description?.text;
      if (description && description === this.#descriptions.get(place.key ?? "")) return undefined;
      const now = await access.observe(target, listed ? { listed } : { like: objectOf(before) });
      return identityOf(now) === identityOf(before) ? undefined : place;
    });
    return changed.find(Boolean);
  }

  /** A lasting fault is a hazard for the gate to judge. A temporary one fails the request, which can be sent again. */
  async attempt(place: Place, what: string, work: () => Promise<void>): Promise<void> {
    await work().catch((error: unknown) => {
      if (!isLasting(error)) throw error;
      this.#note("uncaptured", `${urlOf(place)} could not ${what}: ${faultOf(error)}`);
    });
  }

  #note(kind: HazardKind, reason: string): void {
    this.hazards.push({ kind, reason });
  }

  #change(place: Place, before: State): void {
    this.changes.push({ target: targetOf(place), before, after: null });
  }

  async #bucket(): Promise<void> {
    const { kind, bucket: name, subresource = "", text } = this.operation;
    const { buckets } = this.access;
    const bucket = await buckets.observe(name);
    this.#change({ bucket: name }, { bucket });
    if (!bucket || kind === "create-bucket") return;
    const subject = urlOf({ bucket: name });
    const lost = bucket.withheld.filter((config) => kind === "delete-bucket" || config === subresource);
    if (kind === "configure")
      this.hazards.push(...configHazards(subresource, text, subject, bucket.configs[subresource]));
    else
      for (const list of CONFIG_LISTS)
        if (
          await buckets
            .config(name, list)
            .catch(onStatus([400], undefined))
            .catch(onStatus([403], true))
        )
          lost.push(list);
    if (kind === "delete-bucket" && !(await uploadsIn(this.access.client, name).next()).done)
      lost.push("unfinished multipart uploads");
    if (lost.length > 0) this.#note("uncaptured", `Belay has no image of the ${lost.join(", ")} of ${subject}`);
  }

  async #current(ref: ObjectRef, given: Known): Promise<Fetched> {
    const [{ objects }, { kind }, { needsBytes, isOnRecord }] = [this.access, this.operation, this.hints];
    // The instant of what an upload replaces serves only to tell whether an earlier change left it.
    const needsInstant = !UPLOADS.has(kind) || !isOnRecord || (await isOnRecord(targetOf(ref)));
    const known = needsInstant ? given : { ...given, like: {} };
    const losesBytes = UPLOADS.has(kind) || kind === "delete";
    // An object that cannot be read may still be observed.
    const fetched = needsBytes && losesBytes && (await objects.fetch(ref, known).catch(onStatus([403], undefined)));
    return fetched || { object: await objects.observe(ref, known) };
  }

  async #key(ref: ObjectRef, named: ObjectRef[], known: Known): Promise<void> {
    const { kind } = this.operation;
    const { object: current, bytes } = await this.#current(ref, known);
    const description = known.listed?.description;
    // Tags can change and change back, and leave the object's time as it was.
    if (description && same(description.tags, current?.tags)) this.#descriptions.set(ref.key, description.text);
    const versions = [...new Set(named.flatMap(({ versionId }) => versionId ?? []))];
    const currentId = current ? (current.versionId ?? "null") : undefined;
    if (kind === "tags" || kind === "acl") {
      const place = versions[0] === undefined || versions[0] === currentId ? ref : { ...ref, versionId: versions[0] };
      const object = place === ref ? current : await this.access.objects.observe(place);
      const label = kind === "tags" ? "tags" : "ACL";
      if (object?.sealed === "under a customer's own key" || object?.withheld?.includes(label))
        this.#note("uncaptured", `Belay cannot read the ${label} of ${urlOf(place)}`);
      if (kind === "tags" && object) await this.#retagging(place, object);
      return this.#change(place, { object });
    }

    const overwrites = kind === "other" || named.some(({ versionId }) => !versionId);
    // An unknown request may change a version in place.
    const destroysCurrent = kind === "other" || versions.includes(currentId ?? "");
    const displaced = versions.length > 0 ? await this.#versions(ref, versions, currentId) : [];
    const hidden =
      overwrites && !versions.includes("null") && (await this.#keeping.hiddenNullVersion(ref.key, current));
    if (hidden) displaced.push(this.#displace({ ...ref, versionId: "null" }, hidden));
    if (current && (overwrites || destroysCurrent))
      this.#lose(ref, current, destroysCurrent || !(await this.#keeping.outlasts(ref.key, current)), bytes);
    this.#change(ref, { object: current, ...(displaced.length > 0 && { displaced }) });
  }

  async #retagging(ref: ObjectRef, object: StoredObject): Promise<void> {
    const tags = tagsIn(rootOf(this.operation.text));
    if (tags.length === 0) return;
    const rules = await this.#keeping.rules();
    if (!rules) return this.#note("unproven", `Belay's keys may not read the lifecycle rules that tags can set off`);
    const gained = rules.filter((rule) => covers(rule, ref.key, tags) && !covers(rule, ref.key, object.tags));
    this.hazards.push(...retaggingHazards(gained, urlOf(ref)));
  }

  async #versions(ref: ObjectRef, named: string[], currentId: string | undefined): Promise<StoredObject[]> {
    const history = await versionsOf(this.access.client, ref);
    const etags = history.map(({ versionId = "null", etag }) => [versionId, etag]);
    this.removals[targetOf(ref)] = { named, history: Object.fromEntries(etags) };
    const displaced: StoredObject[] = [];
    for (const versionId of named.filter((id) => id !== currentId)) {
      const version = { ...ref, versionId };
      const listed = history.find((entry) => entry.versionId === versionId);
      const object = listed?.isMarker ? null : await this.access.objects.observe(version);
      if (object) displaced.push(this.#displace(version, object));
      else if (listed && !listed.isLatest)
        this.#note("schema", `undo cannot put the delete marker ${urlOf(version)} back in its place`);
    }
    const uncovers = history.some(({ versionId = "", isLatest }) => isLatest && named.includes(versionId));
    const hasNull = history.some(({ versionId, isMarker }) => versionId === "null" && !isMarker);
    if (uncovers && hasNull && !named.includes("null") && (await this.#keeping.isSuspended())) {
      const reason = `versioning is suspended, so an undo would take the place of the null version of ${urlOf(ref)}`;
      this.#note("schema", `${reason}; the vault would keep a copy`);
    }
    return displaced;
  }

  #displace(ref: ObjectRef, object: StoredObject): StoredObject {
    if (!object.sealed)
      this.#note("schema", `undo cannot put ${urlOf(ref)} back among the earlier versions; the vault keeps a copy`);
    this.#lose(ref, object, true);
    return object;
  }

  #lose(ref: ObjectRef, object: StoredObject, needsCopy: boolean, bytes?: Buffer): void {
    const { sealed, withheld } = object;
    if (withheld) this.#note("uncaptured", `Belay's keys may not read the ${withheld.join(" and ")} of ${urlOf(ref)}`);
    if (!sealed) this.casualties.push({ ref, object, needsCopy, bytes });
    else if (needsCopy) this.#note("uncaptured", `${urlOf(ref)} is ${sealed}, so Belay cannot save it`);
    else this.#note("schema", `${urlOf(ref)} is ${sealed}: its version stays, but only a person can restore it`);
  }
}
