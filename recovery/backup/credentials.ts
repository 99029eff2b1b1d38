import type { Page, Row, TableName } from "../../ledger/storage/copy.ts";

/** These let someone act. A restore would void them all the same. */
const AUTHORITY: TableName[] = ["signature", "standingGrant", "token", "countdown"];

/** How SQL, commands and tools' arguments spell a credential, as it looks once it is stored in JSON. */
const SPELLINGS = [
  /password(\s|\\[nrt]){0,40}(e?'|u&'|\$)/i,
  /(password|passwd|secret|token|api[_-]?key)\w{0,30}[\\"' ]{0,6}[:=]/i,
  /--(password|token|secret|api-key) /i,
  /:\/\/[^\s/:@]{0,200}:[^\s/@]{1,200}@/,
  /authorization\W{1,10}(bearer|basic|token) /i,
];

const spellsOne = (text: Row[string] | undefined): boolean =>
  typeof text === "string" && SPELLINGS.some((spelling) => spelling.test(text));

function cleaned(table: TableName, row: Row): Row {
  if (table === "run") return { ...row, verifier: null };
  if (table === "action" && spellsOne(row.statements)) return { ...row, statements: null, salt: null };
  if (table === "approval" && spellsOne(row.preview)) return { ...row, preview: null };
  // A commit that is under way is settled from its detail.
  if (table === "manifest" && row.status !== "committing" && spellsOne(row.detail)) return { ...row, detail: null };
  return row;
}

/** What of a page may go into an archive, and the actions whose text may not. */
export function withoutCredentials({ table, rows }: Page): { page: Page; withheld: string[] } {
  const kept = AUTHORITY.includes(table) ? [] : rows.map((row) => cleaned(table, row));
  const erased = table === "action" ? kept.filter((row, index) => row !== rows[index]) : [];
  return { page: { table, rows: kept }, withheld: erased.map(({ id }) => String(id)) };
}
