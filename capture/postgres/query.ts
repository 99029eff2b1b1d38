import pg from "pg";
import { sqlFiles } from "../../base/sql-file.ts";

const fileText = sqlFiles(new URL("./", import.meta.url));

/** "undo/conflicts" is `undo/sql/conflicts.sql`. */
export const queryText = (name: string): string => fileText(name.replace(/[^/]+$/, "sql/$&"));

export async function rowsOf<Row extends object>(
  client: pg.Client,
  name: string,
  ...values: unknown[]
): Promise<Row[]> {
  return (await client.query<Row>(queryText(name), values)).rows;
}

export async function rowOf<Row extends object>(client: pg.Client, name: string, ...values: unknown[]): Promise<Row> {
  const [row] = await rowsOf<Row>(client, name, ...values);
  if (!row) throw new Error(`the query ${name} returned no row`);
  return row;
}

/** Returns how many rows it changed. */
export async function run(client: pg.Client, name: string, ...values: unknown[]): Promise<number> {
  return (await client.query(queryText(name), values)).rowCount ?? 0;
}

/** Each `statement` that the query writes, as one text. */
export async function generated(client: pg.Client, name: string, ...values: unknown[]): Promise<string> {
  return (await rowsOf<{ statement: string }>(client, name, ...values)).map(({ statement }) => statement).join(";\n");
}

/** Calls a routine of schema belay that returns one value. */
export async function call<Result>(client: pg.Client, routine: string, ...values: unknown[]): Promise<Result> {
  const placeholders = values.map((_, index) => `$${index + 1}`).join(", ");
  const { rows } = await client.query<[Result]>({
    text: `select belay.${routine}(${placeholders})`,
    values,
    rowMode: "array",
  });
  if (!rows[0]) throw new Error(`belay.${routine} returned no row`);
  return rows[0][0];
}

export async function setLocal(client: pg.Client, settings: Record<string, string | number>): Promise<void> {
  for (const setting of Object.entries(settings)) await client.query("select set_config($1, $2, true)", setting);
}

export async function inTransaction<Result>(client: pg.Client, work: () => Promise<Result>): Promise<Result> {
  await client.query("begin");
  try {
    const result = await work();
    await client.query("commit");
    return result;
  } catch (error) {
    // On a lost connection the rollback fails too, and the first error is the one that explains it.
    await client.query("rollback").catch(() => {});
    throw error;
  }
}

/** Returns the server's error instead of throwing it, with the transaction as it was before the work. */
export async function attempt<Result>(
  client: pg.Client,
  work: () => Promise<Result>,
): Promise<Result | pg.DatabaseError> {
  await client.query("savepoint attempt");
  try {
    const result = await work();
    await client.query("release attempt");
    return result;
  } catch (error) {
    if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
    await client.query("rollback to attempt; release attempt");
    return error;
  }
}

const BATCH_CHARACTERS = 2_000_000;
const MOST_BATCH_ROWS = 4000;
let cursors = 0;

/** Streams a query inside a transaction, in batches sized by their bytes so that memory stays flat. */
export async function* batchesOf<Row extends object>(
  client: pg.Client,
  name: string,
  ...values: unknown[]
): AsyncGenerator<Row[]> {
  const cursor = `batches_${++cursors}`;
  await client.query(`declare ${cursor} no scroll cursor for ${queryText(name)}`, values);
  for (let size = 8; ;) {
    const { rows } = await client.query<Row>(`fetch ${size} from ${cursor}`);
    if (rows.length === 0) break;
    const characters = rows
      .flatMap(Object.values)
      .reduce<number>((sum, value) => sum + (typeof value === "string" ? value.length : 8), 1);
    size = Math.max(1, Math.min(size * 4, MOST_BATCH_ROWS, Math.floor((BATCH_CHARACTERS * rows.length) / characters)));
    yield rows;
  }
  await client.query(`close ${cursor}`);
}

export const NOT_PERMITTED = "42501";

/** A bad value, a broken constraint, a missing privilege or a trigger's own error: not the moment, nor the server. */
export const isAboutData = ({ code = "" }: pg.DatabaseError): boolean => /^(22|23|27|2F|38|39|44|P0|42501)/.test(code);
