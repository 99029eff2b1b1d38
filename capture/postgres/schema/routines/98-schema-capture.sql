-- The server's side of capturing one schema change. `schema-change/capture.ts` calls these in order.

-- Runs the statement as the agent and rolls it back, to learn what it will touch.
create or replace function belay.rehearse(request jsonb)
returns jsonb
language plpgsql set client_min_messages = error as $$
declare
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
  return belay.schema_call(pg_catalog.jsonb_set(pg_catalog.jsonb_concat(request, seen), '{task}', '"compare"'));
end
$$;

create or replace function belay.locked_shapes()
returns jsonb
language sql as $$
  select coalesce(jsonb_object_agg(relation, belay.table_shape(relation)), '{}')
  from belay.write_locks()
  join pg_class c on c.oid = relation
  where relkind in ('r', 'm') and relpersistence <> 't'
$$;

create or replace function belay.snapshot(ids text[])
returns jsonb
language sql as $$
  select jsonb_build_object('recipes', belay.recipes(ids), 'fingerprints', belay.fingerprints(ids))
$$;

-- Keeps others' writes out of tables whose rows are about to be saved, then describes the objects as they stand.
create or replace function belay.begin_schema_change(request jsonb)
returns jsonb
language plpgsql as $$
declare
  relation regclass;
  statement text;
  state jsonb;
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
    execute statement;
  end loop;
  state := belay.snapshot(belay.texts(request -> 'scope'));
  perform belay.set_note('stamps', belay.all_stamps(null)::text);
  return state || jsonb_build_object(
    'tx', belay.this_transaction()::text, 'lineage', belay.lineage(), 'counters', belay.catalog_counters(),
    'seesAllRows', current_setting('transaction_isolation') in ('read committed', 'read uncommitted'));
end
$$;

-- What the real statement touched. Another session may have changed the catalog meanwhile; that is left out.
create or replace function belay.end_schema_change(request jsonb)
returns jsonb
language plpgsql as $$
declare
  expected text[] := belay.texts(request -> 'touched');
  unfollowed text[];
  created text[];
  unexpected text[];
  ids text[];
  relation oid;
  state jsonb;
begin
  -- ALTER DOMAIN can leave cache messages that only a write flushes, and until then no subtransaction can run DDL.
  insert into belay.saved_row select * from belay.saved_row where false;

  unfollowed := array(
    select unnest(belay.moved_catalogs(request -> 'counters'))
    except select catalog from belay.stamp_sources());

  select
    coalesce(array_agg(id) filter (where not existed and is_ours), '{}'),
    coalesce(array_agg(id) filter (where existed and (id <> all (expected) or id = '0/0') and (is_ours or id = '0/0' or id in (select belay.locked_objects()))), '{}')
  into created, unexpected
  from belay.changed_since(belay.note('stamps')::jsonb, null);
  perform belay.set_note('stamps', null);

  if '0/0' = any (unexpected) then
    unfollowed := unfollowed || 'the objects that come with Postgres'::text;
  end if;

  ids := array(select distinct unnest(belay.texts(request -> 'scope') || belay.lasting(created)));
  state := belay.snapshot(ids);

  -- New tables, and those whose triggers the statement switched off, before anything else can write to them.
  -- Arming keeps writers out, so it is only for tables on which the statement already does.
  for relation in
    select t.oid from belay.addresses(ids), lateral (select * from belay.user_tables() where oid = object) t
    where class = 'pg_class'::regclass and not belay.is_armed(t.oid) and pg_has_role(relowner, 'usage')
      and t.oid in (select l.relation from belay.write_locks() l where altered)
  loop
    perform belay.arm(relation);
  end loop;

  return state || jsonb_build_object('unfollowed', unfollowed, 'unexpected', array(
    select coalesce(pg_describe_object(class, object, 0), 'an object that is gone') from belay.addresses(array_remove(unexpected, '0/0'))));
end
$$;

-- Saves some of a table's cells, takes digests of others, and says which retyped columns really changed their values.
create or replace function belay.save_table(job jsonb)
returns jsonb
language plpgsql as $$
declare
  bytes bigint := 0;
