-- The flush has Postgres count this session before the gateway does. A role that is set at login would hide its start.
select convert_to(jsonb_build_object(
  'oid', datid::text,
  'backend', concat(pid, ' ', extract(epoch from backend_start)),
  'ageMs', extract(epoch from clock_timestamp() - backend_start) * 1000)::text, 'UTF8')
from pg_catalog.set_config('role', 'none', true) as own_role,
  pg_catalog.pg_stat_get_activity(case when own_role is not null then pg_catalog.pg_backend_pid() end),
  pg_catalog.pg_stat_force_next_flush()
