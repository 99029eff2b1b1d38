-- Postgres cannot take away an enum's label, a view's column, a parameter's default or an index's parent. The object is made again instead,
-- and so is all that depends on it at that moment.

-- A drill runs in the agent's transaction, where it may not lock what an undo may.
create or replace function belay.is_undoing()
returns boolean
language sql stable as $$
  select coalesce(current_setting('belay.capture', true) = 'own', false)
$$;

-- A note for the plan of the undo that is running.
create or replace function belay.tell(message text)
returns void
language sql as $$
  select belay.set_note('told', (coalesce(belay.note('told'), '[]')::jsonb || to_jsonb(message))::text)
$$;

create or replace function belay.take_told()
returns jsonb
language plpgsql as $$
declare
  told jsonb := belay.note('told');
begin
  if told is not null then
    perform belay.set_note('told', null);
  end if;
  return coalesce(told, '[]');
end
$$;

-- The object, and all that DROP … CASCADE would take with it. A table's column has its `number`, and is `retyped`
-- unless only its default would go.
create or replace function belay.dependents(root text)
returns table (id text, number integer, retyped boolean)
language plpgsql stable set jit = off as $$
begin
  return query
    with recursive reached (class, object, member) as (
      select class, object, 0 from belay.addresses(array[root])
      union
      select next.class, next.object, case
        when next.member > 0 and (select relkind in ('r', 'p', 'f') from pg_class where oid = next.object) then next.member else 0 end
      from reached r, lateral (
        select classid, objid, objsubid from pg_depend
        where refclassid = r.class and refobjid = r.object and r.member in (0, refobjsubid)
        union all
        -- A part brings its whole: a view by its rule, a table by its partition key, an extension by a member.
        select refclassid, refobjid, refobjsubid from pg_depend
        where classid = r.class and objid = r.object and objsubid = r.member and deptype in ('i', 'e')
      ) next (class, object, member)),
    found (id, number, retyped) as (
      select belay.relation_id(object), member, true from reached where class = 'pg_class'::regclass
      union all
      select belay.relation_id(adrelid), adnum, false
      from reached, lateral (select * from pg_attrdef where oid = object offset 0) d
      where class = 'pg_attrdef'::regclass
      union all
      select belay.object_id(class, object), 0, true
      from reached
      where case class::regclass::text
        when 'pg_class' then false
        when 'pg_attrdef' then false
        when 'pg_type' then (select typrelid = 0 and typarray <> 0 from pg_type where oid = object)
        when 'pg_rewrite' then (select rulename <> '_RETURN' from pg_rewrite where oid = object)
        when 'pg_trigger' then (select not tgisinternal from pg_trigger where oid = object)
        else true end)
    select f.id, f.number, bool_or(f.retyped) from found f group by 1, 2;
end
$$;

-- The tables and views that making an object again locks against everyone.
create or replace function belay.relations_remade(root text)
returns oid[]
language sql stable as $$
  select array(
    select distinct c.oid
    from belay.dependents(root), belay.addresses(array[id])
    join pg_class c on c.oid = case class::regclass::text
      when 'pg_class' then coalesce((select indrelid from pg_index where indexrelid = object), object)
      when 'pg_constraint' then (select conrelid from pg_constraint where oid = object)
      when 'pg_trigger' then (select tgrelid from pg_trigger where oid = object)
      when 'pg_policy' then (select polrelid from pg_policy where oid = object)
      when 'pg_rewrite' then (select ev_class from pg_rewrite where oid = object) end
    where relpersistence <> 't'
    order by 1)
$$;

