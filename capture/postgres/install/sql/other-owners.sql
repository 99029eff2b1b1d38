-- Only an owner can alter or drop an object. These are the owners whose rights this role lacks. $1 is the backend role.
with object(class, id, owner) as (
  select tableoid, oid, relowner from pg_class where relkind in ('r', 'p', 'v', 'm', 'S', 'f') and relpersistence <> 't'
  union all
  select tableoid, oid, proowner from pg_proc
  union all
  select tableoid, oid, typowner from pg_type where typtype in ('e', 'd', 'r')
  union all
  select tableoid, oid, relowner from pg_class where relkind = 'c'
  union all
  select tableoid, oid, nspowner from pg_namespace where nspname !~ '^pg_'
),
held(owner, name) as (
  select owner, type || ' ' || identity
  from object, pg_identify_object(class, id, 0)
  where id >= 16384 and not pg_has_role(owner, 'usage') and coalesce(schema, name) !~ '^(belay$|pg_temp)'
    -- An extension's parts come and go with it.
    and not exists (select from pg_depend where classid = class and objid = id and deptype in ('e', 'i'))
)
select quote_ident(rolname) as name, rolsuper as "isSuperuser",
  array(select name from held where owner = r.oid order by 1) as objects
from pg_roles r
where r.oid in (select owner from held)
  or rolname = $1 and not pg_has_role(r.oid, 'usage') and (
    has_database_privilege(r.oid, current_database(), 'create')
    or exists (select from pg_namespace n where nspname !~ '^pg_' and has_schema_privilege(r.oid, n.oid, 'create')))
order by rolname
