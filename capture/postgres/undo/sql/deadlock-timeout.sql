select setting::integer as milliseconds from pg_settings where name = 'deadlock_timeout'
