// What MinIO lists of an object when it is asked with `metadata=true`. That is all but its Expires and its version's id.
import type { Listed } from "./listing.ts";
import { CONTENT_HEADERS, type Pairs, sorted, type StoredObject } from "./state.ts";
import { childrenOf, descendantsOf, nameOf, type XmlElement } from "./xml.ts";

export interface Description {
  /** The whole entry, to compare with a later one. */
  text: string;
  /** Headers and metadata, by their names in lower case. */
  fields: Pairs;
  tags: Pairs;
}

export type Entry = Listed & { description?: Description };

const METADATA = "x-amz-meta-";
const HEADERS: Partial<Record<(typeof CONTENT_HEADERS)[number], string>> = {
  ContentType: "content-type",
  ContentEncoding: "content-encoding",
  ContentLanguage: "content-language",
  ContentDisposition: "content-disposition",
  CacheControl: "cache-control",
};
const UNDERSTOOD = new Set([...Object.values(HEADERS), "x-amz-storage-class"]);
/** Any other text may be spelled otherwise in a header than in XML. */
const PLAIN = /^(?!.*=\?)([!-~]([ -~]*[!-~])?)?$/;

export const tagsFrom = (form: string | undefined): Pairs => sorted([...new URLSearchParams(form)]);

export function describe(entry: XmlElement): Description | undefined {
  const field = (name: string) => childrenOf(entry).find((child) => nameOf(child) === name);
  if (!field("UserMetadata")) return undefined;
  const all = descendantsOf(entry).map((one) => JSON.stringify([nameOf(one), childrenOf(one).length || one.text]));
  return {
    // The metadata comes in another order each time.
    text: all.toSorted().join(),
    fields: childrenOf(field("UserMetadata")).map(({ name, text }) => [name.toLowerCase(), text]),
    tags: tagsFrom(field("UserTags")?.text),
  };
}

/** What a HEAD would give, if the object has no Expires and no version. Undefined where the entry leaves any doubt. */
export function describedObject({ description, etag, size, modified, storageClass }: Entry): StoredObject | undefined {
  if (!description || (storageClass !== "STANDARD" && storageClass !== "REDUCED_REDUNDANCY")) return undefined;
  const { fields, tags } = description;
  const isClear = ([name, value]: Pairs[number]) =>
    (UNDERSTOOD.has(name) || name.startsWith(METADATA)) && PLAIN.test(value);
  const values = new Map(fields);
  if (!fields.every(isClear) || values.size < fields.length || !values.get("content-type")) return undefined;
  const headers = CONTENT_HEADERS.map((header) => [header, values.get(HEADERS[header] ?? "")]);
  const metadata = fields.filter(([name]) => name.startsWith(METADATA));
  return {
    etag,
    size,
    modified: new Date(modified.getTime() - modified.getMilliseconds()).toISOString(),
    headers: Object.fromEntries(headers.filter(([, value]) => value)),
    metadata: sorted(metadata.map(([name, value]) => [name.slice(METADATA.length), value])),
    tags,
    grants: {},
    storageClass: storageClass === "STANDARD" ? undefined : storageClass,
    encryption: {},
  };
}
