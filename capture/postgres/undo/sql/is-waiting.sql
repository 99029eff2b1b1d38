-- Far cheaper than a look at the locks.
select from pg_stat_get_activity($1) where wait_event_type = 'Lock'
