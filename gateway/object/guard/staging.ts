import pLimit from "p-limit";
import { noteCaptured } from "../../../base/measurements.ts";
import type { Settings } from "../../../base/settings.ts";
import { counted } from "../../../base/text.ts";
import { SIDE_BY_SIDE } from "../../../capture/journal/plan.ts";
import { faultOf, isLasting, onStatus } from "../../../capture/s3/faults.ts";
import { checkedImage, copyToVault } from "../../../capture/s3/images.ts";
import { BOUND_CONFIGS, type OnRestored } from "../../../capture/s3/rehearse.ts";
import {
  bucketOf,
  type Encryption,
  type Image,
  objectOf,
  type ObjectRef,
  placeOf,
  urlOf,
} from "../../../capture/s3/state.ts";
import type { ObjectStore } from "../../../capture/s3/store.ts";
import type { Hazard, HazardKind } from "../../../oracle/effect.ts";
import { type ObligationCheck, type Proof, proofFrom, unless, UNREHEARSED } from "../../../oracle/proof.ts";
import type { Operation } from "./classify.ts";
import type { Casualty, Survey } from "./survey.ts";

interface Parts {
  store: ObjectStore;
  settings: Settings;
  action: string;
  operation: Operation;
  survey: Survey;
  signal: AbortSignal;
  /** The request's. */
  headers?: Readonly<Record<string, string>>;
  /** Gets each scratch key that the drill has restored and checked. */
  onRestored?: OnRestored;
}

const SAVING = "be saved to the vault";
/** The headers of an upload that a bucket's policy could demand. */
const DEMANDABLE = /^(if-|x-amz-(?!meta-|checksum-|sdk-checksum-))/;

/** Undefined if it passed. */
const objectionTo = (work: Promise<unknown>, what: string): Promise<string | undefined> =>
  work.then(
    () => undefined,
    (error: unknown) => {
      if (!isLasting(error)) throw error;
      return `${what}: ${faultOf(error)}`;
    },
  );

/** Saves a write's images, and finds out whether its undo would work. */
export class Staging {
  /** Set once the vault may hold something of this action's. */
  hasImages = false;
  readonly #limit = pLimit(SIDE_BY_SIDE);
  readonly #drills: boolean;
  readonly #bytes: number;
  /** Why the drill was left out, where the undo only writes back what is on record. */
  #onlyRecorded: string | undefined;
  /** Those that have yet to be saved. */
  readonly #unsaved: Set<Casualty>;
  readonly #unchecked = new Map<Casualty, Image>();

  constructor(private readonly parts: Parts) {
    this.#drills = parts.settings.gate.mode === "guarantee";
    this.#unsaved = new Set(parts.survey.casualties.filter(({ needsCopy }) => needsCopy));
    // A rehearsal copies a version too.
    const copied = parts.survey.casualties.filter(({ needsCopy }) => needsCopy || this.#drills);
    this.#bytes = copied.reduce((sum, { object }) => sum + object.size, 0);
  }

  /** A copy that the drill has restored needs no other check. */
  async save(): Promise<void> {
    await this.#copy([...this.#unsaved]);
    const { store, survey } = this.parts;
    await this.#each([...this.#unchecked], ([lost, copy]) =>
      survey.attempt(lost.ref, SAVING, async () => {
        this.#unchecked.delete(lost);
        lost.object.image = undefined;
        lost.object.image = await checkedImage(store.access, lost.object, copy);
      }),
    );
  }

