import type { Action } from "../../ledger/actions/records.ts";
import type { Change, Driver, Retention, Label, Move, Obstacle, Outcome, Unsettled } from "../journal/driver.ts";
import { grouped } from "../journal/plan.ts";
import type { Values } from "../undo-plan.ts";
import type { Access } from "./access.ts";
import type { Intent } from "./intent.ts";
import { Surroundings } from "./obstacles.ts";
import { Inquiry } from "./outcome.ts";
import { bucketHolds, isEnabled, restoreBucket } from "./restore-bucket.ts";
import { keepObject, objectHolds, restoreObject } from "./restore-object.ts";
import { rollCall } from "./roll-call.ts";
import { isStillUnseen, settlesAs } from "./settling.ts";
import { bucketOf, exists, identityOf, placeOf, type State, valuesOf } from "./state.ts";
import { lifecycleThreats } from "./threats.ts";

const SWEEP_PAUSE_MS = 3600e3;
/** However short the retention, no upload or copy that is still under way is this old. */
const LONGEST_WORK_MS = 7 * 86_400e3;

export class ObjectDriver implements Driver<State, Intent> {
  readonly #inquiry: Inquiry;
  readonly #surroundings = new WeakMap<Move<State>, Surroundings>();
  #sweptAt = 0;

  constructor(
    private readonly access: Access,
    landingMs: number,
  ) {
    this.#inquiry = new Inquiry(access, landingMs);
  }

  observe(target: string): Promise<State> {
    return this.access.observe(target);
  }

  /** A listing counts only where it shows the key as it was left. */
  async observeMany(left: ReadonlyMap<string, State | null>): Promise<Map<string, State>> {
    const { client, objects } = this.access;
    const keys = [...left].flatMap(([target, state]) => {
      const place = placeOf(target);
      return state && place.key !== undefined && !place.versionId ? [{ ...place, target, state }] : [];
    });
    const seen = new Map<string, State>();
    for (const [bucket, own] of grouped(keys, (place) => place.bucket)) {
      const describes = async () => own.some(({ state }) => exists(state)) && this.access.describes();
      const roll = await rollCall(
        client,
        bucket,
        own.map(({ key }) => key),
        describes,
      );
      for (const { key, target, state } of own) {
        const listed = roll.get(key);
        const object = listed && objects.described(bucket, { listed, plainUpload: listed.etag });
        if (object !== undefined && identityOf({ object }) === identityOf(state)) seen.set(target, { object });
      }
    }
    return seen;
  }

  identity(state: State): string {
    return identityOf(state);
  }

  values(state: State): Values | null {
    return valuesOf(state);
  }

  async holds(move: Move<State>): Promise<boolean> {
    const place = placeOf(move.target);
    return place.key === undefined ? bucketHolds(move) : objectHolds(this.access, place, move);
  }

  async obstacles(moves: Move<State>[], recorded: readonly Change<State>[]): Promise<Obstacle[]> {
    if (moves.length > 0) await this.access.vault.checkFormat();
    const surroundings = new Surroundings(this.access, moves, recorded);
    for (const move of moves) this.#surroundings.set(move, surroundings);
    return surroundings.obstacles();
  }

  settlesAs(expected: State, current: State): boolean {
    return settlesAs(expected, current);
  }

  threats(moves: Move<State>[], retentionOf: (move: Move<State>) => Retention | undefined): Promise<string[]> {
    return lifecycleThreats(this.access, moves, retentionOf);
  }

  /** A bucket comes before its objects, unless it goes, or stops keeping the versions that their moves replace. */
  stage({ target, current, wanted }: Move<State>): number {
    if (placeOf(target).key !== undefined) return 1;
    const [from, to] = [bucketOf(current), bucketOf(wanted)];
    return !to || (isEnabled(from?.configs.versioning) && !isEnabled(to.configs.versioning)) ? 2 : 0;
  }

  async keep(move: Move<State>, action: string): Promise<State> {
    const place = placeOf(move.target);
    const left = move.changes.at(-1)?.after;
    if (place.key === undefined)
      return move.direction === "undo" && left && isStillUnseen(left, move.current) ? left : move.current;
    const losesHistory = this.#surroundings.get(move)?.removes(place.bucket) ?? true;
    return keepObject(this.access, place, move, { action, losesHistory });
  }

  restore(move: Move<State>): Promise<State> {
    const place = placeOf(move.target);
    if (place.key !== undefined) return restoreObject(this.access, place, move);
    const surroundings = this.#surroundings.get(move);
    return restoreBucket(
      this.access,
      place.bucket,
      move,
      (entry) => surroundings?.isOurs(place.bucket, entry) ?? false,
    );
  }

  outcome(unsettled: Unsettled<State, Intent>): Promise<Outcome<State>> {
    return this.#inquiry.outcome(unsettled);
  }

  /** Beside the images, so that they can be told apart and put back without the ledger. */
  settled(action: Action, changes: readonly Change<State>[]): Promise<void> {
    const { vault } = this.access;
    return vault.write(vault.recordKey(action.id), { run: action.run, action, changes });
  }

  erase(actions: string[]): Promise<void> {
    return this.access.vault.erase(actions);
  }

  async sweep(before: Date, isKept: (action: string) => Promise<boolean>): Promise<void> {
    if (Date.now() - this.#sweptAt < SWEEP_PAUSE_MS) return;
    this.#sweptAt = Date.now();
    await this.access.vault.sweep(new Date(Math.min(before.getTime(), Date.now() - LONGEST_WORK_MS)), isKept);
  }

  label(target: string): Label {
    const place = placeOf(target);
    const within = `s3://${place.bucket}`;
    if (place.key === undefined) return { noun: "bucket", place: within, key: { bucket: place.bucket } };
    return {
      noun: "object",
      place: within,
      key: { key: place.key, ...(place.versionId && { version: place.versionId }) },
    };
  }
}
