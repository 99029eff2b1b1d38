-- The planner cannot estimate rows that are parsed from images, and a nested loop that it expects to run once may
-- run for every one of them. Nested loops stay on only while that worst case, $2 squared, is cheaper than reading
-- the tables ($1) and their neighbours whole.
with involved (oid) as (
  select unnest($1::oid[])
  union
  select unnest(array[conrelid, confrelid]) from pg_constraint where conrelid = any ($1) or confrelid = any ($1)
)
select set_config('enable_nestloop', ($2::float8 ^ 2 < greatest(sum(reltuples), 100000))::text, true)
from involved
join pg_class using (oid)
