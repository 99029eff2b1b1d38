-- Two signs of a write, which reading them does not move. The snapshot moves at once, but also for temporary tables.
-- The rest leaves those out, but its counters can be some seconds late.
with lasting as (select oid, xmin from pg_class where relpersistence <> 't' and oid >= 16384)
select pg_current_snapshot()::text as snapshot, concat_ws('/',
  (select sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))
   from lasting),
  (select sum(xmin::text::bigint) from lasting),
  (select sum(a.xmin::text::bigint) from pg_attribute a join lasting on lasting.oid = attrelid),
  (select sum(c.xmin::text::bigint) from pg_constraint c join lasting on lasting.oid = conrelid)) as counters
