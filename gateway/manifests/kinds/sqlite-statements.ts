import { UsageError } from "../../../base/errors.ts";

const TOKEN = /--[^\n]*|\/\*[^]*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|[\w$\u0080-\uffff]+|\S/g;
/** ATTACH and VACUUM INTO reach other files, and PRAGMA and COMMIT reach past the transaction. */
const MUTATIONS = ["insert", "replace", "update", "delete", "with", "create", "alter", "drop"];

/** A trigger's body holds semicolons, and ends at the END that follows one. */
const isInTrigger = (words: string[]) =>
  /^create (temp |temporary )?trigger /.test(words.slice(0, 4).join(" ")) && words.slice(-2).join("") !== ";end";

export function mutationsIn(sql: string): string[] {
  const statements: string[] = [];
  let [words, start] = [[] as string[], 0];
  function end(at: number): void {
    const [first] = words;
    if (first === undefined) return;
    if (!MUTATIONS.includes(first))
      throw new UsageError(
        `A SQLite mutation cannot start with ${first.slice(0, 30).toUpperCase()}. Give INSERT, REPLACE, UPDATE, DELETE, CREATE, ALTER or DROP; Belay adds the transaction.`,
      );
    statements.push(sql.slice(start, at));
    words = [];
  }
  for (const { 0: token, index } of sql.matchAll(TOKEN)) {
    if (token.startsWith("--") || token.startsWith("/*") || token === "\ufeff") continue;
    if (token === ";" && !isInTrigger(words)) end(index);
    else if (words.push(token.toLowerCase()) === 1) start = index;
  }
  end(sql.length);
  if (statements.length === 0) throw new UsageError("The SQL holds no statement.");
  return statements;
}
