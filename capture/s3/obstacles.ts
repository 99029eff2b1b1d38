import pLimit from "p-limit";
import type { Change, Move, Obstacle } from "../journal/driver.ts";
import { SIDE_BY_SIDE } from "../journal/plan.ts";
import type { Access } from "./access.ts";
import { findImage } from "./images.ts";
import { type Listed, uploadsIn } from "./listing.ts";
import { configsDue, contentsOf } from "./restore-bucket.ts";
import { type Roll, rollCall } from "./roll-call.ts";
import {
  bucketOf,
  exists,
  type ObjectRef,
  objectOf,
  placeOf,
  sameUpload,
  type State,
  targetOf,
  versionsIn,
} from "./state.ts";

type ObjectObstacle = Omit<Obstacle, "target"> | undefined;

/** What the moves of one undo mean for each other. */
export class Surroundings {
  readonly #moves: Map<string, Move<State>>;
  readonly #ourVersions = new Set<string>();
  readonly #present = new Map<string, Promise<string | null>>();

  constructor(
    private readonly access: Access,
    moves: Move<State>[],
    recorded: readonly Change<State>[],
  ) {
    this.#moves = new Map(moves.map((move) => [move.target, move]));
    const note = (target: string, state: State | null) => {
      for (const { versionId = "null", etag } of versionsIn(state))
        this.#ourVersions.add(`${target} ${versionId} ${etag}`);
    };
    for (const { target, after } of recorded) note(target, after);
    for (const { target, current } of moves) note(target, current);
  }

  isOurs = (bucket: string, { key, versionId = "null", etag }: Listed): boolean =>
    this.#ourVersions.has(`${targetOf({ bucket, key })} ${versionId} ${etag}`);

  removes(bucket: string): boolean {
    const move = this.#moves.get(targetOf({ bucket }));
    return move !== undefined && !exists(move.wanted);
  }

  async obstacles(): Promise<Obstacle[]> {
    const keys = [...this.#moves.values()].flatMap(({ wanted }) => objectOf(wanted)?.image?.key ?? []);
    const images = await rollCall(this.access.client, this.access.vault.bucket, keys);
    const found = await pLimit(SIDE_BY_SIDE).map(this.#moves.values(), async (move) => {
      const place = placeOf(move.target);
      const finding = await (place.key === undefined
        ? this.#ofBucket(place.bucket, move)
        : this.#ofObject(place, move, images));
      return finding ? [{ target: move.target, ...finding }] : [];
    });
    return found.flat();
  }

  async #ofObject(
    ref: ObjectRef,
    { current, wanted: state, known }: Move<State>,
    images: Roll,
  ): Promise<ObjectObstacle> {
    const wanted = objectOf(state);
    if (!wanted || sameUpload(objectOf(current), wanted)) return undefined;
    if (!exists(current) && !(await this.#willExist(ref.bucket)))
      return { kind: "parent-gone", reason: "its bucket is gone" };
    if (wanted.sealed) return { kind: "no-inverse", reason: `it was ${wanted.sealed}, so Belay cannot copy it back` };
    const listed = wanted.image && images.get(wanted.image.key);
    // Only a HEAD tells whether another storage class can be read.
    if (listed?.storageClass === "STANDARD" && listed.etag === wanted.image?.etag && listed.size === wanted.size)
      return undefined;
    if (await findImage(this.access, ref, wanted, known)) return undefined;
    if (wanted.image) return { kind: "record-lost", reason: "its image in the vault is missing or has been altered" };
    if (wanted.versionId) return { kind: "record-lost", reason: `its version ${wanted.versionId} is gone` };
    return { kind: "no-inverse", reason: "there is no image of its bytes" };
  }

  async #ofBucket(name: string, move: Move<State>): Promise<ObjectObstacle> {
    const [current, wanted] = [bucketOf(move.current), bucketOf(move.wanted)];
    if (!current) return undefined;
    if (wanted) {
      const unlocks = !wanted.configs["object-lock"] && configsDue(move, current).includes("object-lock");
      return unlocks ? { kind: "no-inverse", reason: "object lock cannot be turned off again" } : undefined;
    }
    for await (const page of contentsOf(this.access, name, current)) {
      const stays = page.find((entry) => !entry.isMarker && !this.#goes(name, entry));
      if (!stays) continue;
      const what = stays.isLatest ? stays.key : `an earlier version of ${stays.key}`;
      return { kind: "child-gained", reason: `the bucket holds ${what}, which this would not remove` };
    }
    return this.#uploadUnderWay(name, move);
  }

  /** Its parts would go with the bucket. */
  async #uploadUnderWay(bucket: string, { changes: [first] }: Move<State>): Promise<ObjectObstacle> {
    const { client, vault } = this.access;
    const runIn = async (key: string) => (await vault.read<{ run: string }>(key))?.run;
    for await (const { key, id } of uploadsIn(client, bucket)) {
      const run = await runIn(vault.uploadKey({ bucket, key }, id));
      if (!run || !first?.action || run !== (await runIn(vault.recordKey(first.action))))
        return { kind: "child-gained", reason: `someone else has begun a multipart upload of ${key} to the bucket` };
    }
    return undefined;
  }

  #goes(bucket: string, entry: Listed): boolean {
    if (!entry.isLatest) return this.isOurs(bucket, entry);
    const move = this.#moves.get(targetOf({ bucket, key: entry.key }));
    return move !== undefined && !exists(move.wanted);
  }

  async #willExist(bucket: string): Promise<boolean> {
    const move = this.#moves.get(targetOf({ bucket }));
    if (move) return exists(move.wanted);
    if (!this.#present.has(bucket)) this.#present.set(bucket, this.access.buckets.regionOf(bucket));
    return (await this.#present.get(bucket)) !== null;
  }
}
