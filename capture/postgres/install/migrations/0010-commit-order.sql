-- Transaction ids are handed out at the first write, not at the commit. This says which had ended as the action was recorded.
alter table belay.action add snapshot pg_snapshot, add snapshot_is_fresh boolean;

-- Set afterwards, so that earlier actions keep a null. Above READ COMMITTED, the snapshot is that of the first statement.
alter table belay.action
  alter snapshot set default pg_catalog.pg_current_snapshot(),
  alter snapshot_is_fresh set default pg_catalog.current_setting('transaction_isolation') in ('read committed', 'read uncommitted');
