import { expect, test } from "vitest";
import { sharedGateway } from "./shared-gateway.ts";

const startWith = sharedGateway();

const STATE = `
  select shobj_description(d.oid, 'pg_database') as comment,
    array(select unnest(coalesce(datacl, acldefault('d', datdba)))::text order by 1) as rights,
    array(
      select concat_ws(' ', setdatabase, setrole, unnest(setconfig)) from pg_db_role_setting
      where setdatabase = d.oid or setrole = datdba order by 1) as settings
  from pg_database d where datname = current_database()`;

test("comments, grants and settings of the database and of one's own role are undone and redone", async () => {
  const { direct, agent, asOwner, actions, planUndo, undo } = await startWith("");
  const database = `database ${direct.name}`;
  await asOwner(`
    alter ${database} set search_path = "$user", "Odd, ""one""", public; alter ${database} set work_mem = 5000;
    alter role current_user in ${database} set application_name = 'it''s'`);
  const before = await direct.query(STATE);
  for (const sql of [
    `comment on ${database} is 'Orders'`,
    `grant create on ${database} to pg_monitor with grant option`,
    `alter ${database} set search_path = ''`,
    `alter ${database} set timezone to 'Asia/Tokyo'`,
    `alter ${database} reset work_mem`,
    "alter role current_user set statement_timeout = '2min'",
    `alter role current_user in ${database} reset all`,
    `do $$ begin execute format('alter database %I set lock_timeout = 0', current_database()); end $$`,
  ])
    await agent.query(sql);
  const after = await direct.query(STATE);
  expect((await actions()).filter(({ proof }) => proof?.drilled)).toHaveLength(8);

  expect((await planUndo()).conflicts).toEqual([]);
  for (const [direction, wanted] of [
    ["undo", before],
    ["redo", after],
    ["undo", before],
  ] as const) {
    expect((await undo({ direction })).conflicts).toEqual([]);
    expect(await direct.query(STATE)).toEqual(wanted);
  }
});

test("what could lock Belay or the application out is refused, and so is what has no inverse", async () => {
  const { direct, agent } = await startWith("");
  const database = `database ${direct.name}`;
  const before = await direct.query(STATE);
  await agent.query("set statement_timeout = '900ms'");
  await expect(agent.query("alter role current_user set statement_timeout from current")).rejects.toThrow(/own login/);
  await agent.query("reset statement_timeout");
  for (const [sql, why] of [
    [`alter ${database} set statement_timeout = 1`, /own login/],
    [`alter role current_user in ${database} set "Idle_Session_Timeout" = '0.5s'`, /own login/],
    [`alter ${database} set default_transaction_read_only = on`, /own login/],
    [`revoke connect on ${database} from public`, /own login/],
    [`revoke all on ${database} from pg_monitor`, /keep a login from connecting/],
    [`alter ${database} is_template true`, /cannot rebuild database/],
  ] as const)
    await expect(agent.query(sql), sql).rejects.toThrow(why);
  expect(await direct.query(STATE)).toEqual(before);
});
