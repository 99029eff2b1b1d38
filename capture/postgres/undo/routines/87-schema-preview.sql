-- What a dry run can tell of a schema change's inverse from the catalog. Objects are given as belay.fingerprints addresses them.
-- It asks for each change, about a few objects, so those routines keep their plans and look the objects up by index.

-- What would stop Postgres from dropping or retyping these objects. A `place` is an object's id and its member.
create or replace function belay.dependents_of(dropped jsonb, retyped jsonb)
returns table (place text, reason text)
language plpgsql set plan_cache_mode = force_generic_plan set enable_hashjoin = off set enable_mergejoin = off as $$
begin
  return query
  with recursive
  doomed (class, object, member) as (
    select * from belay.objects_at(dropped)
    union
    select classid, objid, objsubid
    from doomed join pg_depend on refclassid = class and refobjid = object and member in (0, refobjsubid)
    where deptype <> 'n'),
  dependent as (
    select d.* from doomed join pg_depend d on refclassid = class and refobjid = object and member in (0, refobjsubid)
    where deptype = 'n'
    union
    select d.* from belay.objects_at(retyped) join pg_depend d on refclassid = class and refobjid = object and refobjsubid = member
    where deptype = 'n' and classid = any ('{pg_rewrite,pg_trigger,pg_policy,pg_proc,pg_attrdef}'::regclass[])),
  -- A view's query, a column's default and a composite's attribute count as what they are part of.
  whole (class, object, member, needed) as (
    select coalesce(part.class, classid), coalesce(part.object, objid), coalesce(part.member, objsubid),
      pg_describe_object(refclassid, refobjid, refobjsubid)
    from dependent
    left join lateral (
      select 'pg_class'::regclass::oid, ev_class, 0 from pg_rewrite where tableoid = classid and oid = objid and ev_type = '1'
      union all
      select 'pg_class'::regclass::oid, adrelid, adnum::integer from pg_attrdef where tableoid = classid and oid = objid
      union all
      select case relkind when 'c' then 'pg_type'::regclass::oid else classid end, case relkind when 'c' then reltype else oid end, 0
      from pg_class where tableoid = classid and oid = objid and relkind not in ('r', 'p', 'f')
    ) part (class, object, member) on true
    where not exists (select from doomed d where d.class = classid and d.object = objid and d.member in (0, objsubid)))
  select concat(belay.object_id(class, object), ' ', member), format('%s depends on %s', pg_describe_object(class, object, member), min(needed))
  from whole
  group by class, object, member;
end
$$;

-- The rights that altering the `present` objects and the `tables`, and making the `returning` ones, would lack.
create or replace function belay.rights_lacking(present jsonb, tables text[], returning_objects jsonb)
returns text[]
language plpgsql set plan_cache_mode = force_generic_plan set enable_hashjoin = off set enable_mergejoin = off as $$
begin
  return (
    with altered (class, object) as (
      select class, object from belay.objects_at(present)
      where not exists (select from pg_depend where classid = class and objid = object and deptype = 'e')
      union
      select 'pg_class'::regclass::oid, to_regclass(name)::oid from unnest(tables) name),
    owned (class, object, owner) as (
      select c.tableoid, c.oid, relowner from altered join pg_class c on c.oid = case class
        when 'pg_class'::regclass then object
        when 'pg_constraint'::regclass then (select conrelid from pg_constraint where oid = object)
        when 'pg_trigger'::regclass then (select tgrelid from pg_trigger where oid = object)
        when 'pg_policy'::regclass then (select polrelid from pg_policy where oid = object)
        when 'pg_rewrite'::regclass then (select ev_class from pg_rewrite where oid = object) end
      union
      select class, object, proowner from altered join pg_proc p on p.tableoid = class and p.oid = object
      union
      select class, object, typowner from altered join pg_type t on t.tableoid = class and t.oid = object
      union
      select class, object, nspowner from altered join pg_namespace n on n.tableoid = class and n.oid = object),
    made (kind, schema) as (
      select address ->> 0, (select oid from pg_namespace where nspname = address #>> '{1,0}')
      from jsonb_array_elements_text(returning_objects) text, lateral (select text::jsonb) parsed (address))
    select array(
      select format('%I does not own %s', current_user, pg_describe_object(class, object, 0)) from owned where not pg_has_role(owner, 'usage')
      union
      select format('%I lacks CREATE on schema %s', maker, schema::regnamespace)
      from made, coalesce(belay.agent_role(), current_user) maker
      where kind in ('table', 'view', 'materialized view', 'sequence', 'index', 'function', 'procedure', 'aggregate')
        and not has_schema_privilege(maker, schema, 'create')
      union
      select format('%I lacks CREATE on the database', maker)
      from made, coalesce(belay.agent_role(), current_user) maker
      where kind = 'schema' and not has_database_privilege(maker, current_database(), 'create')
      order by 1));
end
$$;

-- The same for the role that runs the DDL, which may be the agents', on the tables that it alters and those it refers to.
create or replace function belay.table_rights_lacking(altered text[], referenced text[])
returns text[]
language plpgsql set plan_cache_mode = force_generic_plan set enable_hashjoin = off set enable_mergejoin = off as $$
begin
  return (
    select array(
      select format('%I does not own table %s', runner, name)
      from unnest(altered) name join pg_class on oid = to_regclass(name)
      where not pg_has_role(runner, relowner, 'usage')
      union
      select format('%I lacks REFERENCES on table %s', runner, name)
      from unnest(referenced) name
      where not has_any_column_privilege(runner, to_regclass(name), 'references'))
    from coalesce(belay.agent_role(), current_user) runner);
end
$$;

-- The reasons that belay.violations would give for constraints that the undo drops: those `created`, and those of the
-- `altered` columns and partitions. Nor can a foreign key be judged where the rows of an `unsettled` table are not planned.
create or replace function belay.lifted_violations(created jsonb, altered jsonb, unsettled oid[])
returns jsonb
language sql as $$
  with made as materialized (select * from belay.objects_at(created)),
  gone as (
    select * from pg_constraint c
    where (c.tableoid, c.oid) in (select class, object from made)
      or contype = 'f' and array[conrelid, confrelid] && (unsettled || array(select belay.ancestors(r) from unnest(unsettled) r))),
  lifted (relation, reason) as (
    select unnest(belay.with_descendants(conrelid)), format('its parent in %s is gone (%I)', confrelid::regclass, conname) from gone where contype = 'f'
    union
    select unnest(belay.with_descendants(confrelid)), format('a row of %s refers to it (%I)', conrelid::regclass, conname) from gone where contype = 'f'
    union
    select conrelid, format('it would fail check %I', conname) from gone where contype = 'c'
    union
    select indrelid, format('another row has taken its value in %s', indexrelid::regclass)
    from pg_index
    where (indisunique or indisexclusion) and indexrelid in (
      select object from made where class = 'pg_class'::regclass union select conindid from gone where contype <> 'f')
    union
    select c.oid, case when member = 0 then 'it would fail the bounds of its partition' else format('it would fail NOT NULL on %I', attname) end
    from (table made union select * from belay.objects_at(altered)) changed
    join pg_class c on c.tableoid = class and c.oid = object
    left join pg_attribute on attrelid = object and attnum = member
    where case when member = 0 then relispartition else attnotnull end)
  select coalesce(jsonb_agg(jsonb_build_object('relation', relation::bigint, 'reason', reason)), '[]') from lifted
$$;
