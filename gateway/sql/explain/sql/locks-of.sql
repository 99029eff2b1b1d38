select from pg_catalog.pg_locks where pid = $1 and locktype = 'relation' and mode <> 'AccessShareLock' limit 1
