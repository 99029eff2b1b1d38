-- Who backend $1 is waiting for. Any role may read pg_locks, and a backend's role and application, but not its times.
with locks as materialized (
  select *, (locktype, database, relation, page, tuple, virtualxid, transactionid, classid, objid, objsubid)::text as target
  from pg_locks
)
select distinct on (held.virtualtransaction)
  held.pid, activity.usename as role, activity.application_name as application,
  extract(epoch from clock_timestamp() - activity.xact_start)::float8 * 1000 as "ageMs",
  held.virtualtransaction as transaction, held.target, held.mode,
  -- A wait for a row is a wait for a transaction, and the table shows only in the other locks.
  coalesce(wanted.relation, (
    select ours.relation
    from locks ours
    join locks theirs on theirs.relation = ours.relation and theirs.virtualtransaction = held.virtualtransaction
    join pg_class c on c.oid = ours.relation and relkind = 'r'
    where ours.pid = wanted.pid
    order by ours.locktype = 'tuple' desc, theirs.mode = 'RowExclusiveLock' desc, ours.mode = 'RowExclusiveLock' desc
    limit 1))::regclass::text as "table"
from locks wanted
join locks held on held.target = wanted.target and coalesce(held.pid, 0) = any (pg_blocking_pids($1))
left join pg_stat_activity activity on activity.pid = held.pid
where wanted.pid = $1 and not wanted.granted
-- AccessShareLock last: it may outlive a stronger lock that a savepoint gives up.
order by held.virtualtransaction, held.mode = 'AccessShareLock'
