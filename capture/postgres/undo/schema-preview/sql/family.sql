-- The table $1, or all of the tree of partitions that it is in.
select oid, oid::regclass::text as name, relname as "bareName", pg_table_size(oid)::float8 as bytes,
  relkind <> 'p' as "isLeaf", cardinality(belay.stored_with(oid)) as stored
from pg_class
where oid = any (belay.with_descendants(coalesce(pg_partition_root($1::oid)::oid, $1)))
