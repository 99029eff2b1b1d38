import pg from "pg";
import { expect, onTestFinished } from "vitest";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { sharedGateway } from "../schema/shared-gateway.ts";

const NO_RULES = { BELAY_GUARD_DEFAULTS: "off" };

export const ACCOUNTS = `
  create table account (id int primary key, email text unique, plan text, balance int check (balance >= 0));
  create table note (id int primary key, account_id int references account on delete cascade on update cascade, body text);
  insert into account select n, n || '@shop', 'free', 100 from generate_series(1, 3) n;
  insert into note values (1, 1, 'hello')`;

/** A trigger of the user's makes the undo run in replica mode, where Postgres checks no foreign key. */
export const triggersOn = (...tables) => `
  create or replace function do_nothing() returns trigger language plpgsql as 'begin return null; end';
  ${tables.map((table) => `create trigger own after insert or update or delete on ${table} for each row execute function do_nothing()`).join(";")}`;

/** The agent's statements have committed through the gateway, and then someone else's have, around it. */
export async function afterWrites(
  setup: string,
  agent: string | string[],
  others = "",
  { maySilence = true, ...options } = {},
) {
  const scene = await startGateway(setup, NO_RULES, options);
  onTestFinished(() => scene[Symbol.asyncDispose]());
  if (maySilence) await scene.allowSilencing();
  return write(scene, agent, others);
}

/** `afterWrites` on one gateway, for a file that leaves schema belay and the roles alone. A test that passes options gets its own. */
export function sharingAfterWrites(): typeof afterWrites {
  const startWith = sharedGateway("owner", NO_RULES);
  return async (setup, agent, others = "", options) => {
    if (options) return afterWrites(setup, agent, others, options);
    const scene = await startWith(setup);
    await scene.allowSilencing();
    return write(scene, agent, others);
  };
}

async function write(scene: TestGateway, agent: string | string[], others: string) {
  const start = await scene.state();
  for (const sql of [agent].flat()) await scene.agent.query(sql);
  await scene.asOwner(others);
  return { ...scene, start };
}

/** A table's rows as Postgres prints them, without the brackets. */
export async function rows({ direct }: Pick<TestGateway, "direct">, table: string) {
  const found = await direct.query(`select whole::text from ${table} whole order by whole`);
  return found.map(({ whole }) => whole.slice(1, -1));
}

export async function expectUndone(scene: Pick<TestGateway, "undo">, choices = {}) {
  const { applied, conflicts } = await scene.undo(choices);
  expect(conflicts).toEqual([]);
  expect(applied).toBe(true);
}

/** The dry run and the undo list the same conflicts, and neither changes anything. Returns the conflicts. */
export async function expectBlocked(scene: Pick<TestGateway, "undo" | "planUndo" | "state">, choices = {}) {
  const before = await scene.state();
  const plan = await scene.planUndo(choices);
  expect(await scene.undo(choices)).toMatchObject({ applied: false, blocked: true, conflicts: plan.conflicts });
  expect(await scene.state()).toEqual(before);
  return plan.conflicts;
}

export const kinds = (conflicts) => conflicts.map(({ kind }) => kind).toSorted();

/** One more connection that does not pass through the gateway. */
export async function application({ direct }: Pick<TestGateway, "direct">) {
  const client = new pg.Client(direct.url).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}
