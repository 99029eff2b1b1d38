-- The role's, the database's and the URL's limits are meant for the application.
set statement_timeout = 0;
set lock_timeout = 0;
set idle_in_transaction_session_timeout = 0;
set idle_session_timeout = 0;
-- Postgres 17 and later.
select pg_catalog.pg_backend_pid() as pid, (
  select pg_catalog.set_config('transaction_timeout', '0', false)
  where pg_catalog.current_setting('transaction_timeout', true) is not null)
