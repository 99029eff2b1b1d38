update belay.action
set undone_by = $1, xid = pg_current_xact_id()
where tx in (select tx from belay_action)
