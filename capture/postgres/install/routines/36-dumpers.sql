-- pg_dump fails on any table that it cannot read, so Belay's tables are shared with the roles that could dump the rest.

-- These hold the user's rows and statements. The classifier keeps agents out of the same ones.
create or replace function belay.is_private(relation name)
returns boolean
language sql immutable as $$
  select relation in ('image', 'saved_row', 'schema_change', 'action', 'note', 'session')
$$;

-- The tables of Belay's that show a role nothing that it could not see anyway.
create or replace function belay.shareable_tables(role oid)
returns setof regclass
language sql stable as $$
  select c.oid::regclass
  from pg_class c
  where c.relnamespace = 'belay'::regnamespace and c.relkind = 'r'
    and not exists (select from belay.user_tables() t where not has_table_privilege(role, t.oid, 'select'))
    and (not belay.is_private(c.relname) or (select rolsuper or rolbypassrls from pg_roles where oid = role) or not exists (
      select from belay.user_tables() t
      where t.relrowsecurity and (t.relforcerowsecurity or not pg_has_role(role, t.relowner, 'usage'))))
$$;