  #copy(due: Casualty[]): Promise<unknown> {
    const { store, survey, action } = this.parts;
    this.hasImages ||= this.#unsaved.size > 0;
    return this.#each(due, (lost) =>
      survey.attempt(lost.ref, SAVING, async () => {
        this.#unsaved.delete(lost);
        const { ref, object } = lost;
        this.#unchecked.set(lost, (object.image = await copyToVault(store.access, ref, object, action)));
        noteCaptured("s3", object.size);
      }),
    );
  }

  /** Those that the drill will not save itself. */
  async #dueForCopy(): Promise<Casualty[]> {
    const { store, onRestored } = this.parts;
    const due: Casualty[] = [];
    for (const lost of this.#unsaved)
      if (!this.#drills || onRestored || !(await store.rehearsals.canSave(lost.object))) due.push(lost);
    return due;
  }

  /** Images over the limit are not saved here, but only once the write is known to go ahead. */
  async prove(stated: readonly Hazard[]): Promise<{ proof: Proof; hazards: Hazard[] }> {
    const { settings, survey } = this.parts;
    const fits = this.#bytes <= settings.maxImageBytes;
    const [executor, retention] = await Promise.all([this.#executor(), this.#retention(fits)]);
    const reasonFor = (...kinds: HazardKind[]) =>
      [...stated, ...survey.hazards].find(({ kind }) => kinds.includes(kind))?.reason;
    if (fits) await this.#copy(await this.#dueForCopy());
    const isDue = this.#drills && fits && !reasonFor("uncaptured", "unknown", "schema");
    const drill = isDue ? await this.#drill() : undefined;
    if (fits) await this.save();
    // An upload may take long.
    for (const lost of survey.casualties) lost.bytes = undefined;
    const hazards = [...stated, ...survey.hazards];
    const gap = reasonFor("uncaptured", "unknown");
    const noInverse = gap ?? reasonFor("schema");
    const undrilled: ObligationCheck = isDue
      ? [true, this.#onlyRecorded ?? "there is nothing to put back"]
      : [false, noInverse ?? UNREHEARSED];
    const checks = {
      capture: unless(gap, fits ? this.#captured() : "its images will be saved if it goes ahead"),
      invertible: drill ?? undrilled,
      retention,
      compensation: unless(reasonFor("outside", "unknown"), "nothing in the request acts beyond what is stored"),
      executor,
    };
    const proof = proofFrom(checks, drill !== undefined);
    return { proof: this.#onlyRecorded ? { ...proof, recordedOnly: true } : proof, hazards };
  }

  /** Waits for all that have begun, so that no image is written after the others have been erased. */
  async #each<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
    const faults: unknown[] = [];
    const results = await this.#limit.map(items, async (item) => {
      if (this.parts.signal.aborted) faults.push(this.parts.signal.reason);
      return faults.length > 0
        ? []
        : work(item).then(
            (result) => [result],
            (error: unknown) => (faults.push(error), []),
          );
    });
    if (faults.length > 0) throw faults[0];
    return results.flat(1) as Result[];
  }

  #captured(): string {
    const { casualties } = this.parts.survey;
    const copies = casualties.filter(({ needsCopy }) => needsCopy).length;
    const clauses = [
      copies > 0 && `the vault has a copy of ${counted(copies, "object")}, checked for length and headers`,
      casualties.length > copies && `the bucket keeps ${counted(casualties.length - copies, "version")}`,
    ];
    return clauses.filter(Boolean).join("; ") || "it replaces no bytes, and the present state is on record";
  }

  async #retention(fits: boolean): Promise<ObligationCheck> {
    const { store, settings, survey } = this.parts;
    const taken = `its images take ${counted(this.#bytes, "byte")}`;
    if (!fits) return [false, `${taken}, over BELAY_MAX_IMAGE_BYTES (${settings.maxImageBytes})`];
    const ask = () => store.access.vault.keepsImagesFor(settings.retentionMs);
    if (this.#unsaved.size === 0) {
      // For the writes that follow, which share the answer.
      if (this.#drills && survey.casualties.length === 0) await ask().catch(() => {});
      return [true, taken];
    }
    const keeps = await ask().catch(onStatus([403], undefined));
    if (keeps === undefined) return [false, "Belay's keys may not read the vault's lifecycle rules"];
    const objection = "a lifecycle rule of the vault would remove its images before BELAY_RETENTION is over";
    return unless(keeps ? undefined : objection, `${taken}, and no rule of the vault removes them early`);
  }

  async #executor(): Promise<ObligationCheck> {
    const { store, operation, survey, headers = {} } = this.parts;
    const deletes = operation.kind.startsWith("delete");
    // Such an upload is its own trial: if the store refuses it, nothing is lost.
    const isBarePut = operation.kind === "put" && !Object.keys(headers).some((name) => DEMANDABLE.test(name));
    const needs = survey.changes.flatMap(({ target, before }): ["put" | "delete", ObjectRef, Encryption?][] => {
      const place = placeOf(target);
      if (place.key === undefined || operation.kind === "tags" || operation.kind === "acl") return [];
      const object = objectOf(before);
      if (object)
        return isBarePut && !object.encryption.ServerSideEncryption ? [] : [["put", place, object.encryption]];
      return deletes && !survey.removals[target] ? [] : [["delete", place]];
    });
    const tried = new Set<string>();
    const objections = await this.#each(needs, ([write, ref, encryption]) =>
      objectionTo(
        store.rehearsals.may(write, ref, encryption).then((wasTried) => wasTried && tried.add(write)),
        `undo could not ${write} ${urlOf(ref)}`,
      ),
    );
    const evidence =
      tried.size > 0
        ? `the store let Belay's keys ${[...tried].toSorted().join(" and ")} in the same folder`
        : `undo uses the keys that send this request${needs.length > 0 ? "; no delete was tried, since the store would announce it" : ""}`;
    return unless(objections.find(Boolean), evidence);
  }

  #recordOnly(what: string, why: string): undefined {
    this.#onlyRecorded = `the old ${what} is on record; it was not drilled, since ${why}`;
  }

  /** Undefined where there is nothing to put back, or no place to try it unnoticed. */
  async #drill(): Promise<ObligationCheck | undefined> {
    const { store, operation, survey } = this.parts;
    const { rehearsals } = store;
    const { kind, subresource = "" } = operation;
    const run = async (work: Promise<unknown>, evidence: string) =>
      unless(await objectionTo(work, "the rehearsal of its undo failed"), evidence);
    const [first] = survey.changes;
    const [object, settings] = [objectOf(first?.before ?? null), bucketOf(first?.before ?? null)];

    if (kind === "tags" && object)
      return run(rehearsals.retag(object), "the old tags were set on a scratch object and read back");
    if (kind === "acl" && object) return this.#recordOnly("ACL", "setting it again would send an event");
    if (kind === "configure" && settings) {
      if (BOUND_CONFIGS.includes(subresource))
        return this.#recordOnly(subresource, "only the live bucket could take it");
      const trial = rehearsals.reconfigure(subresource, settings);
      const check = await run(trial, `the old ${subresource} was set on a scratch bucket and read back`);
      return check[0] && !(await trial) ? this.#recordOnly(subresource, "no scratch bucket could be made") : check;
    }
    if (kind === "create-bucket") return run(rehearsals.rebuild(null), "a scratch bucket was created and removed");
    if (kind === "delete-bucket" && settings)
      return run(
        rehearsals.rebuild(settings),
        "a scratch bucket was given its settings, bar policy, replication, logging and events",
      );
    if (survey.casualties.length === 0) return undefined;
    const { action, onRestored } = this.parts;
    const inPlace = this.#unsaved.size;
    const restoring = rehearsals.restoring(action, (restore) =>
      this.#each(survey.casualties, async (lost) => {
        if (this.#unsaved.has(lost)) {
          lost.object.image = await rehearsals.save(lost, action);
          this.#unsaved.delete(lost);
          noteCaptured("s3", lost.object.size);
        } else lost.object.image = await restore(lost.ref, lost.object, onRestored);
        this.#unchecked.delete(lost);
      }),
    );
    const clauses = [
      inPlace > 0 && `${counted(inPlace, "image")}, written and read as an undo does, came back`,
      survey.casualties.length > inPlace &&
        `${counted(survey.casualties.length - inPlace, "image")} came back in a scratch key`,
    ];
    return run(
      restoring,
      `${clauses.filter(Boolean).join(" and ")} with the original's bytes, headers, metadata and tags`,
    );
  }
}
