-- The tables with foreign keys to the tables $1. A partition's own keys go with those of its parents, to share one scan.
with link as materialized (
  select distinct c.oid as key, conrelid
  from unnest($1::oid[]) damaged
  join pg_constraint c on confrelid = any (damaged || array(select relid::oid from pg_partition_ancestors(damaged)))
  where contype = 'f' and conparentid = 0)
select relation, array_agg(key) as keys, coalesce(pg_partition_root(relation), relation::regclass)::text as name
from link, coalesce((
  select relid::oid from pg_partition_ancestors(conrelid) with ordinality a (relid, height)
  where relid in (select conrelid from link) order by height desc limit 1), conrelid) relation
group by relation
order by name, relation
