import { expect, test } from "vitest";
import { message } from "../../../gateway/sql/wire/encode.ts";
import { extended, query, SYNC, WireClient } from "../sql/session/wire-client.ts";
import { startGateway } from "../../support/gateway.ts";

test("the statement of a client that vanishes is ended, unless the client said goodbye", async () => {
  await using shop = await startGateway("create table item (id int)");
  const slowly = (id, seconds = 600) => `insert into item select ${id} from pg_sleep(${seconds})`;
  const scripts = [
    [query(slowly(1)), query("insert into item values (2)")],
    [query(`begin; ${slowly(3)}; commit`)],
    [extended(slowly(4)), SYNC],
    [query("select pg_sleep(600) from (select count(*) from item) counted")],
  ];
  const asleep = () =>
    shop.direct.query("select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'");
  const clients = await Promise.all(scripts.map(async (frames) => (await WireClient.to(shop.url)).send(...frames)));
  await expect.poll(asleep).toHaveLength(scripts.length);
  (await WireClient.to(shop.url)).send(query(slowly(5, 1.5)), message("X")).socket.end();

  for (const client of clients) client.socket.destroy();
  await expect.poll(asleep).toEqual([]);
  await expect.poll(() => shop.gateway.connections()).toBe(1);
  expect(await shop.state()).toEqual({ item: ["(5)"] });
});
