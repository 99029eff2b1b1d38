-- The statements that make a login which can change the owner's rows, and not its tables.
with names as (
  select left(current_database(), 50) || '_agent' as role,
         string_agg(quote_ident(nspname), ', ' order by nspname) as schemas
  from pg_namespace n
  where nspname !~ '^(pg_|information_schema$|belay$)'
    and (nspname = 'public'
         or exists (select from pg_class where relnamespace = n.oid and pg_has_role(relowner, 'usage')))
)
select format(template, role, schemas, current_user, current_database()) as statement
from names, unnest(array[
  'create role %1$I login password ''CHOOSE ONE'';',
  'grant %1$I to %3$I;',
  'grant connect, temporary on database %4$I to %1$I;',
  'grant usage on schema %2$s to %1$I;',
  'grant select, insert, update, delete on all tables in schema %2$s to %1$I;',
  'grant usage, select on all sequences in schema %2$s to %1$I;',
  'alter default privileges for role %3$I in schema %2$s grant select, insert, update, delete on tables to %1$I;',
  'alter default privileges for role %3$I in schema %2$s grant usage, select on sequences to %1$I;'
]) with ordinality as t (template, position)
where schemas is not null
order by position
