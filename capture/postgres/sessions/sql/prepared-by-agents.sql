-- A prepared transaction has no session. It is known for an agent's by the locks that its proof took on Belay's tables.
with locks as materialized (select * from pg_locks where exists (select from pg_prepared_xacts)),
held as (
  select x.gid, x.prepared, l.*
  from pg_prepared_xacts x
  join locks own on own.transactionid = x.transaction and own.pid is null
  join locks l on l.virtualtransaction = own.virtualtransaction and l.pid is null
  where x.database = current_database()
)
select gid, date_part('epoch', now() - prepared) as "ageSeconds", (
  select coalesce(jsonb_agg(distinct jsonb_build_object('pid', a.pid, 'user', a.usename, 'application', a.application_name)), '[]')
  from held h
  join locks w on not w.granted and (w.locktype, w.database, w.relation, w.transactionid::text, w.classid, w.objid)
    is not distinct from (h.locktype, h.database, h.relation, h.transactionid::text, h.classid, h.objid)
  join pg_stat_activity a on a.pid = w.pid
  where h.gid = held.gid and a.application_name <> 'belay' and 0 = any (pg_blocking_pids(w.pid))) as waiters
from held
join pg_class c on c.oid = held.relation and c.relnamespace = to_regnamespace('belay')
group by gid, prepared
order by prepared
