-- The start time guards against a process id that has been given out again.
select count(pg_terminate_backend(a.pid))::integer as signalled
from jsonb_to_recordset($1) s (pid integer, "startedAt" timestamptz)
join pg_stat_activity a on a.pid = s.pid and a.backend_start = s."startedAt"
