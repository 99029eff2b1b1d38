-- The backend that still runs the transaction $1, and whether it is prepared. After a crash others are given its id,
-- so the backend has to be the one that sent the commit ($2) or, where that is not known, an agent's.
select
  (select pid from pg_stat_activity
   where backend_xid = $1::xid8::xid and (pid = $2 or $2 is null and pid in (select pid from belay.live_sessions()))) as pid,
  exists (select from pg_prepared_xacts where transaction = $1::xid8::xid) as prepared
