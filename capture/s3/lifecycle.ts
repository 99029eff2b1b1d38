import type { Pairs } from "./state.ts";
import { childrenOf, descendantsOf, findAll, nameOf, rootOf, textOf, type XmlElement } from "./xml.ts";

const DAY_MS = 86_400e3;

export const enabledRules = (lifecycle: string | undefined): XmlElement[] =>
  findAll(rootOf(lifecycle ?? ""), "Rule").filter((rule) => textOf(rule, "Status")?.trim() !== "Disabled");

export const expires = (rule: XmlElement): boolean =>
  descendantsOf(rule).some(
    (step) =>
      nameOf(step).endsWith("Expiration") &&
      childrenOf(step).some((term) => nameOf(term) !== "ExpiredObjectDeleteMarker"),
  );

export const transitions = (rule: XmlElement): boolean =>
  descendantsOf(rule).some((step) => nameOf(step).endsWith("Transition"));

export const tagsIn = (parent: XmlElement | undefined): Pairs =>
  findAll(parent, "Tag").map((tag) => [textOf(tag, "Key") ?? "", textOf(tag, "Value") ?? ""]);

/** Filters by size are taken to match. */
export const covers = (rule: XmlElement, key: string, tags: Pairs): boolean =>
  key.startsWith(textOf(rule, "Prefix") ?? "") &&
  tagsIn(rule).every(([name, value]) => tags.some((tag) => tag[0] === name && tag[1] === value));

function waitOf(step: XmlElement, since: number): number {
  const [days, date] = [textOf(step, "Days") ?? textOf(step, "NoncurrentDays"), textOf(step, "Date")];
  if (days !== undefined) return Number(days) * DAY_MS;
  return date === undefined ? Infinity : Date.parse(date) - since;
}

const archives = (step: XmlElement): boolean => /^(GLACIER|DEEP_ARCHIVE)$/.test(textOf(step, "StorageClass") ?? "");

/**
 * How long the rules leave something readable that becomes current or noncurrent at `since`.
 * Filters by tag or size are taken to match.
 */
export function lifeUnder(
  rules: XmlElement[],
  prefix: string,
  versions: "current" | "noncurrent",
  since = Date.now(),
): number {
  const kind = versions === "current" ? "" : "NoncurrentVersion";
  const waits = rules.flatMap((rule) => {
    const filter = textOf(rule, "Prefix") ?? "";
    if (!prefix.startsWith(filter) && !filter.startsWith(prefix)) return [];
    // MinIO's own steps, which take a key's whole history at once.
    if (textOf(rule, "ExpiredObjectAllVersions") === "true" || textOf(rule, "DelMarkerExpiration")) return [0];
    return [...findAll(rule, `${kind}Expiration`), ...findAll(rule, `${kind}Transition`).filter(archives)].map(
      // Noncurrent versions can also be limited by their number alone.
      (step) => (kind && waitOf(step, since) === Infinity ? 0 : waitOf(step, since)),
    );
  });
  return Math.min(...waits);
}
