-- What a DROP destroys, worked out from pg_depend as the server will.

-- Whether DROP OWNED or REASSIGN OWNED for this role would take an object of Belay's, or a privilege on one.
create or replace function belay.describe_owns_belay(role oid)
returns boolean
language plpgsql stable as $$
begin
  return exists (select from pg_namespace where nspname = 'belay' and nspowner = role) or exists (
    select
    from pg_shdepend, pg_identify_object(classid, objid, 0) object
    where refclassid = 'pg_authid'::regclass and refobjid = role
      and dbid = (select oid from pg_database where datname = current_database())
      and (object.schema = 'belay' or object.type = 'schema' and object.name = 'belay')
  );
end
$$;

-- True only when it is certain: rows that a policy or an older snapshot hides would be lost all the same.
create or replace function belay.describe_is_empty(relation oid)
returns boolean
language plpgsql
set search_path = pg_catalog, pg_temp
set row_security = off as $$
declare
  is_empty boolean;
begin
  if (select relkind = 'p' from pg_class where oid = relation) then
    return not exists (select from pg_inherits where inhparent = relation and not belay.describe_is_empty(inhrelid));
  elsif (select relkind <> 'r' from pg_class where oid = relation) then
    return false;
  elsif pg_relation_size(relation) = 0 then
    return true;
  end if;
  execute format('select not exists (select from only %s)', relation::regclass) into is_empty;
  return is_empty and current_setting('transaction_isolation') = 'read committed';
exception when insufficient_privilege then
  return false;
end
$$;

create or replace function belay.describe_dropped(roots jsonb, cascades boolean)
returns table (class oid, id oid, part integer)
language plpgsql stable as $$
begin
  return query
    with recursive dropped(class, id, part, is_root) as (
      select *, true from jsonb_to_recordset(roots) root(class oid, id oid, part integer)
      union
      select next.*, false
      from dropped d, lateral (
        select classid, objid, objsubid
        from pg_depend
        where refclassid = d.class and refobjid = d.id and d.part in (0, refobjsubid) and (cascades or deptype <> 'n')
        union all
        -- Reaching a part of something drops the whole: a view by its rule, an extension by a member.
        select refclassid, refobjid, refobjsubid
        from pg_depend
        where classid = d.class and objid = d.id and objsubid = d.part and deptype in ('i', 'e') and not d.is_root
        union all
        -- A column goes from the tables that inherit it, which pg_depend does not record.
        select d.class, child.attrelid, child.attnum::integer
        from pg_attribute parent
        join pg_inherits on inhparent = parent.attrelid
        join pg_attribute child on child.attrelid = inhrelid and child.attname = parent.attname
        where d.class = 'pg_class'::regclass and parent.attrelid = d.id and parent.attnum = d.part
      ) next
    )
    select distinct d.class, d.id, d.part from dropped d;
end
$$;

create or replace function belay.describe_drop(
  roots jsonb, cascades boolean, out losses jsonb, out policies jsonb, out reaches_belay boolean
)
language plpgsql as $$
begin
  with dropped as (
    select *, min(part) over (partition by class, id) = 0 as is_whole from belay.describe_dropped(roots, cascades)
  )
  select
    to_jsonb(array(
      select jsonb_build_object(
        'table', belay.describe_table(id),
        'column', (belay.describe_columns(id, array[part::int2]))[1],
        'empty', case when part = 0 then false else belay.describe_is_empty(id) end)
      from dropped
      where class = 'pg_class'::regclass and (part = 0 or not is_whole)
        and (select relkind in ('r', 'p') or relkind = 'c' and part <> 0 from pg_class where oid = id)
    ) || array(
      select '{"table": null, "column": null, "empty": false}'::jsonb
      from dropped
      where class = 'pg_largeobject'::regclass
      limit 1
    )),
    to_jsonb(array(
      select jsonb_build_object('table', belay.describe_table(polrelid), 'name', polname)
      from dropped, lateral (select * from pg_policy where oid = id offset 0) p
      where cascades and class = 'pg_policy'::regclass
        and not exists (select from dropped t where t.class = 'pg_class'::regclass and t.id = polrelid and t.is_whole))),
    exists (
      select
      from dropped, pg_identify_object(class, id, 0) object
      where object.schema = 'belay' or object.type = 'schema' and object.name = 'belay'
    )
  into losses, policies, reaches_belay;
end
$$;
