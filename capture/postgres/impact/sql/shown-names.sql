-- A partition goes by the name of its whole table.
select relation, coalesce(pg_partition_root(relation), relation::regclass)::text as name from unnest($1::oid[]) relation
