-- Whether backend $1 keeps anyone waiting, waits itself, or has taken half of the lock table that all sessions share.
with lock as materialized (select pid, granted, waitstart from pg_catalog.pg_locks)
select
  exists (select from lock where not granted and $1 = any (pg_catalog.pg_blocking_pids(pid))) as "blocks",
  exists (select from lock where pid = $1 and waitstart < pg_catalog.clock_timestamp() - interval '20 ms') as "waits",
  (select count(*) from lock where pid = $1) * 2 > pg_catalog.current_setting('max_locks_per_transaction')::integer
    * pg_catalog.current_setting('max_connections')::integer as "crowds"
