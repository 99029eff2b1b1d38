-- Whatever the role's or the database's own defaults are.
set search_path = pg_catalog, pg_temp;
set default_transaction_isolation = 'read committed';
set default_transaction_read_only = off;
set jit = off;
