-- A rename of database $1 holds this lock until it commits.
select from pg_locks
where locktype = 'object' and classid = 'pg_database'::regclass and objid = $1::oid and mode = 'AccessExclusiveLock'
