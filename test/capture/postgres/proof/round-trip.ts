import { expect } from "vitest";
import type { TestGateway } from "../../../support/gateway.ts";

export const GUARANTEE = { BELAY_GATE: "guarantee", BELAY_GUARD_DEFAULTS: "off" };

/** A new run does the work, every action of it is drilled, and undo then gives back the start. */
export async function expectProvedAndUndone(shop: TestGateway, ...queries: string[]) {
  const before = await shop.state();
  const run = await shop.newRun();
  for (const sql of queries) await run.agent.query(sql);
  expect(await shop.state()).not.toEqual(before);

  const actions = await run.actions();
  expect(actions).not.toEqual([]);
  for (const action of actions)
    expect(action).toMatchObject({ status: "committed", score: 100, proof: { drilled: true } });
  expect(await run.undo({ exact: true })).toMatchObject({ applied: true, conflicts: [] });
  expect(await shop.state()).toEqual(before);
}

/** The query is held, and changes nothing. Returns the obligations that its proof did not discharge. */
export async function unmetBy(shop: TestGateway, sql: string) {
  const before = await shop.state();
  await expect(shop.agent.query(sql)).rejects.toThrow(/^belay: held for approval/);
  expect(await shop.state()).toEqual(before);
  const { proof } = (await shop.actions()).at(-1) ?? {};
  return Object.entries(proof?.obligations ?? {}).flatMap(([name, holds]) => (holds ? [] : [name]));
}
