import type { Retention, Move } from "../journal/driver.ts";
import type { Access } from "./access.ts";
import { onStatus } from "./faults.ts";
import { enabledRules, lifeUnder } from "./lifecycle.ts";
import { objectOf, placeOf, sameUpload, type State } from "./state.ts";
import type { XmlElement } from "./xml.ts";

/** The lifecycle rules that will take an image of these moves before its expiry. A rule may be newer than the image. */
export async function lifecycleThreats(
  { buckets, vault }: Access,
  moves: Move<State>[],
  retentionOf: (move: Move<State>) => Retention | undefined,
): Promise<string[]> {
  const [rulesOf, threats] = [new Map<string, XmlElement[]>(), new Set<string>()];
  for (const move of moves) {
    const [{ bucket, key }, wanted, retention] = [placeOf(move.target), objectOf(move.wanted), retentionOf(move)];
    if (key === undefined || !wanted || !retention || sameUpload(objectOf(move.current), wanted)) continue;
    const { image, versionId } = wanted;
    if (!image && !versionId) continue;
    const holder = image ? vault.bucket : bucket;
    const rules =
      rulesOf.get(holder) ?? enabledRules(await buckets.config(holder, "lifecycle").catch(onStatus([403], undefined)));
    rulesOf.set(holder, rules);
    const life = lifeUnder(rules, image?.key ?? key, image ? "current" : "noncurrent", retention.from);
    if (life < retention.until - retention.from)
      threats.add(`a lifecycle rule of s3://${holder} will remove images before their expiry`);
  }
  return [...threats];
}
