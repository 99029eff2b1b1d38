-- Who waits for the backends $1. All of this is visible to every role. Belay's own sessions give way by themselves.
select blocker, a.pid, a.usename as "user", a.application_name as application
from (select distinct pid from pg_locks where not granted) waiting
cross join lateral (select distinct unnest(pg_blocking_pids(waiting.pid))) blockers (blocker)
join pg_stat_activity a on a.pid = waiting.pid
where blocker = any ($1) and a.application_name <> 'belay'
order by a.pid
