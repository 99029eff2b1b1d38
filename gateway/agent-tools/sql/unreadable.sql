-- Run as the agents' role: why it may not evaluate a condition on the columns $3 of the tables $1, or of any called $2.
with named as (
  select c.oid, relnamespace, format('%I.%I', nspname, relname) as name
  from pg_class c
  join pg_namespace n on n.oid = relnamespace
  where c.oid = any ($1::oid[])
     or relkind in ('r', 'p') and relpersistence <> 't' and nspname not in ('belay', 'pg_catalog', 'information_schema')
    and lower(replace($2, '"', '')) in (lower(relname), lower(nspname || '.' || relname))
)
select format('%s has row security', name) as reason from named where row_security_active(oid)
union all
select format('your role may not read %s', name) from named
where not has_schema_privilege(relnamespace, 'usage') or not has_any_column_privilege(oid, 'select')
union all
select reason
from named
cross join unnest($3::text[]) wanted
left join pg_attribute on attrelid = named.oid and attname = wanted and attnum > 0 and not attisdropped
cross join lateral (
  select case
    when attnum is null then format('%s has no column %I', name, wanted)
    when not has_column_privilege(named.oid, attnum, 'select') then format('your role may not read %s.%I', name, wanted)
    -- Comparing a value of any other type could call a cast or an operator class that is not Postgres's own.
    when not exists (
      with recursive base as (
        select oid, typtype, typbasetype, typnamespace from pg_type where oid = atttypid
        union all
        select t.oid, t.typtype, t.typbasetype, t.typnamespace from base join pg_type t on t.oid = base.typbasetype
      )
      select from base
      where typtype <> 'd' and (typtype = 'e' or typnamespace = 'pg_catalog'::regnamespace)
        and not exists (select from pg_cast k where castsource = base.oid and castcontext <> 'e' and k.oid >= 16384)
    ) then format('%s.%I is of a type with casts or operators of its own', name, wanted)
  end
) found (reason)
where reason is not null
