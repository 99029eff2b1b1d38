-- A fast-path lock is kept with its backend, and takes no place in the table.
select current_setting('max_locks_per_transaction')::integer
    * (current_setting('max_connections')::integer + current_setting('max_prepared_transactions')::integer)
  - count(distinct (locktype, database, relation, page, tuple, virtualxid, transactionid::text, classid, objid, objsubid))::integer as free
from pg_locks
where pid is distinct from pg_backend_pid() and not fastpath and mode <> 'SIReadLock'
