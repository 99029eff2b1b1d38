-- The tables $1 of the workspace, for a session that has none.
select format('create temporary table %s (%s) on commit drop;', name,
  string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' order by attnum)) as statement
from unnest($1::text[]) name, belay.columns(('pg_temp.' || name)::regclass)
group by name
order by name
