-- The steps after the schema change ($1, $2) and before ($3, $4), where those are given. With $5, it leaves out the
-- steps whose table a later schema change dropped or reshaped, which can be planned only once that is undone.
with reshaped as materialized (
  select l.id as layout, a.at, a.tx, s.step
  from belay_action a
  join belay.schema_change s using (tx)
  join belay.layout l on s.inverse -> 'tables' @> to_jsonb(l.relation)
  where $5
),
listed as (
  insert into belay_source (tx, step, table_oid, layout, ord, deltas, updated, inserted, total)
  select tx, step, "table", layout, dense_rank() over (order by at, tx, step), deltas, updated, inserted,
         inserted + updated + deleted + coalesce(truncated, 0)
  from belay_action, jsonb_to_recordset(changes) c (
    step integer, "table" oid, layout uuid, deltas text[], inserted bigint, updated bigint, deleted bigint, truncated bigint)
  where ($1::bigint is null or (at, tx, step) > ((select at from belay_action where tx = $1), $1, $2::integer))
    and ($3::bigint is null or (at, tx, step) < ((select at from belay_action where tx = $3), $3, $4::integer))
    and not exists (
      select from reshaped r where r.layout = c.layout and (r.at, r.tx, r.step) > (belay_action.at, belay_action.tx, c.step))
  returning layout, total
)
select layout, sum(total)::float8 as rows from listed group by layout order by min(layout::text)
