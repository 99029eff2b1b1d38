import type { Access } from "./access.ts";
import { Mismatch, onStatus } from "./faults.ts";
import { enabledRules, lifeUnder } from "./lifecycle.ts";
import { type Source, sourceOf } from "./objects.ts";
import { differences, type ObjectRef, sameUpload, type State, type StoredObject, versionsIn } from "./state.ts";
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

/** Copies it to the vault. The tags stay in its state alone, where no lifecycle rule can match them. */
export async function saveImage(access: Access, ref: ObjectRef, object: StoredObject, action: string) {
  const [from, to] = [sourceOf(ref, object), access.vault.newImage(action, access.retentionMs)];
  const as = { ...inVault(object), tags: [], encryption: {} };
  const written = await access.vault.encrypted(object.encryption, (encryption) =>
    access.copier.copy({ from, to, as: { ...as, encryption } }),
  );
  const copy = await access.objects.head(written);
  const wrong = copy ? differences(copy, as) : ["bytes"];
  if (!copy || wrong.length > 0) throw new Mismatch(`the copy in the vault differs in its ${wrong.join(" and ")}`);
  return { ...object, image: { key: written.key, etag: copy.etag } } satisfies StoredObject;
}

export type FoundImage = Source & { sha256?: string };

/** Where the bytes of `wanted` can still be read: in its own image, in another state's, or as a version. */
export async function findImage(
  { objects, vault }: Access,
  ref: ObjectRef,
  wanted: StoredObject,
  known: readonly State[],
): Promise<FoundImage | undefined> {
  if (wanted.sealed) return undefined;
  const twins = [wanted, ...known.flatMap(versionsIn).filter((other) => other.image && sameUpload(other, wanted))];
  const places: FoundImage[] = twins.flatMap(({ image }) => (image ? [{ bucket: vault.bucket, ...image }] : []));
  if (wanted.versionId) places.push(sourceOf(ref, wanted));
  for (const place of places) {
    const found = await objects.head(place);
    if (found && !found.sealed && found.etag === place.etag && found.size === wanted.size) return place;
  }
  return undefined;
}
