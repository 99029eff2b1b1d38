select belay.pack(belay.attach(belay.unpack($1), (select backend_start from pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid()))))
