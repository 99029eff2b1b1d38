import type { Properties, Property } from "./recipe.ts";
import type { Script } from "./script.ts";

function clearing({ revoke, bracketed }: Property, holders: string[]): string | undefined {
  if (!revoke || holders.length === 0) return undefined;
  const list = [...new Set(holders)].join(", ");
  return bracketed ? `${revoke}(${list})` : `${revoke}${list} cascade`;
}

/** Gives an object the properties that it had. Without `now`, it has just been made again. */
export function restoreProperties(script: Script, wanted: Properties, now?: Properties): void {
  for (const [name, property] of Object.entries(wanted)) {
    const present = now?.[name];
    if (present ? present.value === property.value : property.usual) continue;
    const holders = present ? (present.holders ?? []) : property.bracketed ? [] : (property.holders ?? []);
    // A change of owner hands the rights over, so whoever should hold them is cleared too.
    const cleared = clearing(property, property.bracketed ? holders : [...holders, ...(property.holders ?? [])]);
    const sql = [cleared, property.sql].filter(Boolean).join("; ");
    script.add(property.stage, sql, property.shown);
  }
  for (const [name, { stage, unset }] of Object.entries(now ?? {})) if (!wanted[name]) script.add(stage, unset);
}
