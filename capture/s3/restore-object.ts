import { hash } from "node:crypto";
import { DeleteObjectCommand } from "@aws-sdk/client-s3";
import { type Move, Overtaken } from "../journal/driver.ts";
import type { Access } from "./access.ts";
import { Mismatch, statusOf } from "./faults.ts";
import { digestOfImage, findImage, type FoundImage, saveImage, VersionKeeping } from "./images.ts";
import { addressOf, type Fetched, type Known, sourceOf } from "./objects.ts";
import {
  differences,
  identityOf,
  md5Of,
  type ObjectRef,
  objectOf,
  type ObjectState,
  same,
  sameUpload,
  type State,
  type StoredObject,
  versionsIn,
} from "./state.ts";

export async function objectHolds(access: Access, ref: ObjectRef, move: Move<State>): Promise<boolean> {
  const [current, wanted] = [objectOf(move.current), objectOf(move.wanted)];
  // A version that has been destroyed has no tags to put back.
  if (!current) return !wanted || ref.versionId !== undefined;
  if (!wanted || current.sealed || differences(current, wanted).length > 0) return false;
  if (sameUpload(current, wanted)) return true;
  const image = await findImage(access, ref, wanted, move.known);
  if (!image) return false;
  const { objects } = access;
  return (await objects.sha256(sourceOf(ref, current))) === (await digestOfImage(access, image, wanted));
}

/** `losesHistory`: its bucket is about to go, so a version will not do as an image. */
export async function keepObject(
  access: Access,
  ref: ObjectRef,
  move: Move<State>,
  { action, losesHistory }: { action: string; losesHistory: boolean },
): Promise<ObjectState> {
  let object = objectOf(move.current);
  const replaced = move.direction === "undo" ? move.changes.at(-1)?.after : move.changes[0]?.before;
  const earlier = versionsIn(replaced ?? null).filter(({ image, versionId }) => image ?? versionId);
  if (sameUpload(object, objectOf(move.wanted))) return { object, earlier };

  const retention = new VersionKeeping(access, ref.bucket);
  const hidden = await retention.hiddenNullVersion(ref.key, object);
  if (hidden && !hidden.sealed) earlier.push(await saveImage(access, { ...ref, versionId: "null" }, hidden, action));
  if (object && !object.sealed && (losesHistory || !(await retention.outlasts(ref.key, object))))
    object = await saveImage(access, ref, object, action);
  return { object, earlier };
}

/** Whether the store vouches that a copy has the original's bytes, so that neither need be read. */
async function isAttested(access: Access, copy: StoredObject, original: StoredObject): Promise<boolean> {
  return md5Of(copy) !== undefined && md5Of(copy) === md5Of(original) && access.digestsCopies();
}

interface PutBack {
  current: StoredObject | null;
  wanted: StoredObject;
  /** Of the original's bytes. It is asked for only where the store does not vouch for them. */
  sha256: () => Promise<string>;
  known?: Known;
  /** What it writes is to be an image. So that is read back as an undo would read it, whatever the store attests. */
  isKept?: boolean;
}

/** Writes an image to a key that holds `current`, and checks what arrived. Undo and its rehearsal both run this. */
export async function putBack(
  access: Access,
  image: FoundImage,
  to: ObjectRef,
  { current, wanted, sha256, known, isKept }: PutBack,
): Promise<StoredObject> {
  const { objects, copier } = access;
  const condition = current ? { IfMatch: current.etag } : ({ IfNoneMatch: "*" } as const);
  const written = await copier.copy({
    from: image,
    to,
    as: wanted,
    only: { condition, honoured: await access.honoured() },
  });
  const { object: found, bytes }: Fetched = isKept
    ? await objects.fetch({ ...to, etag: written.etag }, known)
    : { object: await objects.observe(to, known) };
  if (found?.etag !== written.etag) throw new Overtaken();
  const isUnread = isKept && !bytes;
  const [got, expected] =
    !isUnread && (await isAttested(access, found, wanted))
      ? [bytes && hash("md5", bytes), bytes && md5Of(wanted)]
      : await Promise.all([objects.sha256({ ...written, bytes }), sha256()]);
  const wrong = [...(got === expected ? [] : ["bytes"]), ...differences(found, wanted)];
  if (wrong.length > 0) throw new Mismatch(`the restored object differs in its ${wrong.join(" and ")}`);
  return found;
}

async function relabel({ objects }: Access, ref: ObjectRef, current: StoredObject, wanted: StoredObject) {
  const exact = sourceOf(ref, current);
  if (!same(current.tags, wanted.tags)) await objects.setTags(exact, wanted.tags);
  if (!same(current.grants, wanted.grants)) await objects.setGrants(exact, wanted.grants);
  const found = await objects.observe(ref);
  if (!found || !sameUpload(found, wanted)) throw new Overtaken();
  if (!same([found.tags, found.grants], [wanted.tags, wanted.grants]))
    throw new Mismatch("the store did not take the old tags and ACL");
  return found;
}

/** The run may have changed the tags or the ACL of a version before it wrote over it. That version stays in the history. */
async function relabelVersion(access: Access, ref: ObjectRef, wanted: StoredObject, { changes }: Move<State>) {
  const labels = (object: StoredObject) => [object.tags, object.grants];
  const left = changes.map(({ after }) => objectOf(after)).findLast((object) => sameUpload(object, wanted));
  if (!wanted.versionId || !left || same(labels(left), labels(wanted))) return;
  const version = sourceOf(ref, wanted);
  const found = await access.objects.observe(version);
  if (found && sameUpload(found, left) && same(labels(found), labels(left)))
    await relabel(access, version, found, wanted);
}

async function remove(access: Access, ref: ObjectRef, { etag }: StoredObject): Promise<null> {
  const IfMatch = (await access.honoured()).delete ? etag : undefined;
  await access.client.send(new DeleteObjectCommand({ ...addressOf(ref), IfMatch }));
  if (await access.objects.head(ref)) throw new Overtaken();
  return null;
}

async function write(access: Access, ref: ObjectRef, move: Move<State>): Promise<StoredObject | null> {
  const [current, wanted] = [objectOf(move.current), objectOf(move.wanted)];
  const isRelabelling = sameUpload(current, wanted);
  const image = wanted && !isRelabelling ? await findImage(access, ref, wanted, move.known) : undefined;
  if (wanted && image) await relabelVersion(access, ref, wanted, move);
  await access.honoured();
  // As late as can be, since not every write can be made conditional.
  if (identityOf(await access.observe(move.target)) !== identityOf(move.current)) throw new Overtaken();
  if (!wanted) return current && remove(access, ref, current);
  if (current && isRelabelling) return relabel(access, ref, current, wanted);
  if (!image) throw new Error("its image is gone");
  return putBack(access, image, ref, { current, wanted, sha256: () => digestOfImage(access, image, wanted) });
}

export async function restoreObject(access: Access, ref: ObjectRef, move: Move<State>): Promise<State> {
  try {
    return { object: await write(access, ref, move) };
  } catch (error) {
    if (!(error instanceof Overtaken) && ![404, 409, 412].includes(statusOf(error) ?? 0)) throw error;
    // A request that was sent again after a lost answer trips over its own first try.
    const current = await access.observe(move.target);
    if (await objectHolds(access, ref, { ...move, current })) return current;
    throw identityOf(current) === identityOf(move.current) ? error : new Overtaken();
  }
}
