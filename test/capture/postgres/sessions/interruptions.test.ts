import { once } from "node:events";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { cancelRequest } from "../../../../gateway/sql/login/startup-packet.ts";
import { int32 } from "../../../../gateway/sql/wire/encode.ts";
import { startGateway } from "../../../support/gateway.ts";

const ITEMS =
  "create table item (id int primary key, n int); insert into item select g, 0 from generate_series(1, 9) g;";

test("the client's statement_timeout limits its statements, and not Belay's", async () => {
  const slow = `create function slowly() returns trigger language plpgsql as $$ begin perform pg_sleep(1); return null; end $$;
    create constraint trigger slow after insert on item initially deferred for each row execute function slowly()`;
  await using shop = await startGateway(ITEMS + slow);
  for (let login = 0; login < 5; login++) await shop.connect({ options: "-c statement_timeout=1" });

  const agent = await shop.connect({ options: "-c statement_timeout=700" });
  await agent.query("insert into item values (10)");
  await expect(agent.query("begin; delete from item where id = 10; select pg_sleep(5)")).rejects.toMatchObject({
    code: "57014",
  });
});

test.each([[], [0]].map((values) => ({ values })))(
  "a cancel stops a write that is still being classified (%j)",
  async ({ values }) => {
    await using shop = await startGateway(ITEMS);
    const { agent, database, gateway } = shop;
    await shop.direct.query(`set role ${shop.owner.name}; create table late (n int); reset role`);
    // Arming the new table is the last step of classifying a write to it.
    const arm = database.arm.bind(database);
    database.arm = async (...words) => {
      database.arm = arm;
      const socket = connect(gateway.port, "127.0.0.1").resume();
      socket.write(cancelRequest(Buffer.concat([int32(agent.processID), int32(agent.secretKey)])));
      await once(socket, "close");
      return arm(...words);
    };

    const sql = `insert into late values (${values.length > 0 ? "$1" : 0})`;
    await expect(agent.query(sql, values)).rejects.toMatchObject({ code: "57014" });
    expect(await shop.direct.query("select from late")).toEqual([]);
    await agent.query(sql, values);
    expect(await shop.direct.query("select from late")).toHaveLength(1);
  },
);
