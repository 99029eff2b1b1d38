-- $1: blockers as blockers.sql found them. Returns those that still hold that lock.
select distinct transaction
from jsonb_to_recordset($1) blocker (transaction text, target text, mode text)
join pg_locks l on virtualtransaction = transaction and l.mode = blocker.mode
  and (locktype, database, relation, page, tuple, virtualxid, transactionid, classid, objid, objsubid)::text = target
