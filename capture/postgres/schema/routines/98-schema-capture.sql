-- The server's side of capturing one schema change. `schema/capture.ts` calls these in order.

-- Runs the statement as the agent and rolls it back, to learn what it will touch.
create or replace function belay.rehearse(packed bytea)
returns bytea
language plpgsql set client_min_messages = error as $$
declare
  request jsonb := belay.unpack(packed);
  start jsonb := belay.schema_call(pg_catalog.jsonb_set(request, '{task}', '"start"'));
  seen jsonb;
begin
  begin
    execute pg_catalog.jsonb_extract_path_text(request, 'sql');
    seen := belay.schema_call(pg_catalog.jsonb_set(pg_catalog.jsonb_concat(request, start), '{task}', '"observe"'));
    raise sqlstate 'BL000';
  exception
    when sqlstate 'BL000' then null;
    when lock_not_available or deadlock_detected or serialization_failure then raise;
    -- The real statement will most likely fail too, with an error that is the client's own.
    when others then return 'null';
  end;
  return belay.pack(belay.schema_call(pg_catalog.jsonb_set(pg_catalog.jsonb_concat(request, seen), '{task}', '"compare"')));
end
$$;

-- Inside the rehearsal, once the statement has run.
create or replace function belay.observe_rehearsal(request jsonb)
returns jsonb
language plpgsql as $$
declare
  catalogs constant text[] := belay.moved_catalogs(request -> 'counters');
  reach constant text[] := belay.within_reach(catalogs, (request -> 'locksAll')::boolean);
  -- The transaction may hold many more locks, from its earlier statements.
  seen constant record := belay.stamps_in_subtransaction(reach, catalogs, (request ->> 'xid')::xid);
  exclusive constant oid[] := array(select belay.exclusive_locks());
begin
  return (
    select jsonb_build_object(
      'catalogs', catalogs, 'reach', reach, 'stamps', seen.stamps, 'writes', request -> 'writes',
      'locked', coalesce(jsonb_object_agg(relation, relkind is not null), '{}'),
      'altered', coalesce(jsonb_object_agg(id, relation = any (exclusive)) filter (where altered), '{}'),
      'shapes', coalesce(jsonb_object_agg(relation, belay.table_shape(relation)) filter (
        where relkind in ('r', 'm') and relpersistence <> 't'
          and (id = any (seen.written) or to_jsonb(belay.rows_counted(relation)) <> coalesce(request -> 'writes' -> relation::text, '0'))), '{}'))
    from belay.write_locks()
    cross join belay.object_id('pg_class'::regclass, relation) id
    left join lateral (select relkind, relpersistence from pg_class where oid = relation offset 0) c on true);
end
$$;

-- Once it has been rolled back: what differs from what `belay.observe_rehearsal` saw.
create or replace function belay.compare_rehearsal(request jsonb)
returns jsonb
language plpgsql as $$
declare
  touched constant text[] := belay.differing(request -> 'stamps', belay.stamps(belay.texts(request -> 'reach'), belay.texts(request -> 'catalogs')))
    -- REFRESH … CONCURRENTLY leaves the catalog as it was.
    || array(
      select belay.object_id('pg_class'::regclass, key::oid) from jsonb_each(request -> 'shapes')
      where value ->> 'kind' = 'm' and value -> 'writes' <> coalesce(request -> 'writes' -> key, '0'));
  scope constant text[] := belay.lasting(touched);
begin
  return request - '{key,task,sql,stamps,locked}'::text[] || jsonb_build_object('touched', touched, 'scope', scope,
    'tampers', belay.lasting(array(select unnest(touched) except select unnest(scope)), 'belay') <> '{}',
    -- Values are lost only by a table that is gone or has a new shape, and never without a lock against writers.
    'shapesBefore', (
      select coalesce(jsonb_agg(belay.table_shape(object)), '[]')
      from belay.addresses(scope), lateral (select relkind from pg_class where oid = object offset 0) c
      where class = 'pg_class'::regclass and relkind in ('r', 'm')
        and (request -> 'shapes' ? object::text or request -> 'locked' -> object::text = 'false')));
end
$$;

create or replace function belay.snapshot(ids text[], left_out text[] default '{}', made text[] default '{}')
returns jsonb
language plpgsql as $$
begin
  if ids = '{}' then
    return '{"recipes": [], "fingerprints": {}}';
  end if;
  return jsonb_build_object('recipes', belay.recipes(ids, left_out, made), 'fingerprints', belay.fingerprints(ids, left_out));
end
$$;

-- Where the change began, what has been described, and which columns were not. The server keeps this, so that the gateway
-- can send one call behind another.
create or replace function belay.open_change()
returns jsonb
language sql stable as $$
  select belay.note('open_change')::jsonb
