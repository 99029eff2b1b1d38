import { quotedParts } from "../../../base/sql-lexer.ts";
import { encodeText } from "../classify/encoding.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { Sent } from "./transcript.ts";

const PARAMETER = /(?<![\w$\u0080-\uffff])\$(\d+)/g;

/** A statement as one text that does the same, for a rehearsal. */
export async function withParametersInlined(
  sent: Sent,
  { connection: { dialect }, internal }: { connection: BackendConnection; internal: InternalQueries },
): Promise<string> {
  const [sql, parameters] = [sent.sql(), sent.parameters()];
  if (parameters.length === 0) return sql;
  const literals = await internal.literalsOf(encodeText(sql, dialect), parameters);
  const inline = (code: string): string =>
    code.replaceAll(PARAMETER, (parameter, number) => literals[Number(number) - 1] ?? parameter);
  let [inlined, copied] = ["", 0];
  for (const { start, end } of quotedParts(sql, dialect.standardConformingStrings)) {
    inlined += inline(sql.slice(copied, start)) + sql.slice(start, end);
    copied = end;
  }
  return inlined + inline(sql.slice(copied));
}
