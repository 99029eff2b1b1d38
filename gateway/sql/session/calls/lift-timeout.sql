select where case when pg_catalog.set_config('belay.timeout', pg_catalog.current_setting('statement_timeout'), true) is not null
  then pg_catalog.set_config('statement_timeout', '0', true) is null end
