-- Ends backend $1 if it keeps anyone waiting. A cancel would be lost between two of its statements.
select pg_terminate_backend($1)
where exists (select from pg_locks where case when not granted then $1 = any (pg_blocking_pids(pid)) end)
