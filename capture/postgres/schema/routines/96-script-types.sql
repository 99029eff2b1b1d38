-- Labels of enums and attributes of composite types. Stored inverses call these by name.

-- The columns of tables whose values can hold one of this type, however deep inside.
create or replace function belay.columns_holding(type oid)
returns table (relation regclass, name name, directly boolean)
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return query
    with recursive holder (oid) as (
      select type
      union
      select coalesce(c.reltype, objid)
      from holder h
      cross join lateral (select * from pg_depend where refclassid = 'pg_type'::regclass and refobjid = h.oid offset 0) d
      left join lateral (select reltype from pg_class where classid = tableoid and oid = objid and objsubid > 0 offset 0) c on true
      where classid = 'pg_type'::regclass or c.reltype <> 0)
    select attrelid::regclass, attname, belay.base_type(atttypid) = type
    from holder h
    cross join lateral (select * from pg_depend where refclassid = 'pg_type'::regclass and refobjid = h.oid offset 0) d
    cross join lateral (select * from pg_attribute where attrelid = objid and attnum = objsubid offset 0) a
    where classid = 'pg_class'::regclass and atttypid = h.oid and (select relkind = 'r' and relpersistence <> 't' from pg_class where oid = attrelid)
    order by attrelid, attnum;
end
$$;

-- Whether a row of the table, called t, meets the condition. Writes that are under way have to end first, but later ones
-- are not kept out for the length of the scan.
create or replace function belay.finds_row(relation regclass, condition text, awaits_writers boolean)
returns boolean
language plpgsql set row_security = off set search_path = pg_catalog, pg_temp as $$
declare
  met boolean;
begin
  if awaits_writers and belay.owns(relation) then
    begin
      execute format('lock table only %s in share mode', relation);
      raise sqlstate 'BL000';
    exception when sqlstate 'BL000' then null;
    end;
  end if;
  if pg_relation_size(relation) = 0 then
    return false;
  end if;
  begin
    if belay.is_undoing() and row_security_active(relation) then
      perform belay.force_row_security(array[relation::oid], false);
    end if;
    execute belay.with_rights_sql(array[relation], format('select exists (select from only %s t where %s)', relation, condition), 'met boolean')
    into met;
    raise sqlstate 'BL000';
  exception when sqlstate 'BL000' then
    return met;
  end;
end
$$;

-- A column that holds a value of the type, or may. Null if there is none.
create or replace function belay.column_storing(type oid, awaits_writers boolean)
returns text
language plpgsql as $$
declare
  used record;
begin
  for used in select * from belay.columns_holding(type) loop
    begin
      -- An older snapshot would miss rows that others have committed since.
      continue when not belay.finds_row(used.relation, format('num_nulls(t.%I) = 0', used.name), awaits_writers)
        and (current_setting('transaction_isolation') = 'read committed' or pg_relation_size(used.relation) = 0);
    exception when insufficient_privilege then null;
    end;
    return format('%s.%I', used.relation, used.name);
  end loop;
  return null;
end
$$;

-- Dropping a composite type's attribute drops it from every stored value.
create or replace function belay.expect_attribute_unused(type regtype, attribute text)
returns void
language sql set search_path = pg_catalog, pg_temp as $$
  select belay.in_the_way(format('%s.%I may hold values in the new attribute %s', relation, name, attribute))
  from belay.columns_holding(type)
  -- Inside an array or another type, any value at all might hold one.
  where belay.note('overwrite') is null
    and belay.finds_row(relation, format('num_nulls((t.%I)%s) = 0', name, case when directly then '.' || attribute end), false)
$$;

-- No copy is kept of a dropped attribute's values, so its drill passes only where there were none. An undo has to look
-- again only if it `reorders`: the attribute gets its place back by dropping and adding those that follow it.
create or replace function belay.expect_type_unstored(type regtype, reorders boolean)
returns void
language sql set search_path = pg_catalog, pg_temp as $$
  select belay.in_the_way(format('%s holds values of %s, and no copy is kept of their attributes', holder, type))
  from (select belay.column_storing(type, true) where reorders or not belay.is_undoing() offset 0) c (holder)
  where holder is not null
