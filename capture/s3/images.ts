import type { Access } from "./access.ts";
import { Mismatch, onStatus } from "./faults.ts";
import { enabledRules, lifeUnder } from "./lifecycle.ts";
import { type Source, sourceOf } from "./objects.ts";
import {
  differences,
  type Image,
  md5Of,
  type ObjectRef,
  sameUpload,
  type State,
  type StoredObject,
  versionsIn,
} from "./state.ts";
import { rootOf, textOf, type XmlElement } from "./xml.ts";

/** What a write does to a bucket's versions. Each setting is read once, and one that is withheld counts as the worst. */
export class VersionKeeping {
  #versioning: Promise<string | null | undefined> | undefined;
  #rules: Promise<XmlElement[] | null> | undefined;

  constructor(
    private readonly access: Access,
    private readonly bucket: string,
  ) {}

  /** Its lifecycle rules, or null where they are withheld. */
  rules(): Promise<XmlElement[] | null> {
    return (this.#rules ??= this.#config("lifecycle").then((text) => (text === null ? null : enabledRules(text))));
  }

  /** Whether the bucket has ACLs switched off, so that none need be read. */
  async ignoresAcls(): Promise<boolean> {
    return (
      textOf(rootOf((await this.#config("ownershipControls").catch(onStatus([400], ""))) ?? ""), "ObjectOwnership") ===
      "BucketOwnerEnforced"
    );
  }

  /** Whether a write takes the place of the null version, although the bucket has versions. */
  async isSuspended(): Promise<boolean> {
    const versioning = await (this.#versioning ??= this.#config("versioning"));
    if (versioning === undefined) return false;
    const root = rootOf(versioning ?? "");
    // MinIO can suspend it for some prefixes.
    return textOf(root, "Status") !== "Enabled" || Boolean(textOf(root, "ExcludedPrefixes"));
  }

  /** Whether a version that is replaced now stays readable for the whole retention period. */
  async outlasts(key: string, { versionId }: StoredObject): Promise<boolean> {
    if (!versionId) return false;
    const rules = await this.rules();
    return rules !== null && lifeUnder(rules, key, "noncurrent") >= this.access.retentionMs;
  }

  /** While versioning is suspended, a write destroys the null version even where later ones hide it. */
  async hiddenNullVersion(key: string, current: StoredObject | null): Promise<StoredObject | null> {
    if ((current && !current.versionId) || !(await this.isSuspended())) return null;
    return this.access.objects.observe({ bucket: this.bucket, key, versionId: "null" });
  }

  #config(name: string): Promise<string | null | undefined> {
    return this.access.buckets.config(this.bucket, name).catch(onStatus([403], null));
  }
}

/** A copy in the vault is private, and in the usual storage class. */
export const inVault = (object: StoredObject): StoredObject => ({ ...object, grants: {}, storageClass: undefined });

/** Undo takes the tags from its state, so a copy goes without them. */
const asImage = (object: StoredObject): StoredObject => ({ ...inVault(object), tags: [], encryption: {} });

/** The copy is no image until it has been restored or checked. */
export async function copyToVault(
  access: Access,
  ref: ObjectRef,
  object: StoredObject,
  action: string,
): Promise<Image> {
  const [from, to] = [sourceOf(ref, object), access.vault.newImage(action, access.retentionMs)];
  const { key, etag } = await access.vault.encrypted(object.encryption, (encryption) =>
    access.copier.copy({ from, to, as: { ...asImage(object), encryption } }),
  );
  // Undo knows an image by the ETag that a HEAD gives, which a store may spell otherwise than its answer to a copy.
  return etag === object.etag ? { key, etag } : checkedImage(access, object, { key, etag });
}

export async function checkedImage({ objects, vault }: Access, object: StoredObject, { key }: Image): Promise<Image> {
  const copy = await objects.head({ bucket: vault.bucket, key });
  const wrong = copy ? differences(copy, asImage(object)) : ["bytes"];
  if (!copy || wrong.length > 0) throw new Mismatch(`the copy in the vault differs in its ${wrong.join(" and ")}`);
  return { key, etag: copy.etag };
}

export async function saveImage(access: Access, ref: ObjectRef, object: StoredObject, action: string) {
  const image = await checkedImage(access, object, await copyToVault(access, ref, object, action));
  return { ...object, image } satisfies StoredObject;
}

export type FoundImage = Source & Pick<Image, "sha256" | "md5">;

/** The SHA-256 that the original had. An image that has decayed since it was saved gives one that nothing matches. */
export async function digestOfImage(access: Access, image: FoundImage, original: StoredObject): Promise<string> {
  if (image.sha256) return image.sha256;
  const [sha256 = "", md5] = await access.objects.digests(image, ["sha256", "md5"]);
  if (image.md5) return image.md5 === md5 ? sha256 : "";
  // An image that was never drilled has no digest, but the store may have worked out its ETag as it made the copy.
  const isCopy = image.bucket === access.vault.bucket && image.etag === original.etag;
  return isCopy && (md5Of(original) ?? md5) !== md5 && (await access.digestsCopies()) ? "" : sha256;
}

/** Where the bytes of `wanted` may be: in its own image, in another state's, or as a version. */
export function placesOf(
  { vault }: Access,
  ref: ObjectRef,
  wanted: StoredObject,
  known: readonly State[],
): FoundImage[] {
  if (wanted.sealed) return [];
  const twins = [wanted, ...known.flatMap(versionsIn).filter((other) => other.image && sameUpload(other, wanted))];
  const places: FoundImage[] = twins.flatMap(({ image }) => (image ? [{ bucket: vault.bucket, ...image }] : []));
  if (wanted.versionId) places.push(sourceOf(ref, wanted));
  return places;
}

/** The first of those places where they can still be read. */
export async function findImage(
  access: Access,
  ref: ObjectRef,
  wanted: StoredObject,
  known: readonly State[],
): Promise<FoundImage | undefined> {
  for (const place of placesOf(access, ref, wanted, known)) {
    const found = await access.objects.head(place);
    if (found && !found.sealed && found.etag === place.etag && found.size === wanted.size) return place;
  }
  return undefined;
}
