-- Sent as one query, so the pooler sees one transaction, and the settings end with it.
set local statement_timeout = 0;
select pg_catalog.pg_backend_pid() as pid, session_user as role, pg_catalog.host(pg_catalog.inet_server_addr()) as address,
  pg_catalog.current_setting('port') as port
