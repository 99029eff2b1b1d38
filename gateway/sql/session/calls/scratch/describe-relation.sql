-- What a name means, with the code that using it runs. Inside other code, a name counts in every schema.
with recursive request(question, writes) as (
  select question, question ->> 'use' not in ('read', 'refresh', 'name')
  from (select convert_from($1, 'UTF8')::jsonb) sent(question)
),
matches(relation) as (
  select c.oid
  from request
  join pg_catalog.pg_class c on relname = (question ->> 'name')::name
  join pg_catalog.pg_namespace n on n.oid = relnamespace
  where case when question ? 'schema' then
      nspname = question ->> 'schema' or question ->> 'schema' = 'pg_temp' and n.oid = pg_my_temp_schema()
    else question ? 'path' or pg_table_is_visible(c.oid) end
),
family(relation) as (
  table matches
  union
  select inhrelid from family, request, pg_catalog.pg_inherits where writes and inhparent = relation
)
select convert_to(jsonb_build_object(
  'matches', array(select relation::int8 from matches),
  'routines', '{}'::jsonb,
  'relations', (
    select coalesce(jsonb_object_agg(c.oid::text, jsonb_build_object(
      'oid', c.oid::int8,
      'schema', case when relpersistence = 't' then 'pg_temp' else nspname end,
      'name', relname,
      'kind', relkind,
      'temporary', relpersistence = 't',
      'parents', '[]'::jsonb,
      'query', case when c.oid >= 16384 and (relkind = 'v' or question ->> 'use' = 'refresh') then pg_get_viewdef(c.oid) end,
      'policies', '[]'::jsonb,
      'policiesApply', false,
      'casts', '[]'::jsonb,
      'writing', case when writes then jsonb_build_object(
        'armed', true,
        'children', array(select inhrelid::int8 from pg_catalog.pg_inherits where inhparent = c.oid),
        'triggers', array(
          select jsonb_build_object(
            'routine', tgfoid::int8,
            'events', array(
              select event
              from (values ('insert', 4), ('delete', 8), ('update', 16), ('truncate', 32)) events(event, flag)
              where tgtype & flag <> 0),
            'timing', case when tgtype & 2 <> 0 then 'before' when tgtype & 64 <> 0 then 'instead' else 'after' end,
            'forEachRow', tgtype & 1 <> 0,
            'arguments', '[]'::jsonb,
            'condition', '[]'::jsonb)
          from pg_catalog.pg_trigger
          -- A restored dump brings Belay's own triggers along. They stay dormant here.
          where tgrelid = c.oid and not tgisinternal and tgenabled <> 'D' and not starts_with(tgname, 'belay_')),
        'rules', array(
          select jsonb_build_object(
            'event', case ev_type when '2' then 'update' when '3' then 'insert' else 'delete' end,
            'replaces', false,
            'definition', pg_get_ruledef(r.oid))
          from pg_catalog.pg_rewrite r
          where ev_class = c.oid and ev_type <> '1' and ev_enabled <> 'D'),
        'defaults', array(
          select distinct id[1]::int8
          from pg_catalog.pg_attrdef, regexp_matches(adbin::text, ':funcid ([0-9]+)', 'g') id
          where adrelid = c.oid),
        'checks', '[]'::jsonb,
        'referencedBy', '[]'::jsonb) end)), '{}')
    from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = relnamespace
    where c.oid = any(array(table family))))::text, 'UTF8')
from request
