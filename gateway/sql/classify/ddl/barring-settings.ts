/** Settings that, as the default of a role or a database, can lock its sessions out or defeat capture. */
import type { VariableSetStmt } from "libpg-query";
import { HOLE } from "../syntax/facts.ts";
import { unwrap } from "../syntax/tree.ts";

const BARRING = new Set([
  "client_encoding",
  "default_table_access_method",
  "default_transaction_read_only",
  "dynamic_library_path",
  "exit_on_error",
  "local_preload_libraries",
  "max_stack_depth",
  "role",
  "row_security",
  "session_authorization",
  "session_preload_libraries",
  "session_replication_role",
  "standard_conforming_strings",
  "temp_file_limit",
  "track_counts",
]);

const TIMEOUT = /^(statement|lock|transaction|idle_session|idle_in_transaction_session)_timeout$/;
const SHORTEST_TIMEOUT_MS = 1000;
const UNIT_MS: Record<string, number> = { us: 0.001, ms: 1, s: 1000, min: 60_000, h: 3_600_000, d: 86_400_000 };

/** NaN for a value that is not plainly written. Postgres reads a leading zero as octal. */
function milliseconds(text: string): number {
  const [, amount, unit = "ms"] = /^\s*((?:0|[1-9]\d*)(?:\.\d+)?)\s*([a-z]+)?\s*$/.exec(text) ?? [];
  return Number(amount) * (UNIT_MS[unit] ?? Number.NaN);
}

export function valueBars(name: string, value: string): boolean {
  if (!TIMEOUT.test(name.toLowerCase())) return BARRING.has(name.toLowerCase()) || name.includes(HOLE);
  const limit = milliseconds(value);
  return !(limit === 0 || limit >= SHORTEST_TIMEOUT_MS);
}

export function bars({ kind, name = "", args: [argument] = [] }: VariableSetStmt = {}): boolean {
  if (kind !== "VAR_SET_VALUE" && kind !== "VAR_SET_CURRENT") return false;
  const { ival, fval, sval } = unwrap(argument, "A_Const") ?? {};
  return valueBars(name, ival ? String(ival.ival ?? 0) : (fval?.fval ?? sval?.sval ?? ""));
}
