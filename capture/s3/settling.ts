// Amazon's bucket settings are eventually consistent: for a while after a write, a read may give the old document.
import { setTimeout as sleep } from "node:timers/promises";
import { meaningful } from "./buckets.ts";
import { type BucketState, bucketOf, same, sorted, type State, type StoredBucket } from "./state.ts";
import { childrenOf, descendantsOf, rootOf } from "./xml.ts";

export const SETTLING_MS = 5000;
const FIRST_PAUSE_MS = 50;

/** Reads until the store shows what is expected, or the time is up. Gives the last reading. */
export async function untilShown<T>(read: () => Promise<T>, isShown: (found: T) => boolean, patienceMs: number) {
  const deadline = performance.now() + patienceMs;
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs *= 2) {
    const [found, leftMs] = [await read(), deadline - performance.now()];
    if (isShown(found) || leftMs <= 0) return found;
    await sleep(Math.min(pauseMs, leftMs));
  }
}

/** A store prints a document in its own way, but keeps its values. */
function valuesIn(config: string, text = ""): string[] {
  if (config === "policy") return text.match(/"(?:[^"\\]|\\.)*"/g) ?? [];
  return descendantsOf(rootOf(text)).flatMap((element) =>
    childrenOf(element).length > 0 ? [] : [element.text.trim()],
  );
}

/** Whether `stored` can be the store's way of printing `sent`. */
export function couldBe(config: string, sent: string | undefined, stored: string | undefined): boolean {
  const [given, kept] = [valuesIn(config, sent), valuesIn(config, stored)];
  return given.length > 0 ? given.every((value) => kept.includes(value)) : kept.length === 0;
}

export function withConfig(bucket: StoredBucket, config: string, text: string | undefined): StoredBucket {
  const { [config]: _old, ...others } = bucket.configs;
  return { ...bucket, configs: text ? { ...others, [config]: text } : others };
}

/** What a request that the store took will leave, while a read still gives `bucket`. Undefined if it changes nothing. */
export function foreseen(bucket: StoredBucket, config: string, text: string): BucketState | undefined {
  const [old, sent] = [bucket.configs[config], meaningful(config, text)];
  if (same(valuesIn(config, sent), valuesIn(config, old))) return undefined;
  return { bucket: withConfig(bucket, config, sent), unseen: { config, old } };
}

/** Whether a bucket that is `current` has had no write but the one that `expected` was foreseen for. */
export function settlesAs(expected: State, current: State): boolean {
  const [unseen, left, found] = ["unseen" in expected && expected.unseen, bucketOf(expected), bucketOf(current)];
  if (!unseen || !left || !found) return false;
  const { config, old } = unseen;
  const others = (bucket: StoredBucket) => sorted(Object.entries(withConfig(bucket, config, undefined).configs));
  const stored = found.configs[config];
  return same(others(left), others(found)) && (stored === old || couldBe(config, left.configs[config], stored));
}

/** Whether the store still shows what the write replaced. */
export function isStillUnseen(expected: State, current: State): boolean {
  const unseen = "unseen" in expected && expected.unseen;
  return !!unseen && settlesAs(expected, current) && bucketOf(current)?.configs[unseen.config] === unseen.old;
}
