-- Which tables the chosen actions wrote, and when: by how many of the schema changes ($1, $2) came later, and whether within one.
with change as materialized (
  select at, tx, step from unnest($1::bigint[], $2::integer[]) s (tx, step) join belay_action using (tx)),
written as (
  select distinct layout,
    (select count(*) from change s where (s.at, s.tx, s.step) > (a.at, a.tx, c.step))::integer as later,
    exists (select from change s where s.tx = a.tx and s.step = c.step) as within
  from belay_action a, jsonb_to_recordset(changes) c (step integer, layout uuid))
select distinct l.relation::float8 as identity, format('%I.%I', schema_name, table_name) as name, tgrelid as oid, later, within
from written
join belay.layout l on l.id = layout
left join pg_trigger on tgname = 'belay_capture' and belay.identity_in(tgargs) = l.relation
