import { DeleteBucketCommand, DeleteObjectCommand } from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { type Move, Overtaken } from "../journal/driver.ts";
import { SIDE_BY_SIDE } from "../journal/plan.ts";
import type { Access } from "./access.ts";
import { CONFIGS } from "./buckets.ts";
import { codeOf, Mismatch } from "./faults.ts";
import { type Listed, objectPages, versionPages } from "./listing.ts";
import { addressOf } from "./objects.ts";
import { settlesAs, untilShown } from "./settling.ts";
import { bucketOf, identityOf, type State, type StoredBucket } from "./state.ts";
import { rootOf, textOf } from "./xml.ts";

/** Once they have been on, these can only be suspended. */
const SUSPENDED_IS_OFF = ["versioning", "accelerate"];

export const isEnabled = (config: string | undefined): boolean => textOf(rootOf(config ?? ""), "Status") === "Enabled";

function agrees(name: string, found: StoredBucket, wanted: StoredBucket): boolean {
  const [has, wants] = [found.configs[name], wanted.configs[name]];
  return has === wants || (wants === undefined && SUSPENDED_IS_OFF.includes(name) && !isEnabled(has));
}

/** The subresources that have to be written. Those that the run never changed are someone else's. */
export function configsDue({ changes, wanted }: Move<State>, found: StoredBucket): string[] {
  const goal = bucketOf(wanted);
  const touched = (name: string) =>
    changes.some(({ before, after }) => {
      const [from, to] = [bucketOf(before), bucketOf(after)];
      return !from || !to || from.configs[name] !== to.configs[name];
    });
  if (!goal) return [];
  return Object.keys(CONFIGS).filter(
    (name) => touched(name) && !goal.withheld.includes(name) && !agrees(name, found, goal),
  );
}

export function bucketHolds(move: Move<State>): boolean {
  const [current, wanted] = [bucketOf(move.current), bucketOf(move.wanted)];
  return current && wanted ? configsDue(move, current).length === 0 : current === wanted;
}

export const contentsOf = ({ client }: Access, name: string, { configs }: StoredBucket): AsyncGenerator<Listed[]> =>
  (configs.versioning ? versionPages : objectPages)(client, name);

/** `isOurs` tells the versions that the run or its undo made. */
async function remove(access: Access, name: string, bucket: StoredBucket, isOurs: (entry: Listed) => boolean) {
  const history: Listed[] = [];
  for await (const page of contentsOf(access, name, bucket)) {
    if (page.some((entry) => !entry.isMarker && (entry.isLatest || !isOurs(entry)))) throw new Overtaken();
    history.push(...page);
  }
  // Without its marker, a version would be current again for a repeat after a kill.
  for (const markers of [false, true]) {
    await pLimit(SIDE_BY_SIDE).map(
      history.filter(({ isMarker }) => isMarker === markers),
      (entry) => access.client.send(new DeleteObjectCommand(addressOf({ bucket: name, ...entry }))),
    );
  }
  await access.client.send(new DeleteBucketCommand({ Bucket: name })).catch((error: unknown) => {
    if (codeOf(error) !== "NoSuchBucket") throw codeOf(error) === "BucketNotEmpty" ? new Overtaken() : error;
  });
}

export async function restoreBucket(
  access: Access,
  name: string,
  move: Move<State>,
  isOurs: (entry: Listed) => boolean,
): Promise<State> {
  const { buckets } = access;
  const wanted = bucketOf(move.wanted);
  let bucket = await buckets.observe(name);
  if (identityOf({ bucket }) !== identityOf(move.current) && !settlesAs(move.current, { bucket }))
    throw new Overtaken();
  if (!wanted) {
    if (bucket) await remove(access, name, bucket, isOurs);
    return { bucket: null };
  }
  if (!bucket) await buckets.create(name, wanted.region, "object-lock" in wanted.configs);
  const observe = (isShown: (found: StoredBucket) => boolean) =>
    untilShown(
      () => buckets.observe(name),
      (found) => found !== null && isShown(found),
      access.settlingMs,
    );
  bucket ??= await observe(() => true);
  const unseen = move.changes.flatMap(({ after }) => (after && "unseen" in after && after.unseen?.config) || []);
  for (const config of new Set(bucket ? [...configsDue(move, bucket), ...unseen] : []))
    await buckets.configure(name, config, wanted.configs[config]);
  bucket = await observe((found) => configsDue(move, found).length === 0);
  const wrong = bucket ? configsDue(move, bucket) : ["name"];
  if (wrong.length > 0) throw new Mismatch(`the store does not show the bucket's old ${wrong.join(" and ")} yet`);
  return { bucket };
}
