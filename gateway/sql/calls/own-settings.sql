-- Goes before a query of the gateway's, in the same message, since the client may have asked for other defaults.
set transaction isolation level read committed;
set local statement_timeout = 0;
