import pLimit from "p-limit";
import type { Change } from "../journal/driver.ts";
import { SIDE_BY_SIDE } from "../journal/plan.ts";
import type { Access } from "./access.ts";
import type { Answer, Intent, Removal } from "./intent.ts";
import { versionsOf } from "./listing.ts";
import { BLANK } from "./objects.ts";
import { rollCall } from "./roll-call.ts";
import { foreseen, untilShown, withConfig } from "./settling.ts";
import { bucketOf, identityOf, objectOf, placeOf, sameUpload, type State } from "./state.ts";

export type Settled = Change<State> & { after: State };

export const isUnchanged = ({ before, after }: Settled): boolean => identityOf(before) === identityOf(after);

/** Whether deleting versions can have left the key so. */
export function cameToLight(now: State, removal: Removal | undefined): boolean {
  const object = objectOf(now);
  return !object || removal?.history[object.versionId ?? "null"] === object.etag;
}

/** Someone else may have written since. Then the state that the write left is made up, and undo sees a conflict. */
function leftBy(intent: Intent, answer: Answer, change: Settled): State {
  const { target, before, after: now } = change;
  const [object, bucket] = [objectOf(now), bucketOf(before)];
  switch (intent.write) {
    case "put":
    case "copy":
    case "complete": {
      const { etag, versionId } = answer;
      if (!etag || (object?.etag === etag && (!versionId || versionId === object.versionId))) return now;
      return { object: { ...BLANK, etag, versionId, size: ("size" in intent && intent.size) || 0 } };
    }
    case "delete":
      if (isUnchanged(change) || cameToLight(now, intent.removals[target])) return now;
      return answer.failed?.includes(placeOf(target).key ?? "") ? before : { object: null };
    case "tags":
    case "acl":
      return sameUpload(object, objectOf(before)) ? now : before;
    case "configure": {
      // MinIO takes the PUT of a subresource that it does not know for the creation of the bucket.
      if (!bucket) return now;
      const { config, text } = intent;
      const shown = bucketOf(now)?.configs[config];
      const unseen = shown === bucket.configs[config] ? foreseen(bucket, config, text) : undefined;
      return unseen ?? { bucket: withConfig(bucket, config, shown) };
    }
    case "create-bucket":
      return bucketOf(now) ? now : { bucket: { region: "", configs: {}, withheld: [] } };
    case "delete-bucket":
      return { bucket: null };
    default:
      return now;
  }
}

/** Leaves out the changes that changed nothing, and the versions that are still there. */
export async function withoutIdle(access: Access, changes: Settled[]): Promise<Settled[]> {
  const kept = await pLimit(SIDE_BY_SIDE).map(changes, async (change) => {
    const [place, { before }] = [placeOf(change.target), change];
    if (place.key === undefined || !("object" in before) || !before.displaced)
      return isUnchanged(change) ? [] : [change];
    const left = await versionsOf(access.client, place);
    const displaced = before.displaced.filter(
      ({ versionId = "null", etag }) =>
        !left.some((one) => one.versionId === versionId && one.etag === etag && !one.isLatest),
    );
    return isUnchanged(change) && displaced.length === 0 ? [] : [{ ...change, before: { ...before, displaced } }];
  });
  return kept.flat();
}

/** Whether a read, made after the store took the write, may be from before it. */
function isStale(intent: Intent, { before, after }: Settled): boolean {
  const [was, now] = [bucketOf(before), bucketOf(after)];
  if (intent.write === "create-bucket") return !now;
  if (intent.write !== "configure" || !was) return false;
  const { config, text } = intent;
  return now?.configs[config] === was.configs[config] && foreseen(was, config, text) !== undefined;
}

/** A key is gone if the store has said so and no longer lists it. Any other is looked at. */
export async function observeAll(
  access: Access,
  intent: Intent,
  answer: Answer,
  changes: readonly Change<State>[],
): Promise<Settled[]> {
  const deleted = changes.flatMap(({ target }) => {
    const { bucket, key } = placeOf(target);
    const isDeleted = intent.write === "delete" && !intent.removals[target];
    return isDeleted && key !== undefined && !answer.failed?.includes(key) ? [{ bucket, key }] : [];
  });
  const isPlain = intent.write === "put" && intent.expires === undefined && !answer.versionId;
  const known = { plainUpload: isPlain ? answer.etag : undefined };
  // A request names one bucket.
  const roll = await rollCall(
    access.client,
    deleted[0]?.bucket ?? "",
    deleted.map(({ key }) => key),
  );
  return pLimit(SIDE_BY_SIDE).map(changes, (change) =>
    roll.get(placeOf(change.target).key ?? "") === null
      ? { ...change, after: { object: null } }
      : untilShown(
          async () => ({ ...change, after: await access.observe(change.target, known) }),
          (seen) => !isStale(intent, seen),
          access.settlingMs,
        ),
  );
}

/** What a write changed, given what was seen after the store took it. A batch's answer is not taken at its word. */
export function aftermath(access: Access, intent: Intent, answer: Answer, seen: Settled[]): Promise<Settled[]> {
  const changes = seen.map((change) => ({ ...change, after: leftBy(intent, answer, change) }));
  return withoutIdle(access, changes);
}
