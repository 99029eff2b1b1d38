-- One writer at a time, whose statements each see all that the writers before it committed.
begin isolation level read committed;
select pg_advisory_xact_lock(x'62656c6179'::bigint)
