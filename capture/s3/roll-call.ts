// Asks about many keys with a few listings. It only saves requests: a key that it cannot tell of is asked for by itself.
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { ListObjectsV2Command, type ListObjectsV2Request, type S3Client } from "@aws-sdk/client-s3";
import { describe, type Entry } from "./description.ts";
import { onStatus } from "./faults.ts";
import { entriesOf, type Listed } from "./listing.ts";
import type { ObjectRef, StoredObject } from "./state.ts";
import { childrenOf, nameOf, rootOf } from "./xml.ts";

/** Null for a key that is not listed. */
export type Roll = ReadonlyMap<string, Entry | null>;

/** A listing costs about as much as this many HEADs. */
const WORTH_A_PAGE = 8;
const LONGEST_PAGE = 1000;

/** Listings are in the order of UTF-8, which is not that of JavaScript's strings. */
const compare = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

function sharedStart(a: string, b: string): string {
  const [letters, others] = [Array.from(a), Array.from(b)];
  const parting = letters.findIndex((letter, at) => letter !== others[at]);
  return parting < 0 ? a : letters.slice(0, parting).join("");
}

/** Descriptions come in elements that the SDK would drop, so they are read from the answer's own text. */
export async function listPage(client: S3Client, request: ListObjectsV2Request, described: boolean) {
  const command = new ListObjectsV2Command({ ...request, EncodingType: "url" });
  let text = "";
  if (described) {
    command.middlewareStack.add(
      (next) => (args) => {
        (args.request as { query: Record<string, string> }).query.metadata = "true";
        return next(args);
      },
      { step: "build" },
    );
    command.middlewareStack.add(
      (next) => async (args) => {
        const result = await next(args);
        const response = result.response as { body: Readable };
        text = (await buffer(response.body)).toString();
        // MinIO makes an element of each metadata name, even of one that XML does not allow.
        response.body = Readable.from([Buffer.from(text.replaceAll(/<UserMetadata>.*?<\/UserMetadata>/gs, ""))]);
        return result;
      },
      { step: "deserialize", priority: "low" },
    );
  }
  const page = await client.send(command);
  const descriptions = childrenOf(rootOf(text))
    .filter((element) => nameOf(element) === "Contents")
    .map(describe);
  const entries = entriesOf(page).map((entry, at): Entry => ({ ...entry, description: descriptions[at] }));
  return { entries, isLast: page.IsTruncated === false };
}

/** Undefined where the key is not listed, or the store will not say. */
export async function entryOf(client: S3Client, { bucket, key }: ObjectRef, described: boolean) {
  const page = await listPage(client, { Bucket: bucket, Prefix: key, MaxKeys: 1 }, described).catch(
    onStatus([400, 403, 404], undefined),
  );
  return page?.entries.find((entry) => entry.key === key);
}

/** It gives up on keys that lie far apart among others. */
export async function rollCall(
  client: S3Client,
  Bucket: string,
  keys: Iterable<string>,
  describes: () => Promise<boolean> = async () => false,
): Promise<Roll> {
  const roll = new Map<string, Entry | null>();
  let [left, reached] = [[...new Set(keys)].toSorted(compare), ""];
  for (let spare = 2; spare > 0 && left.length >= WORTH_A_PAGE;) {
    const [first = "", last = ""] = [left[0], left.at(-1)];
    const [Prefix, justBefore] = [sharedStart(first, last), Array.from(first).slice(0, -1).join("")];
    const from = compare(reached, justBefore) > 0 ? reached : justBefore;
    const range = { Prefix, StartAfter: from.startsWith(Prefix) && from !== Prefix ? from : undefined };
    const MaxKeys = Math.min(LONGEST_PAGE, left.length * WORTH_A_PAGE);
    const page = await listPage(client, { Bucket, ...range, MaxKeys }, await describes()).catch(
      onStatus([400, 403, 404, 501], undefined),
    );
    if (!page) break;
    const { entries, isLast } = page;
    if (entries.some(({ key }, at) => compare(entries[at - 1]?.key ?? "", key) >= 0)) break;
    reached = entries.at(-1)?.key ?? reached;
    const byKey = new Map(entries.map((entry) => [entry.key, entry]));
    const passed = left.filter((key) => isLast || compare(key, reached) <= 0);
    for (const key of passed) roll.set(key, byKey.get(key) ?? null);
    left = left.slice(passed.length);
    if (passed.length < WORTH_A_PAGE) spare--;
  }
  return roll;
}

/** Whether a listing's entry can be of this upload. */
export function isListedAs(entry: Listed | null | undefined, { etag, size, modified }: StoredObject): boolean {
  const inSeconds = (time: Date | string): number => Math.floor(new Date(time).getTime() / 1000);
  return entry?.etag === etag && entry.size === size && inSeconds(entry.modified) === inSeconds(modified);
}
