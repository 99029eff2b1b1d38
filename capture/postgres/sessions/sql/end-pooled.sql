-- A pooler replaces a backend that ends while it is idle, and no client notices. The one that runs this is reset instead.
select pg_catalog.pg_terminate_backend(pid)
from pg_catalog.pg_stat_activity
where pid = any ($1::integer[]) and state = 'idle' and datname = pg_catalog.current_database()
  and pg_catalog.pg_has_role(usesysid, 'usage')
