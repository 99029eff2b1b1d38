-- The tables that the chosen actions made, as patterns for belay.table_policy. The undo drops them, so none is a log.
select distinct format('^%s$', belay.as_pattern(relname)) as name, format('^%s$', belay.as_pattern(nspname)) as schema, 'data' as role
from belay_action a
join belay.schema_change s using (tx)
cross join jsonb_each(inverse -> 'undoLoses') made
join pg_class c on c.oid = to_regclass(made.key)
join pg_namespace n on n.oid = relnamespace
where made.value = 'null' and (a.schema_steps is null or s.step = any (a.schema_steps))
