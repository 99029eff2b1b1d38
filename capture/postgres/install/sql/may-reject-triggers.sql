select exists (select from pg_event_trigger where evtenabled <> 'D')
  or exists (select from pg_extension where extname in ('timescaledb', 'citus')) as "mayReject"
