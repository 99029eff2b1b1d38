-- The names of the deferrable constraints, and of those that start out deferred.
select pg_catalog.json_build_object(
  'all', pg_catalog.string_agg(name, ', '),
  'deferred', pg_catalog.string_agg(name, ', ') filter (where condeferred))
from (
  select distinct pg_catalog.format('%s.%I', connamespace::pg_catalog.regnamespace, conname), condeferred
  from pg_catalog.pg_constraint
  where condeferrable and conname <> 'belay_seal' and pg_catalog.has_schema_privilege(connamespace, 'usage')
    and not pg_catalog.pg_is_other_temp_schema(connamespace)
) constraints (name, condeferred)
