import pg from "pg";
import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { type Part, secondsOf, whole } from "../rounds.ts";

const fill = (bytes: number, unit: string): string => unit.repeat(bytes / Buffer.byteLength(unit));
const UUID = "'00000000-0000-4000-8000-000000000000',";

/** Each gives a statement, and its parameters if it has any. */
const FORMS: Record<string, (bytes: number) => [string, string[]?]> = {
  "a string": (bytes) => [`insert into note values ('${fill(bytes, "x")}')`],
  "a string with escapes": (bytes) => [`insert into note values (E'${fill(bytes, "it\\'s a line\\n")}')`],
  "a dollar-quoted string": (bytes) => [`insert into note values ($q$${fill(bytes, "it's $1")}$q$)`],
  "a string that is not ASCII": (bytes) => [`insert into note values ('${fill(bytes, "é日本😀")}')`],
  "a string, with a parameter": (bytes) => [`insert into note values ('${fill(bytes, "x")}' || $1)`, ["y"]],
  "a string, between BEGIN and COMMIT": (bytes) => [`begin; insert into note values ('${fill(bytes, "x")}'); commit`],
  "a parameter": (bytes) => ["insert into note values ($1)", [fill(bytes, "x")]],
  "a comment": (bytes) => [`insert into note values ('x') /* ${fill(bytes, "x")} */`],
  "rows of 200 bytes": (bytes) => [`insert into note values ${fill(bytes, `('${"x".repeat(195)}'),`)} ('')`],
  "an IN list of UUIDs": (bytes) => [`delete from note where body in (${fill(bytes, UUID)} '')`],
  "an array of UUIDs": (bytes) => [`delete from note where body = any (array[${fill(bytes, UUID)} ''])`],
};

export const largeStatements: Part = async (rig, { shrink }) => {
  const bytes = 100e6 / shrink;
  const rows: string[][] = [];
  for (const [name, build] of Object.entries(FORMS)) {
    await using database = await rig.database();
    await rig.psql(database.url, "create table note (body text)");
    await using belay = await startBelay(rig, database.url, "guarantee");
    const client = new pg.Client(belay.url);
    await client.connect();
    const [sql, parameters] = build(bytes);
    const seconds = await secondsOf(() => client.query(sql, parameters));
    await client.end();
    rows.push([name, seconds.toFixed(1), whole((await belay.stop()) / 1e6)]);
  }
  return [
    `One statement of ${whole(bytes / 1e3)} kB, in guarantee mode`,
    ...table(["MADE LARGE BY", "SECONDS", "GATEWAY'S PEAK MB"], rows),
  ];
};
