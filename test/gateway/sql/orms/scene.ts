import { expect } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import type { TestGateway } from "../../../support/gateway.ts";

export const GUARDED = { BELAY_GATE: "guarantee" };
export const UNGUARDED = { BELAY_GATE: "guarantee", BELAY_GUARD_DEFAULTS: "off" };

/** Gives `work` a run of its own, and checks that it changes the database and that undo takes all of it back. */
export async function expectUndoneExactly(shop: TestGateway, work: (url: string) => Promise<unknown>) {
  const before = await wholeDatabase(shop.direct);
  const run = await shop.newRun();
  await work(run.url);
  expect(await wholeDatabase(shop.direct)).not.toEqual(before);
  const imperfect = (await run.actions()).filter(({ band, status }) => band !== "automatic" || status !== "committed");
  expect(imperfect).toEqual([]);
  expect((await run.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
}
