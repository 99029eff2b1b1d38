import { PRIVATE_TABLES } from "../classify/syntax/facts.ts";

const PRIVATE_TABLE = String.raw`"?belay"?\."?(?:${PRIVATE_TABLES.join("|")})\b"?`;
const LONGEST = 2 ** 20;

/** What pg_dump sends about a table, and what goes in its place if the table is one that no agent may read. */
const STAND_INS: [RegExp, string][] = [
  [new RegExp(`^COPY ${PRIVATE_TABLE} .*TO stdout;$`), "COPY (SELECT WHERE false) TO stdout"],
  [
    new RegExp(`^(DECLARE _pg_dump_cursor CURSOR FOR SELECT .* FROM) ONLY (${PRIVATE_TABLE})$`),
    "$1 pg_catalog.json_populate_recordset(NULL::$2, '[]')",
  ],
  // Locking takes the right to read, which the agents' role may lack.
  [new RegExp(`${PRIVATE_TABLE}(?=, | IN ACCESS SHARE MODE)(?<=^LOCK TABLE .*)`, "g"), "belay.installation"],
];

/** Lets an agent's pg_dump through, with those tables empty. Undefined for any other query. */
export function dumpStandIn(text: Buffer): Buffer | undefined {
  if (text.length > LONGEST || !/^(COPY|DECL|LOCK)$/.test(text.toString("latin1", 0, 4))) return undefined;
  const sent = text.toString("latin1");
  const standIn = STAND_INS.reduce((sql, [pattern, replacement]) => sql.replace(pattern, replacement), sent);
  return standIn === sent ? undefined : Buffer.from(standIn, "latin1");
}