begin
  if job ? 'names' then
    bytes := belay.save_rows(job -> 'source', job ->> 'phase', belay.texts(job -> 'names'), belay.texts(job -> 'orderedBy'),
      belay.texts(job -> 'hashed'));
  end if;
  return jsonb_build_object(
    'bytes', bytes,
    'digests', array(
      select belay.rows_digest((job #>> '{source,table}')::oid, belay.texts(names))
      from jsonb_array_elements(job -> 'digests') with ordinality d (names, n) order by n),
    'changed', array(
      select jsonb_build_object('name', name, 'reinterpreted', belay.value_reinterpreted(job -> 'source', before, after, was, "is"))
      from jsonb_to_recordset(job -> 'compare') slots (name text, before integer, after integer, was text, "is" text)
      where belay.value_changed(job -> 'source', before, after)));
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
    request -> 'summary' || jsonb_build_object('catalogs', belay.digest_catalogs(array(select jsonb_object_keys(counters)))),
    nullif(request -> 'inverse', 'null'));
  -- The images so far have been drilled, and their tables may no longer be what they were.
  perform belay.note_layouts_so_far();
  perform belay.set_note('views_filled', coalesce(jsonb_object_agg(relation, belay.rows_counted(relation)), '{}')::text)
  from belay.write_locks() join pg_class c on c.oid = relation
  where relkind = 'm';
  -- What deferred triggers write at the commit belongs to the next step, and has yet to be drilled.
  perform belay.set_note(name, ((request -> 'step')::integer + 1)::text) from unnest('{step,first_open_step}'::text[]) name;
  return counters;
end
$$;

create or replace function belay.schema_task(request jsonb)
returns jsonb
language plpgsql set jit = off as $$
declare
  ids text[];
begin
  case request ->> 'task'
  when 'start' then
    return jsonb_build_object('counters', belay.catalog_counters(), 'writes', (
      select coalesce(jsonb_object_agg(relation, belay.rows_counted(relation)), '{}') from belay.write_locks()));
  when 'observe' then
    ids := belay.moved_catalogs(request -> 'counters');
    return jsonb_build_object(
      'catalogs', ids, 'stamps', belay.all_stamps(ids), 'shapes', belay.locked_shapes(), 'writes', request -> 'writes',
      'locked', array(select relation::text from belay.write_locks()),
      'altered', (
        select coalesce(jsonb_object_agg(
          belay.object_id('pg_class'::regclass, relation), relation in (select belay.exclusive_locks())), '{}')
        from belay.write_locks() where altered));
  when 'compare' then
    ids := array(
      select id from belay.changed_since(request -> 'stamps', belay.texts(request -> 'catalogs'))
      union
      -- REFRESH … CONCURRENTLY leaves the catalog as it was.
      select belay.relation_id(key::oid) from jsonb_each(request -> 'shapes')
      where value ->> 'kind' = 'm' and value -> 'writes' <> coalesce(request -> 'writes' -> key, '0'));
    return jsonb_build_object(
      'touched', ids, 'scope', belay.lasting(ids), 'shapes', request -> 'shapes', 'writes', request -> 'writes',
      'altered', request -> 'altered',
      -- A table that it did not lock against writers, as for a comment or a grant, has lost no value.
      'shapesBefore', (
        select coalesce(jsonb_agg(belay.table_shape(object)), '[]')
        from belay.addresses(belay.lasting(ids)) join pg_class c on c.oid = object
        where class = 'pg_class'::regclass and relkind in ('r', 'm') and request -> 'locked' ? object::text));
  when 'begin' then return belay.begin_schema_change(request);
  when 'end' then return belay.end_schema_change(request);
  when 'save' then return belay.save_table(request);
  when 'weigh', 'drill' then return belay.schema_drill_task(request);
  when 'store' then return belay.store_schema_change(request);
  when 'void' then
    -- These tables are restored whole, and images taken halfway through a change of columns cannot be read.
    perform set_config('belay.own_write', 'yes', true);
    delete from belay.image
    where tx = belay.this_transaction() and step = (request -> 'step')::integer and table_oid = any (belay.texts(request -> 'tables')::oid[]);
    return to_jsonb(set_config('belay.own_write', '', true));
  when 'indexes' then
    return belay.snapshot(array(
      select belay.object_id('pg_class'::regclass, indexrelid) from pg_index
      where to_regclass(request ->> 'relation') in (indrelid, indexrelid)));
  when 'survey' then
    ids := belay.find_objects(request -> 'addresses');
    return jsonb_build_object(
      'ids', ids, 'fingerprints', belay.fingerprints(ids), 'attached', belay.attached_to(request -> 'created', ids),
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
