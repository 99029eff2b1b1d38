import type { LiveColumn } from "../images/layout.ts";

const EXACT = new Set(["smallint", "integer", "bigint", "numeric"]);

/** Types where subtraction takes back addition. It does not for jsonb, ranges or hstore, which also have a minus. Nor does a
 * date or a time count, since someone who changes one has chosen a moment, not an amount. */
const ADDITIVE = new Set([...EXACT, "real", "double precision", "money", "interval", "inet", "pg_lsn"]);

/** Adding NaN or infinity, or adding to it, leaves no amount to take back. */
export const isFiniteValue = (value: string): boolean => !/^(nan|-?infinity)$/i.test(value);

/** A cascade sets a foreign key by assignment, and its images look like the statement's own. */
export const takesDeltas = (column: LiveColumn): boolean => ADDITIVE.has(column.baseType) && !column.references;

const scaleOf = (decimal: string): number => decimal.split(".")[1]?.length ?? 0;

/**
 * `current - (after - before)` for integers and decimals, exactly. Undefined for anything else, NaN included, which
 * the server has to work out.
 */
export function shiftDecimal(type: string, current: string, before: string, after: string): string | undefined {
  const terms = [current, before, after];
  if (!EXACT.has(type) || !terms.every((term) => /^-?\d+(\.\d+)?$/.test(term))) return undefined;
  let scale = Math.max(...terms.map(scaleOf));
  const units = (term: string): bigint => BigInt(term.replace(".", "") + "0".repeat(scale - scaleOf(term)));
  let result = units(current) - units(after) + units(before);

  // Decimal places that only the agent's amount brought in go with it.
  if (scaleOf(current) <= scaleOf(after)) for (; scale > scaleOf(before) && result % 10n === 0n; scale--) result /= 10n;

  const digits = (result < 0n ? -result : result).toString().padStart(scale + 1, "0");
  const whole = digits.slice(0, digits.length - scale);
  return `${result < 0n ? "-" : ""}${whole}${scale > 0 ? `.${digits.slice(-scale)}` : ""}`;
}
