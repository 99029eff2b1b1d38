-- Whatever defaults the client has asked for.
begin isolation level read committed, read write;
show statement_timeout;
set local statement_timeout = 0;
set local lock_timeout = 0;
set local idle_in_transaction_session_timeout = 0
