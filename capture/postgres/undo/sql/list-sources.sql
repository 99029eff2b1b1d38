-- The steps after the schema change ($1, $2) and before ($3, $4), where those are given. With $5, it leaves out the
-- steps whose table a later schema change dropped or reshaped, which can be planned only once that is undone.
-- $6: the layouts to take, or null for all.
with reshaped as materialized (
  select l.id as layout, a.at, a.tx, s.step
  from belay_action a
  join belay.schema_change s using (tx)
  join belay.layout l on s.inverse -> 'tables' @> to_jsonb(l.relation)
  where $5 and (a.schema_steps is null or s.step = any (a.schema_steps))
),
listed as (
  insert into belay_source (tx, at, entry, saved_step, table_oid, layout, ord, deltas, nested_deltas, updated, inserted, total, recorded,
    done_columns)
  select tx, at, entry, coalesce("savedStep", step), "table", layout, dense_rank() over (order by at, tx, step, "savedStep"),
         deltas, "nestedDeltas" is true, updated, inserted, inserted + updated + deleted + coalesce(truncated, 0),
         nullif(jsonb_strip_nulls(jsonb_build_object('log', log, 'appends', appends, 'stamps', stamps)), '{}'), "doneColumns"
  from belay_action, rows from (jsonb_to_recordset(changes) as (
      step integer, "savedStep" integer, "table" oid, layout uuid, deltas text[], "nestedDeltas" boolean, "doneColumns" text[],
      inserted bigint, updated bigint, deleted bigint, truncated bigint, log text, appends bigint, stamps jsonb)
    ) with ordinality c (
      step, "savedStep", "table", layout, deltas, "nestedDeltas", "doneColumns", inserted, updated, deleted, truncated,
      log, appends, stamps, entry)
  where ($1::bigint is null or (at, tx, step) > ((select at from belay_action where tx = $1), $1, $2::integer))
    and ($3::bigint is null or (at, tx, step) < ((select at from belay_action where tx = $3), $3, $4::integer))
    and ($6::uuid[] is null or layout = any ($6))
    and not exists (
      select from reshaped r where r.layout = c.layout and (r.at, r.tx, r.step) > (belay_action.at, belay_action.tx, c.step))
  returning *
)
select layout, sum(total)::float8 as rows, bool_and(inserted = total and recorded ? 'log' is true) as "onlyLogged",
  bool_or(tx in (select tx from belay_action where schema_steps is not null)) as "isRemainder"
from listed
group by layout
order by min(layout::text)
