-- Before a statement whose form shows what it changes, in place of a rehearsal.

-- Brings objects into the open change's scope, and of a table these columns. It describes what is new to the scope.
create or replace function belay.widen_change(ids text[], names name[])
returns jsonb
language plpgsql as $$
declare
  change constant jsonb := belay.open_change();
  fresh constant text[] := array(select unnest(ids) except select unnest(belay.texts(change -> 'scope')));
  described constant text[] := case when names = '{}' then fresh else ids end;
  unnamed constant text[] := belay.column_stamps(described, names);
  left_alone text[] := belay.texts(change -> 'leftAlone');
begin
  if described = fresh then
    left_alone := left_alone || unnamed;
  else
    left_alone := array(
      select unnest(left_alone || belay.column_stamps(fresh))
      except (select unnest(belay.column_stamps(ids)) except select unnest(unnamed)));
  end if;
  perform belay.set_note('open_change', (change || jsonb_build_object(
    'scope', belay.texts(change -> 'scope') || fresh, 'leftAlone', left_alone))::text);
  return belay.snapshot(described, unnamed);
end
$$;

-- The statement is on its way, since the table took additions a moment ago. Null means that it no longer does.
create or replace function belay.begin_addition(request jsonb)
returns jsonb
language plpgsql as $$
declare
  path constant name[] := belay.texts(request -> 'path');
  relation constant oid := (belay.describe_matches(request -> 'table', path))[1];
begin
  if not belay.takes_additions(relation, '{}') then
    return 'null';
  end if;
  execute format('lock table only %s in %s mode', relation::regclass,
    case when request ? 'newTrigger' then 'share row exclusive' else 'access exclusive' end);
  if belay.describe_matches(request -> 'table', path) <> array[relation] or not belay.takes_additions(relation, belay.texts(request -> 'columnTypes')) then
    return 'null';
  end if;
  if request ? 'newTrigger' then
    -- Unlike a query, this sees the newest catalog from an older snapshot too.
    return case when belay.find_objects(jsonb_build_array(jsonb_build_array('trigger',
      (pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names || (request ->> 'newTrigger'), '{}'::text[])::text)) = '{}'
      then belay.snapshot('{}') else 'null' end;
  end if;
  return belay.widen_change(array[belay.object_id('pg_class'::regclass, relation)], '{}');
end
$$;

-- What a statement with these subjects changes, and for each the table or view that it belongs to.
create or replace function belay.objects_named(subjects jsonb, search_path name[])
returns table (id text, doomed boolean, relation oid)
language plpgsql as $$
declare
  subject jsonb;
  ids text[];
begin
  for subject in select jsonb_array_elements(subjects) loop
    doomed := subject ->> 'op' = 'drop';
    if doomed and subject ? 'member' then
      ids := array(
        select belay.object_id(m.class, m.id)
        from belay.describe_addresses(subject, search_path) a, belay.describe_member(a.id, subject -> 'member') m);
    else
      ids := array(select belay.object_id(a.class, a.id) from belay.describe_addresses(subject, search_path) a);
    end if;
    if doomed then
      ids := array(select d.id from unnest(ids) root, belay.dependents(root) d);
    end if;
    return query
      select belay.object_id(class, object), doomed, case class
        when 'pg_class'::regclass then coalesce((select indrelid from pg_index where indexrelid = object), object)
        -- Dropping a NOT NULL constraint alters its column.
        when 'pg_constraint'::regclass then (select conrelid from pg_constraint where oid = object and contype <> 'n')
        when 'pg_trigger'::regclass then (select tgrelid from pg_trigger where oid = object) end
      from belay.addresses(ids);
  end loop;
end
$$;

-- Locks what the statement will lock, and describes what it will change or drop. Null if it needs a rehearsal after all.
create or replace function belay.begin_alteration(request jsonb)
returns jsonb
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  path constant name[] := belay.texts(request -> 'path');
  names constant name[] := belay.texts(request -> 'columns');
  change constant jsonb := belay.open_change();
  is_comment constant boolean := request -> 'isComment';
  ids text[];
  doomed text[];
  relations oid[];
  locked oid[] := '{}';
  is_plain boolean;
  statement text;
begin
  -- Whoever held a lock that it waited for may have changed what the names mean, so it looks again.
  loop
    select coalesce(array_agg(distinct id), '{}'), coalesce(array_agg(id) filter (where o.doomed), '{}'),
      coalesce(array_agg(distinct relation) filter (where relation is not null), '{}'),
      coalesce(bool_and(case when class = 'pg_proc'::regclass then not o.doomed else coalesce(
        case relkind when 'r' then not (o.doomed and object = relation) when 'v' then not is_comment end and relpersistence <> 't'
          and relnamespace <> 'belay'::regnamespace and relation >= 16384
          and pg_has_role(session_user, relowner, 'usage') and not belay.has_relatives(relation), false) end), true)
    into ids, doomed, relations, is_plain
    from belay.objects_named(request -> 'subjects', path) o
    cross join belay.addresses(array[id])
    left join lateral (select * from pg_class where oid = relation offset 0) c on true;
    if not is_plain then
      return 'null';
    end if;
    exit when relations <@ locked;
    -- LOCK on a view would take its tables too. A change that changes nothing takes the view alone.
    for statement in
      select case when relkind = 'v' then format('alter view %s owner to %s', oid::regclass, relowner::regrole)
        else format('lock table only %s in %s mode', oid::regclass,
          case when is_comment then 'share update exclusive' else 'access exclusive' end) end
      from pg_class where oid = any (relations) and oid <> all (locked)
      order by oid
    loop
      perform belay.run_own_ddl(statement);
    end loop;
    locked := locked || relations;
  end loop;

  -- Its expression may name a column that this step has renamed.
  if names <> '{}' and exists (select from pg_attribute where attrelid = any (relations) and attname = any (names) and attgenerated <> '') then
    return 'null';
  end if;
  -- From Postgres 18 on, NOT NULL is a constraint. Renaming its column changes only how it reads.
  ids := ids || array(
    select belay.object_id(tableoid, oid) from pg_constraint
    where names <> '{}' and request -> 'isRenaming' = 'false' and conrelid = any (relations) and contype = 'n'
      and (select attname = any (names) from pg_attribute where attrelid = conrelid and attnum = conkey[1]));
  -- What this step has made is described at its end, as new.
  if exists (
    select from belay.addresses(ids)
    where (object::bigint - (change ->> 'firstOid')::bigint) & 4294967295 < 16777216 and not change -> 'scope' ? belay.object_id(class, object))
  then
    return 'null';
  end if;
  return belay.widen_change(ids, names) || jsonb_build_object('doomed', doomed);
end
$$;
