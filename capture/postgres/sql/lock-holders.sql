-- The transactions that a request for a lock on the tables $1 would wait for. $2: whether readers count, as for DROP TRIGGER.
-- A role sees when another role's transaction began only if it has pg_read_all_stats.
select distinct l.virtualtransaction as transaction, l.pid, a.application_name as application, a.usename::text as role,
  extract(epoch from statement_timestamp() - a.xact_start)::float8 as seconds
from pg_locks l
left join pg_stat_activity a on a.pid = l.pid
where l.locktype = 'relation' and l.relation = any ($1::oid[])
  and l.database = (select oid from pg_database where datname = current_database())
  and l.pid is distinct from pg_backend_pid() and l.mode <> 'SIReadLock'
  and ($2::boolean or l.mode not in ('AccessShareLock', 'RowShareLock'))
order by seconds desc nulls last, l.pid
