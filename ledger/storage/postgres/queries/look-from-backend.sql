select pg_catalog.pg_try_advisory_lock($1) as "isApart",
       pg_catalog.format('%s of server %s', pg_catalog.current_database(), system_identifier) as identity
from pg_catalog.pg_control_system()