-- What is known beforehand to keep an object from being made again, or null.
create or replace function belay.remake_obstacle(root text)
returns text
language sql stable as $$
  select min(case
    when class = 'pg_extension'::regclass then format('%s is involved', pg_describe_object(class, object, 0))
    when number = 0 and relkind in ('r', 'p', 'f') then format('the definition of table %s rests on it', object::regclass)
    when attgenerated <> '' then format('the generated column %s.%I rests on it', object::regclass, attname)
    when not pg_has_role(coalesce(belay.agent_role(), current_user), relowner, 'usage')
      then format('%s belongs to another role', object::regclass) end)
  from belay.dependents(root), belay.addresses(array[id])
  left join pg_class c on c.tableoid = class and c.oid = object
  left join lateral (select * from pg_attribute where attrelid = c.oid and attnum = number) a on true
$$;

-- The statements that give a newly made object these properties. Rights come after the owner, who hands them over.
create or replace function belay.property_statements(properties jsonb)
returns table (stage integer, statement text)
language sql immutable as $$
  select case p ->> 'stage' when 'grants' then 8 when 'refresh' then 9 else 7 end, concat_ws('; ',
    case when not p ? 'bracketed' then p ->> 'revoke' || nullif(array_to_string(belay.texts(p -> 'holders'), ', '), '') || ' cascade' end,
    p ->> 'sql')
  from jsonb_each(properties) e (name, p)
  where p -> 'usual' = 'false'
$$;

-- Stages up to 3 take the objects away, and the later ones bring them back. Columns hold their values as text between.
create or replace function belay.remake_statements(root text, recipes jsonb)
returns table (stage integer, statement text)
language sql as $$
  with recipe as (
    select r, r ->> 'stage' in ('types', 'domain checks') as is_type, n
    from jsonb_array_elements(recipes) with ordinality e (r, n)
    -- A NOT NULL constraint follows its column.
    where r ->> 'identity' is null),
  stored as (
    select a, retyped, format('alter table %s alter column %I', object::regclass, attname) as alteration
    from belay.dependents(root), belay.addresses(array[id]), belay.columns(object) a
    where attnum = number)
  select stage, statement from (
    select case when r ->> 'stage' = 'types' then 3 else 1 end, -n, r ->> 'drop' from recipe
    union all
    select 1, 0, format('alter table only %s alter column %I drop default', (a).attrelid::regclass, (a).attname) from stored
    union all
    select 2, 0, format('%s type text using belay.text_of(%I)', alteration, (a).attname) from stored where retyped and (a).attinhcount = 0
    union all
    select case when is_type then 4 else 6 end, n, coalesce(r ->> 'createAlone', r ->> 'create') from recipe
    union all
    select 5, 0, format('%s type %3$s%4$s using %2$I::%3$s', alteration, (a).attname, format_type((a).atttypid, (a).atttypmod),
      belay.collate_sql((a).attcollation, (a).atttypid))
    from stored where retyped and (a).attinhcount = 0
    union all
    select 7, n, r #>> '{parentIndex,attach}' from recipe
    union all
    select p.stage, n, p.statement
    from recipe, lateral (
      select r -> 'properties'
      union all select value -> 'properties' from jsonb_each(r -> 'columns')
      union all select value -> 'properties' from jsonb_array_elements(nullif(r -> 'attributes', 'null'))) own (properties),
      belay.property_statements(properties) p
    union all
    select p.stage, 0, p.statement
    from stored, belay.property_statements(
      (select jsonb_object_agg(key, value) from jsonb_each(belay.column_properties(a)) where key in ('default', 'storage', 'compression'))) p
    union all
    -- A change of type forgets the column's statistics.
    select distinct 9, 0, format('analyze %s', (a).attrelid::regclass) from stored where retyped
  ) statements (stage, n, statement)
  where statement <> ''
  order by stage, n
$$;

-- By new id, the id that each object had before this step made it again.
create or replace function belay.remade()
returns jsonb
language plpgsql stable as $$
begin
  return coalesce(belay.note('remade in ' || belay.note('step')), '{}');
end
$$;

