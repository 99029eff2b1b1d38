import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { to as copyTo } from "pg-copy-streams";
import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";

test("large results arrive intact at readers that stall, side by side", async () => {
  await using shop = await startGateway();
  const rowsOf = (seed) => `select repeat(md5('${seed}' || i), i % 40) as line from generate_series(1, 20000) i`;

  async function received(seed) {
    const hash = createHash("md5");
    let chunks = 0;
    for await (const chunk of (await shop.connect()).query(copyTo(`copy (${rowsOf(seed)}) to stdout`))) {
      hash.update(chunk);
      if (++chunks % 20 === 0) await sleep(30);
    }
    return hash.digest("hex");
  }

  const seeds = ["a", "b", "c"];
  const digests = await Promise.all(seeds.map(received));
  for (const [index, seed] of seeds.entries())
    expect(await shop.direct.query(`select md5(string_agg(line || e'\\n', '')) from (${rowsOf(seed)}) r`)).toEqual([
      { md5: digests[index] },
    ]);
});
