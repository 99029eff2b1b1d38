-- The flush has Postgres count this session before the gateway does.
select convert_to(jsonb_build_object(
  'oid', datid::text,
  'backend', concat(pid, ' ', extract(epoch from backend_start)),
  'ageMs', extract(epoch from clock_timestamp() - backend_start) * 1000)::text, 'UTF8')
from pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid()), pg_catalog.pg_stat_force_next_flush()
