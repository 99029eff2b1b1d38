-- Each layout with the live tables that carry its identity. A table that lost its trigger is found by its OID, but
-- only within the lineage that the OID belongs to.
with armed as materialized (
  select tgrelid, belay.identity_in(tgargs) as identity from pg_trigger where tgname = 'belay_capture'
)
select distinct on (l.id)
  l.id,
  format('%I.%I', l.schema_name, l.table_name) as name,
  l.schema_name as schema,
  l.table_name as "table",
  array(
    select c || jsonb_build_object('origin', belay.column_origin(l.lineage, l.table_oid, (c -> 'number')::integer))
    from jsonb_array_elements(l.columns) c
  ) as columns,
  case when l.lineage = (select belay.lineage()) then l.table_oid end as oid,
  -- A table that was never rewritten has its OID for a filenode. `to_jsonb`, since commands also read an older schema.
  coalesce((to_jsonb(l) ->> 'filenode')::oid, l.table_oid) as filenode,
  array(
    select jsonb_build_object('oid', c.oid::bigint, 'schema', nspname, 'name', relname, 'parents', belay.parents(c.oid))
    from (
      select tgrelid from armed where identity = l.relation
      union
      select l.table_oid
      where l.lineage = (select belay.lineage()) and belay.identity_of(l.table_oid) is null
    ) candidate (oid)
    join pg_class c using (oid)
    join pg_namespace n on n.oid = relnamespace
  ) as candidates
from belay.layout l
where $1::uuid[] is null or l.id = any ($1)