$$;

-- Keeps others' writes out of tables whose rows are about to be saved, then describes the objects as they stand.
create or replace function belay.begin_schema_change(request jsonb)
returns jsonb
language plpgsql as $$
declare
  relation regclass;
  statement text;
  first_oid oid;
begin
  for relation in
    select c.oid from pg_class c where c.oid = any (belay.texts(request -> 'lock')::oid[]) and relkind = 'r' order by 1
  loop
    execute format('lock table only %s in %s mode', relation,
      case when request -> 'altered' -> belay.relation_id(relation) = 'true' then 'access exclusive' else 'share row exclusive' end);
    perform belay.note_others_writes(relation);
  end loop;
  -- LOCK does not take a sequence. These change nothing, and take the same lock as the statement will.
  for statement in
    select format('alter sequence %s %s', c.oid::regclass,
      case when exclusive::boolean then 'owner to ' || relowner::regrole else 'start with ' || seqstart end)
    from jsonb_each(request -> 'altered') a (id, exclusive), belay.addresses(array[id])
    join pg_class c on c.oid = object
    join pg_sequence on seqrelid = object
    where class = 'pg_class'::regclass and request -> 'scope' ? id and pg_has_role(relowner, 'usage')
    order by c.oid
  loop
    perform belay.run_own_ddl(statement);
  end loop;
  if request ? 'watch' and coalesce(request #> '{watch,catalogs}' = '["pg_index"]', true) then
    perform belay.note_unready_indexes();
  end if;
  perform belay.set_note('step', request ->> 'step');
  first_oid := belay.next_oid();
  perform belay.set_note('open_change', jsonb_build_object(
    'firstOid', first_oid, 'counters', belay.catalog_counters(), 'scope', request -> 'scope', 'leftAlone', request -> 'leftAlone')::text);
  return belay.snapshot(belay.texts(request -> 'scope'), belay.texts(request -> 'leftAlone')) || jsonb_build_object(
    'tx', belay.this_transaction()::text, 'lineage', belay.lineage(), 'objections', belay.index_objections(),
    'seesAllRows', current_setting('transaction_isolation') in ('read committed', 'read uncommitted'),
    'watch', belay.begin_watch(request -> 'watch'));
end
$$;

-- What the statement could reach in its rehearsal, as it stands now. With no rehearsal, all that is within reach already.
create or replace function belay.begin_watch(watch jsonb)
returns jsonb
language plpgsql strict as $$
declare
  catalogs constant text[] := coalesce(belay.texts(watch -> 'catalogs'), belay.followed_catalogs());
  reach constant text[] := coalesce(belay.texts(watch -> 'reach'), belay.within_reach(belay.moved_catalogs('{}'), false));
begin
  return watch || jsonb_build_object(
    'catalogs', catalogs, 'reach', reach, 'stamps', belay.stamps(reach, catalogs), 'deletions', belay.catalog_deletions());
end
$$;

-- The objects that the real statement changed, though it did not make them and its rehearsal had left them alone.
-- Another session may have changed the catalog meanwhile; that is left out.
create or replace function belay.end_watch(watch jsonb, moved text[], made text[], first_oid oid, last_oid oid)
returns text[]
language plpgsql strict as $$
declare
  catalogs constant text[] := belay.texts(watch -> 'catalogs');
  reach constant text[] := belay.texts(watch -> 'reach');
  locked constant text[] := belay.locked_objects();
  changed constant text[] := array(
    select unnest(belay.differing(watch -> 'stamps', belay.stamps(reach, catalogs))) except select unnest(belay.texts(watch -> 'touched')));
  newly_locked constant text[] := array(select unnest(locked) except select unnest(reach));
  beyond constant text[] := array(
    select unnest(belay.with_parts(newly_locked, moved) || belay.written_without_lock(moved, (watch -> 'locksAll')::boolean))
    except select unnest(reach || made));
  -- There is no earlier stamp of these, and a row that is gone leaves no other trace.
  suspect constant text[] := array(
    select belay.object_id(class, object) from belay.addresses(newly_locked)
    where (object::bigint - first_oid::bigint) & 4294967295 > (last_oid::bigint - first_oid::bigint) & 4294967295
      and belay.catalog_deletions() > (watch -> 'deletions')::bigint);
begin
  return array(
    select coalesce(pg_describe_object(class, object, 0), 'an object that is gone')
    from belay.addresses(belay.own_among(changed || beyond, moved) || suspect || array(select unnest(changed) intersect select unnest(locked)))
    union
    select 'catalog ' || catalog from unnest(moved) catalog where catalog <> all (catalogs) and catalog = any (belay.followed_catalogs()));
end
$$;

-- The objects as the real statement left them.
create or replace function belay.end_schema_change(request jsonb)
returns jsonb
language plpgsql as $$
declare
  change constant jsonb := belay.open_change();
  first_oid constant oid := change ->> 'firstOid';
  moved constant text[] := belay.moved_catalogs(change -> 'counters');
  last_oid oid;
  made text[];
  ids text[];
  namesakes text[] := '{}';
  replaced text[] := '{}';
  relation oid;
  suspects oid[];
  state jsonb;
begin
  -- ALTER DOMAIN can leave cache messages that only a write flushes, and until then no subtransaction can run DDL.
  insert into belay.saved_row select * from belay.saved_row where false;

  last_oid := belay.next_oid();
  made := belay.made_between(first_oid, last_oid, moved);
  -- Routines are found by name alone, and nothing locks a name: someone may have made one just before it was replaced.
  if request -> 'routines' <> '[]' then
    namesakes := array(select id from belay.objects_named(request -> 'routines', belay.texts(request -> 'path')));
    replaced := belay.own_among(namesakes, '{pg_proc}');
    namesakes := array(select unnest(namesakes) except select unnest(replaced));
  end if;
  ids := array(select unnest(belay.texts(change -> 'scope') || belay.lasting(made)) except select unnest(namesakes));
  state := belay.snapshot(ids, belay.texts(change -> 'leftAlone'), made) || jsonb_build_object(
    'namesakes', namesakes, 'unfollowed', belay.unfollowed_among(moved), 'tampers', belay.lasting(made, 'belay') <> '{}',
    'openKeys', belay.open_keys(), 'objections', belay.index_objections(),
    'unexpected', belay.end_watch(nullif(request -> 'watch', 'null'), moved, made, first_oid, last_oid) || array(
      select pg_describe_object(class, object, 0) from belay.addresses(replaced) where belay.object_id(class, object) <> all (ids || made)));

  -- New tables, and those whose triggers the statement switched off, before anything else can write to them. No one else
  -- can arm a table that this transaction has locked. Arming keeps writers out, so it is only for those.
  -- An undo switches none off, and may hold thousands of locks.
  if belay.is_undoing() then
    suspects := array(select object from belay.addresses(made) where class = 'pg_class'::regclass);
  else
    suspects := array(select l.relation from belay.write_locks() l where altered);
  end if;
  for relation in
    select t.oid from unnest(suspects) suspect, lateral (select * from belay.user_tables() where oid = suspect offset 0) t
    where pg_has_role(relowner, 'usage') and case when belay.object_id('pg_class'::regclass, t.oid) = any (ids)
      then not belay.is_armed(t.oid)
      else not belay.seems_armed(t.oid) end
  loop
    perform belay.arm(relation);
    ids := ids || belay.object_id('pg_class'::regclass, relation);
  end loop;
  return state || jsonb_build_object('ids', ids);
end
$$;

-- Saves some of a table's cells, takes digests of others, and says which retyped columns really changed their values.
create or replace function belay.save_table(job jsonb)
returns jsonb
language plpgsql as $$
declare
  bytes bigint := 0;
  saved jsonb;
begin
  if job ? 'names' then
    bytes := belay.save_rows(job -> 'source', job ->> 'phase', belay.texts(job -> 'names'), belay.texts(job -> 'orderedBy'),
      belay.texts(job -> 'hashed'));
  end if;
  saved := jsonb_build_object(
    'bytes', bytes,
    'digests', array(
      select belay.rows_digest((job #>> '{source,table}')::oid, belay.texts(names))
      from jsonb_array_elements(job -> 'digests') with ordinality d (names, n) order by n),
    'changed', array(
      select jsonb_build_object('name', name, 'reinterpreted', belay.value_reinterpreted(job -> 'source', before, after, was, "is"))
      from jsonb_to_recordset(job -> 'compare') slots (name text, before integer, after integer, was text, "is" text)
      where belay.value_changed(job -> 'source', before, after)));
  -- Reading with a lesser role's rights makes a temporary routine, which is not the statement's doing.
  if job ->> 'phase' = 'before' and belay.agent_role() is not null then
    perform belay.set_note('open_change', jsonb_set(belay.open_change(), '{counters}', belay.catalog_counters())::text);
  end if;
  return saved;
end
$$;

create or replace function belay.store_schema_change(request jsonb)
returns jsonb
language plpgsql as $$
declare
  counters jsonb := belay.catalog_counters();
begin
  insert into belay.schema_change
  values (
    belay.this_transaction(), (request -> 'step')::integer, belay.lineage(),
    request -> 'summary' || jsonb_build_object('stamps', belay.lasting_stamps(belay.texts(request -> 'ids'))),
    nullif(request -> 'inverse', 'null'));
  -- The images so far have been drilled, and their tables may no longer be what they were.
  perform belay.note_layouts_so_far();
  perform belay.set_note('views_filled', jsonb_object_agg(relation, belay.view_contents(relation))::text)
  from belay.write_locks(), lateral (select relkind from pg_class where oid = relation offset 0) c
  where relkind = 'm' having count(*) > 0;
  -- What deferred triggers write at the commit belongs to the next step, and has yet to be drilled.
  perform belay.set_note(name, ((request -> 'step')::integer + 1)::text) from unnest('{step,first_open_step}'::text[]) name;
  return counters;
end
$$;

create or replace function belay.schema_task(request jsonb)
returns jsonb
language plpgsql set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  ids text[];
  left_out text[];
begin
  case request ->> 'task'
  when 'start' then
    return jsonb_build_object('counters', belay.catalog_counters(), 'xid', belay.xid_floor(), 'writes', belay.rows_written());
  when 'observe' then return belay.observe_rehearsal(request);
  when 'compare' then return belay.compare_rehearsal(request);
  when 'begin' then return belay.begin_schema_change(request);
  when 'adds' then return belay.begin_addition(request);
  when 'alters' then return belay.begin_alteration(request);
  when 'end' then return belay.end_schema_change(request);
  when 'save' then return belay.save_table(request);
  when 'weigh', 'drill' then return belay.schema_drill_task(request);
  when 'store' then return belay.store_schema_change(request);
  when 'pin-sequences' then return to_jsonb(belay.pin_unused_sequences());
  when 'amend' then
    perform set_config('belay.own_write', 'yes', true);
    update belay.schema_change set summary = summary || (request -> 'summary'), inverse = null
    where tx = belay.this_transaction() and step = (request -> 'step')::integer;
    return to_jsonb(set_config('belay.own_write', '', true));
  when 'void' then
    -- These tables are restored whole, and images taken halfway through a change of columns cannot be read.
    perform set_config('belay.own_write', 'yes', true);
    delete from belay.image
    where tx = belay.this_transaction() and step = (request -> 'step')::integer and table_oid = any (belay.texts(request -> 'tables')::oid[]);
    return to_jsonb(set_config('belay.own_write', '', true));
  when 'index-ids', 'indexes' then
    ids := array(
      select belay.object_id('pg_class'::regclass, indexrelid) from pg_index where to_regclass(request ->> 'relation') in (indrelid, indexrelid)
      except select unnest(belay.texts(request -> 'besides')));
    return case request ->> 'task' when 'indexes' then belay.snapshot(ids) else to_jsonb(ids) end;
  when 'survey' then
    -- The columns that the step left alone do not matter, unless their table is to be dropped.
    with found as materialized (select * from belay.objects_at(request -> 'addresses'))
    select array(select distinct belay.object_id(class, object) from found), array(
      select concat(a.ctid, a.xmin)
      from found t, lateral (select ctid, xmin, attnum from pg_attribute where attrelid = t.object and attnum > 0 offset 0) a
      where t.class = 'pg_class'::regclass and t.member = 0 and (select relkind = 'r' from pg_class where oid = t.object)
        and t.object not in (select object from belay.objects_at(request -> 'made')) and (t.object, attnum) not in (select object, member from found))
    into ids, left_out;
    -- From Postgres 18 on, a column that is dropped to get its expression back takes its NOT NULL constraint along.
    if current_setting('server_version_num')::integer >= 180000 then
      ids := array(
        select unnest(ids)
        union
        select belay.object_id(c.tableoid, c.oid)
        from belay.objects_at(request -> 'created') o, lateral (select tableoid, * from pg_constraint where conrelid = o.object offset 0) c
        where contype = 'n' and conkey[1] = o.member);
    end if;
    return jsonb_build_object(
      'ids', ids, 'leftOut', left_out, 'fingerprints', belay.fingerprints(ids, left_out), 'attached', belay.attached_to(request -> 'created', ids),
      'shapes', (
        select coalesce(jsonb_agg(belay.table_shape(object)), '[]')
        from belay.addresses(ids) join pg_class c on c.oid = object
        where class = 'pg_class'::regclass and relkind in ('r', 'm')));
  end case;
end
$$;

create or replace function belay.schema_call(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  return belay.schema_task(request);
end
$$;

create or replace function belay.schema_call_packed(request bytea)
returns bytea
language plpgsql as $$
begin
  return belay.pack(belay.schema_call(
    pg_catalog.jsonb_set(belay.unpack(request), '{path}', pg_catalog.to_jsonb(pg_catalog.current_schemas(true)))));
end
$$;
