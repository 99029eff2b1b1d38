-- Two gateways may start at once, before there is any table to lock.
select pg_advisory_xact_lock(hashtextextended('belay install', 0));
set local check_function_bodies = off;
set local client_min_messages = error;
