-- It also runs on an agent's connection, so nothing here depends on the search path. It fails on a standby.
-- A WAL file's name begins with the timeline. pg_control has a promoted standby's only after its next checkpoint.
select pg_catalog.json_build_object(
  'history', pg_catalog.concat_ws('/',
    (pg_catalog.pg_control_system()).system_identifier,
    pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8),
    pg_catalog.to_regclass('belay.action')::pg_catalog.oid),
  'flushed', pg_catalog.pg_wal_lsn_diff(pg_catalog.pg_current_wal_flush_lsn(), '0/0')::pg_catalog.text,
  'pid', pg_catalog.pg_backend_pid()) as server
