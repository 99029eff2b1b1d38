-- The database called $1, or with the OID $2. There is always one row, since the server's own columns are wanted too.
select
  (select system_identifier::text from pg_control_system()) as server,
  -- A crash or a failover starts every counter again, and only the cluster's own statistics say when.
  concat_ws(' ', (select stats_reset from pg_stat_archiver), pg_stat_get_db_stat_reset_time(d.oid)) as epoch,
  current_setting('track_counts')::boolean as "isCounting",
  d.oid::text,
  d.xmin::text as xid,
  d.datname::text as name,
  d.datdba::text as owner,
  d.datconnlimit = -2 as "isHalfDropped",
  pg_stat_get_db_sessions(d.oid)::integer as sessions,
  -- Autovacuum has no role, and a parallel worker goes with its leader. Another role's start is hidden.
  array(
    select concat(pid, ' ', extract(epoch from backend_start)) from pg_stat_activity
    where datid = d.oid and usesysid is not null and leader_pid is null
  ) as backends
from (select) as one
left join pg_database d on d.datname = $1::text or d.oid = $2::oid
