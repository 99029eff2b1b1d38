import { loadModule } from "libpg-query";
import { LRUCache } from "lru-cache";
import { LARGEST_INLINE, parseLarge } from "./large/parse-large.ts";
import { excerpt, splitQuery, type ParsedQuery, type Statement } from "./split.ts";
import { type Dialect, USUAL_DIALECT } from "./types.ts";

export type { ParsedQuery, Statement } from "./split.ts";

const cache = new LRUCache<string, ParsedQuery>({
  maxSize: 16 * 1024 * 1024,
  // The key, the recorded text and the facts each grow with the query.
  sizeCalculation: ({ statements }, key) => 4 * key.length + 600 * (statements.length + 1),
});

const byShape = new LRUCache<string, Statement>({ max: 2000 });

export const loadParser = (): Promise<void> => loadModule();

const SAMPLE =
  Buffer.from(`create table t (id int primary key); alter table t add n int; update t set n = n + 1 where id = 1;
  do $$ begin if exists (select from t) then execute format('drop table %I', 't'); end if; end $$`);

/** The parser's WebAssembly is compiled as it is first run, which no client's statement should wait for. */
export const warmParser = (): void => void parseQuery(SAMPLE, USUAL_DIALECT);

/** Never rejects. The result may be shared with other connections, so it must not be changed. */
export async function parseQuery(bytes: Buffer, dialect: Dialect, shape?: string): Promise<ParsedQuery> {
  if (bytes.length > LARGEST_INLINE) return parseLarge(bytes, dialect);
  const { clientEncoding, serverEncoding, standardConformingStrings } = dialect;
  const like = shape === undefined ? undefined : byShape.get(shape);
  if (like?.standardStrings === standardConformingStrings) {
    const span = { start: 0, end: bytes.length, charactersBefore: 0 };
    return { statements: [{ ...like, span, text: excerpt(bytes.toString("latin1")) }], syntaxError: false };
  }
  const key = `${clientEncoding} ${serverEncoding} ${standardConformingStrings} ${bytes.toString("latin1")}`;
  let parsed = cache.get(key);
  if (!parsed) cache.set(key, (parsed = splitQuery(bytes, dialect)));
  const [only, another] = parsed.statements;
  if (shape !== undefined && only?.literalBlind && !another) byShape.set(shape, only);
  return parsed;
}
