import pg from "pg";
import { table } from "../../cli/output.ts";
import { startBelay } from "../belay.ts";
import { interleave, median, type Part, ratio, whole } from "../rounds.ts";

const UPDATES = 10;
const UPDATE = "update document set views = views + 1 where id = 1";

/** Digests do not compress, so the value is stored at its full size. */
const documentOf = (bytes: number): string => `
  create table document (id int primary key, views int, body text);
  insert into document select 1, 0, string_agg(md5(n::text), '') from generate_series(1, ${Math.ceil(bytes / 32)}) n`;

export const wal: Part = async (rig, options) => {
  const bytes = 1e6 / options.shrink;
  await using plain = await rig.database();
  await using guarded = await rig.database();
  for (const { url } of [plain, guarded]) await rig.psql(url, documentOf(bytes));
  await using belay = await startBelay(rig, guarded.url, "guarantee");
  const [observer, through] = [new pg.Client(plain.url), new pg.Client(belay.url)];
  const clients = [observer, through];
  for (const client of clients) await client.connect();
  for (const client of clients) await client.query(UPDATE);

  async function position(): Promise<number> {
    const { rows } = await observer.query<{ at: string }>("select pg_current_wal_insert_lsn() - '0/0' as at");
    return Number(rows[0]?.at);
  }
  const [direct = [], captured = []] = await interleave(options, clients, async (client) => {
    const before = await position();
    for (let done = 0; done < UPDATES; done++) await client.query(UPDATE);
    return ((await position()) - before) / UPDATES;
  });
  for (const client of clients) await client.end();
  return [
    `Bytes of WAL for updating an integer beside a value of ${whole(bytes / 1e3)} kB`,
    ...table(
      ["DIRECT", "BELAY, GUARANTEE", "× DIRECT"],
      [[whole(median(direct)), whole(median(captured)), ratio(captured, direct)]],
    ),
  ];
};
