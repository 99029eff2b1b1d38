import { afterAll, beforeAll, expect, test } from "vitest";
import { LIMITS } from "../../../base/limits.ts";
import { statementMemory } from "../../../gateway/sql/wire/statement-memory.ts";
import { startGateway } from "../../support/gateway.ts";
import {
  bind,
  copyData,
  COPY_DONE,
  execute,
  extended,
  parse,
  query as simple,
  SYNC,
  WireClient,
} from "../sql/session/wire-client.ts";

let shop;
beforeAll(async () => {
  shop = await startGateway("create table note (body text)", {
    BELAY_GATE: "guarantee",
    BELAY_MAX_STATEMENT_MEMORY: "1MB",
  });
});
afterAll(async () => {
  await shop[Symbol.asyncDispose]();
  statementMemory.limit = LIMITS.statementMemoryBytes;
});

const LARGE = "x".repeat(600_000);
const INSERT_LARGE = `insert into note values ('${LARGE}')`;

test("a large statement's memory is free again once it has run, however it was sent", async () => {
  using other = await WireClient.to(shop.url);
  const ways = [
    [simple(INSERT_LARGE)],
    [simple(`select 1; ${INSERT_LARGE}`)],
    [extended(INSERT_LARGE), parse(""), SYNC],
    [extended("insert into note values ($1)", LARGE), SYNC],
  ];
  for (const frames of ways) {
    expect(await other.send(...frames).until("Z")).toContain("C INSERT 0 1");
    await shop.agent.query(INSERT_LARGE);
  }
  expect(await shop.direct.query("delete from note returning length(body)")).toEqual(
    Array(8).fill({ length: LARGE.length }),
  );
});

test("a large message that there is no room for fails as any statement does, and the connection goes on", async () => {
  using client = await WireClient.to(shop.url);
  const NO_ROOM = expect.stringMatching(/^E 53200 belay: a message of \d+ bytes .*BELAY_MAX_STATEMENT_MEMORY/);
  const replies = (...frames) => client.send(...frames).until("Z");
  await replies(parse(INSERT_LARGE, "kept"), SYNC);

  expect(await replies(simple(INSERT_LARGE))).toEqual([NO_ROOM, "Z I"]);
  const insert = "insert into note values ($1)";
  expect((await replies(extended(insert, "lost"), extended(insert, LARGE), SYNC)).slice(-2)).toEqual([NO_ROOM, "Z I"]);
  await replies(simple("begin; insert into note values ('lost')"));
  expect(await replies(extended(INSERT_LARGE), SYNC)).toEqual([NO_ROOM, "Z E"]);
  await replies(simple("rollback"));
  await client.send(simple("copy note from stdin")).until("G");
  expect(await replies(copyData(LARGE), COPY_DONE)).toEqual([expect.stringContaining("STATEMENT_MEMORY"), "Z I"]);

  expect(await replies(bind("kept"), execute(), SYNC)).toContain("C INSERT 0 1");
  await replies(simple("deallocate kept"));
  expect(await replies(simple(INSERT_LARGE))).toContain("C INSERT 0 1");
  expect(await shop.direct.query("delete from note returning left(body, 4)")).toEqual(Array(2).fill({ left: "xxxx" }));
});

test("code that would take too much memory to parse is blocked", async () => {
  await expect(shop.agent.query(`do $$ begin ${"null;".repeat(30_000)} end $$`)).rejects.toThrow(
    /^belay: blocked.*BELAY_MAX_STATEMENT_MEMORY/,
  );
});
