select count(distinct coalesce(relation, objid))::integer as held from pg_locks where pid = pg_backend_pid() and not fastpath