$$;

-- Older images know a label by the OID that it first had. `oids` gives them by label.
create or replace function belay.note_labels_return(type regtype, in_lineage text, oids jsonb)
returns void
language sql as $$
  insert into belay.returned_column
  select belay.lineage(), oid, 0, belay.column_origin(in_lineage, (oids ->> enumlabel::text)::oid, 0)
  from pg_enum
  where enumtypid = type and oids ? enumlabel::text and in_lineage = belay.lineage()
  on conflict do nothing
$$;

create or replace function belay.labels_of(type oid)
returns text[]
language sql stable as $$
  select array(select enumlabel::text from pg_enum where enumtypid = type order by enumsortorder)
$$;

-- A default, check, view, index or partition that names one of the labels. Null if there is none.
create or replace function belay.definition_naming(type regtype, labels text[])
returns text
language sql as $$
  with dependent as materialized (
    select * from belay.dependents(belay.object_id('pg_type'::regclass, type)), belay.addresses(array[id]) where object <> type),
  definition (what, text) as (
    select pg_describe_object(class, object, 0), concat(r ->> 'create', r #>> '{properties,default,value}')
    from jsonb_array_elements(belay.recipes(array(select id from dependent where number = 0))) r, belay.addresses(array[r ->> 'id'])
    union all
    select 'the default of ' || pg_describe_object(class, object, number), pg_get_expr(adbin, adrelid)
    from dependent join pg_attrdef on adrelid = object and adnum = number
    union all
    -- A bound is printed without its type.
    select pg_describe_object(c.tableoid, c.oid, 0), regexp_replace(pg_get_expr(relpartbound, c.oid), $re$'(?:[^']|'')*'$re$, '\&::' || replace(type::text, '\', '\\'), 'g')
    from dependent join pg_partitioned_table on partrelid = object and number = any (partattrs::int2[])
    join pg_inherits on inhparent = object join pg_class c on c.oid = inhrelid)
  select min(what)
  from definition, regexp_matches(text, $re$'((?:[^']|'')*)'(?:::((?:"(?:[^"]|"")*"|[\w.$])+)(\[\])?)?$re$, 'g') constant,
    replace(constant[1], '''''', '''') value
  where case when constant[2] is distinct from type::text then false
    when constant[3] is null then value = any (labels) else value::text[] && labels end
$$;

-- A dry run passes over a table that it could read only by locking it.
create or replace function belay.expect_labels_unused(type regtype, labels text[])
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  used record;
  holder text;
begin
  if belay.note('overwrite') is not null then
    return;
  end if;
  holder := belay.definition_naming(type, labels);
  for used in select * from belay.columns_holding(type) where belay.is_undoing() or not row_security_active(relation) loop
    exit when holder is not null;
    if belay.finds_row(used.relation, case
        when used.directly then format('t.%I::%s = any (%L::%2$s[])', used.name, type, labels)
        else format($sql$jsonb_path_exists(to_jsonb(t.%I), 'strict $.** ? (@ == $labels[*])', %L)$sql$, used.name, jsonb_build_object('labels', labels)) end,
      belay.is_undoing())
    then
      holder := format('%s.%I', used.relation, used.name);
    end if;
  end loop;
  if holder is not null then
    perform belay.in_the_way(format('%s uses the label %s of %s', holder, belay.list_labels(labels, ' or '), type));
  end if;
end
$$;

create or replace function belay.list_labels(labels text[], joint text default ', ')
returns text
language sql immutable as $$
  select string_agg(quote_literal(label), joint order by n) from unnest(labels) with ordinality l (label, n)
$$;

-- Why an enum is not to be rebuilt, or null. A rebuild locks its tables while it rewrites them.
create or replace function belay.why_not_rebuilt(type regtype)
returns text
language sql as $$
  select coalesce(belay.remake_obstacle(id), (
    select format('the tables that use it take %s', pg_size_pretty(sum(pg_total_relation_size(relation))))
    from unnest(belay.relations_remade(id)) relation
    having sum(pg_total_relation_size(relation)) > 16 * 1024 * 1024))
  from belay.object_id('pg_type'::regclass, type) id
$$;

-- What the plan says of the way in which labels go, or else come back.
create or replace function belay.labels_note(type regtype, labels text[], removes boolean, why_not_rebuilt text)
returns text
language sql as $$
  select case
    when why_not_rebuilt is null then concat(
      format('%s is rebuilt %s %s', type, case when removes then 'without' else 'with' end, belay.list_labels(labels)),
      ', which locks ' || nullif(array_to_string(belay.relations_remade(belay.object_id('pg_type'::regclass, type))::regclass[], ', '), ''),
      '. The application''s prepared statements that use the type fail once, with 0A000, and have to be prepared again')
    when removes then format('%s is not rebuilt, since %s. It keeps %s under another name, so that the migration can run again',
      type, why_not_rebuilt, belay.list_labels(labels)) end
$$;

-- For a dry run.
create or replace function belay.foresee_removal(type regtype, labels text[])
returns text
language sql as $$
  select belay.labels_note(type, labels, true, belay.why_not_rebuilt(type))
$$;

-- Returns why it did not, and then nothing has changed.
create or replace function belay.rebuild_enum(type regtype, labels text[])
returns text
language plpgsql as $$
declare
  id text := belay.object_id('pg_type'::regclass, type);
  obstacle text := belay.why_not_rebuilt(type);
  name text := (select typname from pg_type where oid = type);
begin
  if obstacle is not null then
    return obstacle;
  end if;
  perform belay.remake(id, jsonb_build_object(id,
    jsonb_build_object('create', format('create type %s as enum (%s)', type, belay.list_labels(labels)))));
  -- A session that has run a PL/pgSQL function knows its variables' types by OID, until the function is altered.
  perform belay.run_script(jsonb_build_array(coalesce(
    jsonb_agg(jsonb_build_object('sql', format('alter function %s cost %s', p.oid::regprocedure, procost))), '[]')))
  from pg_proc p
  where p.oid >= 16384 and pronamespace <> 'belay'::regnamespace and prokind = 'f'
    and prolang = (select oid from pg_language where lanname = 'plpgsql')
    and (strpos(lower(prosrc), lower(name)) > 0 or prosrc ~* '%type\M');
  return null;
exception
  when lock_not_available or deadlock_detected or serialization_failure then raise;
  when others then return sqlerrm;
end
$$;

-- Renaming a label out of the way locks no table and is always possible, so that is the way which a drill tries.
create or replace function belay.remove_labels(type regtype, labels text[])
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  type_name text := type;
  obstacle text;
  label record;
begin
  labels := array(select l from unnest(labels) l where l = any (belay.labels_of(type)));
  if belay.is_undoing() and labels <> '{}' then
    obstacle := belay.rebuild_enum(type, array(select l from unnest(belay.labels_of(type)) l where l <> all (labels)));
    perform belay.tell(belay.labels_note(type_name::regtype, labels, true, obstacle));
    if obstacle is null then
      return;
    end if;
    perform belay.expect_labels_unused(type, labels);
  end if;
  for label in select oid, enumlabel from pg_enum where enumtypid = type and enumlabel = any (labels) loop
    execute format('alter type %s rename value %L to %L', type, label.enumlabel,
      format('%s (undone %s)', left(label.enumlabel, case when octet_length(label.enumlabel) > 43 then 10 else 43 end), label.oid));
  end loop;
end
$$;

-- For a redo. It prefers a rebuild too, since a transaction cannot use a label that it has added with ADD VALUE.
create or replace function belay.restore_labels(type regtype, wanted text[])
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  type_name text := type;
  present text[] := belay.labels_of(type);
  missing text[] := array(select l from unnest(wanted) l where l <> all (present));
  place integer;
begin
  if missing = '{}' then
    return;
  elsif present <@ wanted and belay.rebuild_enum(type, wanted) is null then
    perform belay.tell(belay.labels_note(type_name::regtype, missing, false, null));
    return;
  end if;
  for place in reverse cardinality(wanted)..1 loop
    execute format('alter type %s add value if not exists %L%s', type, wanted[place], ' before ' || quote_literal(wanted[place + 1]));
  end loop;
end
$$;
