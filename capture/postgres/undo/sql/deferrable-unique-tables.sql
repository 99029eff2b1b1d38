-- In replica mode nothing makes a concurrent writer wait for these constraints.
select distinct format('lock table only %s in share row exclusive mode', conrelid::regclass) as statement
from pg_constraint
where conrelid = any ($1) and contype in ('p', 'u', 'x') and condeferrable
  and belay.has_user_triggers($1) and belay.can_silence_triggers()
