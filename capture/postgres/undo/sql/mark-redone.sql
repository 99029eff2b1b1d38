update belay.action
set undone_by = null, xid = pg_current_xact_id()
where run = any ($1) and undone_by in (select tx from belay_action)
