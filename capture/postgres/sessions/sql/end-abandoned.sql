-- It waits for a COMMIT that may never come, and keeps its locks meanwhile. One that is committing is left alone.
-- $3 is belay.this_transaction(), whose upper half is the second in which it began.
select pg_terminate_backend(pid, 2000)
from pg_stat_activity
where pid = $1 and backend_xid = $2::xid8::xid
  and date_part('epoch', xact_start)::bigint - 1700000000 = $3::bigint >> 32
  and wait_event = 'ClientRead' and usename = session_user and datname = current_database()
