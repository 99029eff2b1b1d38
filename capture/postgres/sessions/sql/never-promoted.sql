-- Whether this server can be seen to have been a primary when the transaction $1 began.
select case
  when pg_is_in_recovery() then false
  when pg_last_wal_replay_lsn() is null and pg_postmaster_start_time() < to_timestamp(($1::bigint >> 32) + 1700000001) then true
  else pg_walfile_name(pg_current_wal_lsn()) like '00000001%'
end as holds
