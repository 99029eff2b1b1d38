select where pg_catalog.set_config('statement_timeout', pg_catalog.current_setting('belay.timeout'), true) is null