-- `edits` has, by id, the parts of recipes that are to differ. Everything else has to come back as it was.
create or replace function belay.remake(root text, edits jsonb)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  failure text := belay.remake_obstacle(root);
  before jsonb := belay.fingerprints(array(select distinct id from belay.dependents(root)));
  earlier jsonb := belay.remade();
  after jsonb;
  scripts jsonb[];
  script jsonb;
  failed jsonb;
begin
  if failure is not null then
    raise exception '%', failure;
  end if;
  scripts := array(
    select jsonb_agg(items order by stage)
    from (
      select stage, jsonb_agg(jsonb_build_object('sql', statement) order by n) as items
      from belay.remake_statements(root, (
        select jsonb_agg(r || coalesce(edits -> (r ->> 'id'), '{}') order by coalesce((r -> 'depth')::integer, 0) desc, n)
        from jsonb_array_elements(belay.recipes(array(select id from belay.dependents(root) where number = 0))) with ordinality e (r, n))
      ) with ordinality s (stage, statement, n)
      group by stage) stages
    group by stage > 3 order by stage > 3);

  foreach script in array scripts loop
    failed := belay.run_script(script) -> 0;
    if failed is not null then
      raise exception '%, in: %', failed ->> 'error', left(failed ->> 'sql', 200);
    end if;
  end loop;

  after := belay.fingerprints(belay.find_objects((select jsonb_agg(address) from jsonb_object_keys(before) address)));
  select was ->> 'label' into failure from jsonb_each(before) b (address, was)
  where not edits ? (was ->> 'id') and was -> 'digest' is distinct from after -> address -> 'digest'
    and (was -> 'likeness' = after -> address -> 'likeness') is not true;
  if failure is not null then
    raise exception '% would not come back as it was', failure;
  end if;

  perform belay.set_note('remade in ' || belay.note('step'), (earlier || coalesce(
    jsonb_object_agg(after -> address ->> 'id', coalesce(earlier -> (was ->> 'id'), was -> 'id')), '{}'))::text)
  from jsonb_each(before) b (address, was)
  where after -> address -> 'id' <> was -> 'id';
end
$$;

-- Stored inverses call the rest by name.

create or replace function belay.restore_routine(routine regprocedure, definition text)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  perform belay.run_script_item(definition);
exception when invalid_function_definition then
  perform belay.remake(id, jsonb_build_object(id, jsonb_build_object('create', definition)))
  from belay.object_id('pg_proc'::regclass, routine) id;
end
$$;

-- Their entries may have been computed by the definition that has just gone.
create or replace function belay.reindex_callers(routine regprocedure)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  perform belay.run_script_item('reindex index ' || index) from belay.indexes_calling(routine) index where belay.is_undoing();
end
$$;

create or replace function belay.remake_view(view regclass, definition text, width integer)
returns void
language sql set search_path = pg_catalog, pg_temp as $$
  select belay.remake(id, jsonb_build_object(id, jsonb_build_object('create', definition, 'columns', (
    select coalesce(jsonb_object_agg(key, value), '{}')
    from jsonb_each(belay.relation_recipe(view) -> 'columns') where key::integer <= width))))
  from belay.relation_id(view) id
$$;

-- Takes indexes of one partitioned index off their parents. Each stands alone afterwards, with any constraint that it
-- belongs to. `partitioned` tells a dry run which tables that is about.
create or replace function belay.detach_indexes(partitioned regclass, names text[])
returns void
language sql set search_path = pg_catalog, pg_temp as $$
  select belay.remake(belay.relation_id(pg_partition_root(child)), jsonb_object_agg(id, '{"parentIndex": null}'::jsonb))
  from unnest(names) name, to_regclass(name) child, lateral (
    select belay.relation_id(child)
    union all
    select belay.object_id(refclassid, refobjid) from pg_depend where classid = 'pg_class'::regclass and objid = child and deptype = 'i'
  ) changing (id)
  where exists (select from pg_inherits where inhrelid = child)
  group by pg_partition_root(child)
$$;
