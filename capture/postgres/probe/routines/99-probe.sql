-- Running a statement and rolling it back, to learn what its text cannot show: what SQL that is built at run time does,
-- and where setval leaves each sequence. The answer is typed in gateway/sql/classify/probe.ts.

-- How often this transaction has read and written each relation. No rollback takes these counts back.
create or replace function belay.relation_counters()
returns jsonb
language plpgsql as $$
begin
  return (
    select coalesce(jsonb_object_agg(oid, jsonb_build_object('scans', scans, 'writes', writes, 'pages', pages)), '{}')
    from (
      select coalesce(indrelid, c.oid) as oid, sum(pg_stat_get_xact_numscans(c.oid)) as scans, sum(belay.rows_counted(c.oid)) as writes,
        sum(pg_stat_get_xact_blocks_fetched(c.oid)) filter (where indrelid is null) as pages
      from pg_class c left join pg_index on indexrelid = c.oid
      where c.oid >= 16384 and relkind in ('r', 'm', 'i') and pg_stat_get_xact_numscans(c.oid) + pg_stat_get_xact_blocks_fetched(c.oid) > 0
      group by 1
    ) counted);
end
$$;

create or replace function belay.counted_since(earlier jsonb, counter text)
returns oid[]
language sql as $$
  select array(
    select key::oid from jsonb_each(belay.relation_counters()) where value -> counter > coalesce(earlier -> key -> counter, '0'))
$$;

create or replace function belay.read_locks()
returns oid[]
language plpgsql as $$
begin
  return (
    select array(
      select relation from pg_lock_status()
      where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384 and mode = 'AccessShareLock'));
end
$$;

-- A row that is fetched by its address counts as no scan, and a view has no counters. A lock alone shows no read of a
-- table, since printing one of its constraints takes that too.
create or replace function belay.read_since(start jsonb)
returns oid[]
language sql as $$
  select belay.counted_since(start -> 'counters', 'scans') || array(
    select oid from pg_class
    where oid = any ((select belay.read_locks())::oid[]) and oid <> all (belay.texts(start -> 'readLocks')::oid[])
      and (relkind in ('v', 'f') or oid = any ((select belay.counted_since(start -> 'counters', 'pages'))::oid[])))
$$;

-- A row that we can see though its transaction is still running is one that we wrote.
create or replace function belay.is_own_row(xmin xid)
returns boolean
language sql as $$
  select case when age(xmin) > 0 or pg_current_xact_id_if_assigned() is null then false
    else pg_xact_status((pg_current_xact_id()::text::bigint + age(pg_current_xact_id()::xid) - age(xmin))::text::xid8) = 'in progress' end
$$;

-- The settings of roles and databases, each as [database, role, "name=value"], other than the `known` ones.
create or replace function belay.stored_settings(known jsonb default '[]')
returns jsonb
language sql as $$
  select coalesce(jsonb_agg(entry), '[]')
  from (
    select jsonb_build_array(setdatabase, setrole, unnest(setconfig)) from pg_db_role_setting
    except select jsonb_array_elements(known)) listed (entry)
$$;

-- What lets logins into each database. A grant only adds to it.
create or replace function belay.database_access()
returns jsonb
language sql as $$
  select jsonb_agg(concat_ws(' ', oid, datname, datdba, datallowconn, datconnlimit, grantee, privilege_type))
  from pg_database left join aclexplode(coalesce(datacl, acldefault('d', datdba))) on privilege_type <> 'CREATE'
$$;

create or replace function belay.probe_start()
returns jsonb
language plpgsql as $$
declare
  state jsonb := jsonb_build_object('catalogs', belay.catalog_counters(), 'readLocks', belay.read_locks(),
    'settings', belay.stored_settings(), 'access', belay.database_access());
begin
  return state || jsonb_build_object('counters', belay.relation_counters());
end
$$;

-- What has been done since `start` that no run may do, or null. Capture itself reads the session and the notes.
create or replace function belay.trespass(start jsonb)
returns text
language plpgsql as $$
declare
  scanned oid[] := belay.read_since(start);
  written oid[] := belay.counted_since(start -> 'counters', 'writes');
  catalogs text[] := belay.moved_catalogs(start -> 'catalogs');
  own constant oid := 'belay'::regnamespace;
begin
  return coalesce(
    (select format('SQL that is built at run time reads table belay.%s, which no run may read', min(relname))
     from pg_class
     where relnamespace = own and relname in ('image', 'saved_row', 'schema_change', 'action') and oid = any (scanned)
     having count(*) > 0),
    (select format('SQL that is built at run time writes to table belay.%s, which belongs to Belay', min(relname))
     from pg_class
     where relnamespace = own and relname not in ('image', 'note', 'seal', 'layout') and oid = any (written)
     having count(*) > 0),
    case
      when catalogs && '{pg_authid,pg_auth_members}'
        or 'pg_database' = any (catalogs) and not belay.database_access() @> (start -> 'access') then
        'SQL that is built at run time changes a role or the database, which could keep Belay''s own login out'
      when catalogs = '{}' then null
      when exists (select from pg_namespace where oid = own and belay.is_own_row(xmin))
        or exists (select from pg_class where relnamespace = own and belay.is_own_row(xmin))
        or exists (select from pg_proc where pronamespace = own and belay.is_own_row(xmin))
        or exists (
          select from pg_class c join pg_depend d on refclassid = 'pg_class'::regclass and refobjid = c.oid
          where relnamespace = own and belay.is_own_row(d.xmin))
        or exists (select from belay.write_locks() join pg_class c on c.oid = relation where altered and relnamespace = own)
      then 'SQL that is built at run time changes objects that belong to Belay'
    end);
end
$$;

create or replace function belay.probed_relations(relations oid[])
returns jsonb
language sql as $$
  select coalesce(jsonb_object_agg(c.oid, jsonb_build_object(
    'schema', nspname, 'name', relname, 'kind', relkind, 'secured', relrowsecurity, 'forced', relforcerowsecurity,
    'version', concat(c.ctid, (select sum(hashtid(ctid)) from pg_attribute where attrelid = c.oid)),
    'columns', (
      select coalesce(jsonb_object_agg(attnum, attname), '{}') from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped),
    'public', array(
      select distinct lower(privilege_type)
      from (select relacl union all select attacl from pg_attribute where attrelid = c.oid) lists (acl), aclexplode(acl)
      where grantee = 0),
    'policies', (
      select coalesce(jsonb_object_agg(polname, jsonb_build_object(
        'permissive', polpermissive, 'command', polcmd, 'terms', md5(concat(polcmd, polroles, pg_get_expr(polqual, polrelid))))), '{}')
      from pg_policy where polrelid = c.oid))), '{}')
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where c.oid = any (relations) and relkind in ('r', 'p', 'v', 'm', 'f') and relpersistence <> 't' and nspname <> 'belay'
$$;

-- The rows that this transaction's statements have written, leaving out those of triggers.
create or replace function belay.own_row_counts()
returns jsonb
language plpgsql as $$
begin
  if pg_current_xact_id_if_assigned() is null then
    return '{}';
  end if;
  return (
    select coalesce(jsonb_object_agg(table_oid, counts), '{}')
    from (
      select table_oid, jsonb_build_object(
        'insert', count(*) filter (where cause = 's' and old_row is null),
        'update', count(*) filter (where cause = 's' and old_row is not null and new_row is not null),
        'delete', count(*) filter (where cause = 's' and new_row is null),
        'truncate', count(*) filter (where cause in ('t', 'x') and old_row is null)) as counts
      from belay.images() group by table_oid
    ) counted);
end
$$;

-- The columns whose values the open step's updates have changed. A stamp that a trigger moves along is left out.
create or replace function belay.changed_columns(relation oid)
returns name[]
language plpgsql as $$
declare
  places integer[] := array(select generate_series(1, count(*)::integer) from belay.columns(relation));
  changed integer[] := array(
    select distinct place
    from belay.open_images(), unnest(belay.cells_at(old_row, places), belay.cells_at(new_row, places), places) cells (was, "is", place)
    where table_oid = relation and old_row is not null and new_row is not null and was is distinct from "is");
  names name[];
  others name[];
begin
  select array_agg(attname), array_agg(attname) filter (where not belay.is_named_as_stamp(attname) or not belay.has_user_triggers(array[relation]))
  into names, others
  from (select attname, attgenerated, row_number() over (order by attnum) as place from belay.columns(relation)) listed
  where place = any (changed) and attgenerated = '';
  return coalesce(others, names, '{}');
end
$$;

-- For each table and operation since `earlier`: how many rows, and whether none of the table's was left as it had been.
create or replace function belay.probed_writes(earlier jsonb)
returns setof jsonb
language plpgsql as $$
declare
  written record;
  is_whole boolean;
begin
  for written in
    select relation, root, op, rows,
      sum(rows) filter (where op in ('insert', 'update')) over (partition by root) as left_by_us,
      sum(rows) over (partition by root, op) as in_all
    from jsonb_each(belay.own_row_counts()) tables (id, counts), jsonb_each(counts) ops (op, total),
      lateral (select id::oid, total::bigint - coalesce((earlier -> id -> op)::bigint, 0)) counted (relation, rows),
      coalesce(pg_partition_root(relation), relation) root
    where rows > 0 and exists (select from pg_class where oid = relation)
  loop
    is_whole := false;
    if written.op in ('update', 'delete') and has_table_privilege(written.root, 'select') then
      execute format('select not exists (%s)', belay.with_rights_sql(belay.with_descendants(written.root),
        format('select 1 from %s offset %s limit 1', written.root, coalesce(written.left_by_us, 0)), 'one integer'))
      into is_whole;
    end if;
    return next jsonb_build_object('table', written.relation, 'op', written.op, 'rows', written.in_all, 'isWhole', is_whole,
      'columns', case when is_whole and written.op = 'update' then belay.changed_columns(written.relation) end);
  end loop;
end
$$;

-- What shows only before the rollback.
create or replace function belay.probe_inside(start jsonb)
returns jsonb
language plpgsql as $$
declare
  trespass text := belay.trespass(start);
  written oid[] := belay.counted_since(start -> 'counters', 'writes');
  locked oid[] := belay.read_locks();
  -- An update or a new index scans its table too.
  reads oid[] := array(
    select unnest(belay.read_since(start))
    except select relation from pg_lock_status()
      where pid = pg_backend_pid() and mode in ('RowExclusiveLock', 'ShareLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
        and relation <> all (locked));
  changes_catalog boolean := belay.moved_catalogs(start -> 'catalogs') <> '{}';
  altered oid[] := '{}';
begin
  if changes_catalog then
    altered := array(
      select relation from pg_lock_status()
      where pid = pg_backend_pid() and locktype = 'relation' and mode not in ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')
      union select oid from pg_class where oid >= 16384 and belay.is_own_row(xmin)
      union select attrelid from pg_attribute where attacl is not null and belay.is_own_row(xmin));
  end if;
  return jsonb_build_object(
    'trespass', trespass, 'settings', belay.stored_settings(start -> 'settings'), 'reads', reads, 'altered', altered, 'changesCatalog', changes_catalog,
    'gone', array(
      select belay.object_id(class, object)
      from pg_lock_status(), lateral (select coalesce(classid, 'pg_class'::regclass), coalesce(objid, relation)) address (class, object)
      where changes_catalog and pid = pg_backend_pid() and locktype in ('relation', 'object') and mode = 'AccessExclusiveLock'
        and object >= 16384 and class not in ('pg_type'::regclass, 'pg_attrdef'::regclass) and pg_describe_object(class, object, 0) is null),
    'writes', array(select belay.probed_writes(start -> 'rowCounts')),
    'after', belay.probed_relations(reads || written || altered));
end
$$;

create or replace function belay.probe_task(request jsonb)
returns jsonb
language plpgsql security definer set jit = off as $$
declare
  start jsonb := request -> 'start';
  seen jsonb := request -> 'seen';
  pins oid[] := belay.texts(request -> 'pins')::oid[];
  set_back oid[];
  sequences oid[];
begin
  perform belay.require_gateway(request ->> 'key');
  case request ->> 'task'
  when 'positions' then
    return belay.sequence_positions(belay.texts(request -> 'sequences')::oid[]);
  when 'start' then
    return jsonb_build_object('rowCounts', belay.own_row_counts()) || belay.probe_start();
  when 'inside' then
    return belay.probe_inside(start);
  when 'outside' then
    -- After an error there are only the counters to go by.
    if seen = 'null' and start <> 'null' then
      seen := jsonb_build_object('trespass', belay.trespass(start), 'reads', belay.counted_since(start -> 'counters', 'scans'));
    end if;
    set_back := belay.take_setval_notes(true) || belay.catch_up_sequences(request -> 'positions', '{}');
    sequences := belay.take_setval_notes(false) || set_back;
    return coalesce(nullif(seen, 'null'), '{}') || jsonb_build_object(
      'before', belay.probed_relations(
        belay.texts(seen -> 'reads')::oid[] || belay.texts(seen -> 'altered')::oid[]
          || array(select jsonb_object_keys(seen -> 'after')::oid)),
      'dropped', array(
        select concat(type, ' ', identity)
        from belay.addresses(belay.lasting(belay.texts(seen -> 'gone'))), pg_identify_object(class, object, 0)
        where type in ('function', 'procedure', 'aggregate', 'schema', 'extension', 'index', 'sequence', 'table constraint', 'policy')
          or type = 'trigger' and identity !~ '^(belay_|"RI_)'),
      'sets', sequences::regclass[],
      'pinnable', array(select s::text from unnest(sequences) s where belay.may_pin(s)),
      'pins', array(select distinct s::text from unnest(pins || set_back) s where belay.may_pin(s) order by 1),
      'unpinnable', array(select distinct s::regclass from unnest(set_back) s where not belay.may_pin(s)));
  -- These two come just before and just after the real statement.
  when 'pin' then
    perform belay.pin(s) from (
      select distinct unnest(pins || belay.catch_up_sequences(request -> 'positions', '{}')) order by 1) listed (s)
    where belay.may_pin(s);
    return case when request -> 'observes' = 'true' then belay.probe_start() else 'null' end;
  when 'check' then
    return jsonb_build_object(
      'trespass', case when start <> 'null' then belay.trespass(start) end,
      'settings', case when start <> 'null' then belay.stored_settings(start -> 'settings') else '[]' end,
      'fallen', belay.catch_up_sequences(request -> 'positions', pins)::regclass[]);
  end case;
end
$$;

-- This and belay.probe run under the agent's search path, so they name everything in full.
create or replace function belay.probe_step(request jsonb, task text, name text default 'unused', value jsonb default null)
returns jsonb
language sql as $$
  select belay.probe_task(pg_catalog.jsonb_concat(request, pg_catalog.jsonb_build_object('task', task, name, value)))
$$;

-- request: key; sql; routines and pins, for belay.run_with_stand_ins; sequences, the names of all that it can set, or
-- none for any; observes, whether to look at more than sequences.
create or replace function belay.probe(request jsonb)
returns jsonb
language plpgsql set client_min_messages = error as $$
declare
  observes boolean := pg_catalog.jsonb_extract_path_text(request, 'observes');
  positions jsonb := belay.probe_step(request, 'positions', 'sequences', (
    select pg_catalog.jsonb_agg(pg_catalog.to_regclass(name)::pg_catalog.oid)
    from pg_catalog.jsonb_array_elements_text(pg_catalog.jsonb_extract_path(request, 'sequences')) name));
  run jsonb := pg_catalog.jsonb_set(pg_catalog.jsonb_delete(request, 'key'), '{takesNotes}', 'true');
  start jsonb;
  seen jsonb;
  stage text := 'unready';
begin
  begin
    perform belay.put_in_stand_ins(run);
    stage := 'failed';
    if observes then
      start := belay.probe_step(request, 'start');
    end if;
    execute belay.with_stand_in(pg_catalog.jsonb_extract_path_text(request, 'sql'));
    stage := 'unready';
    if observes then
      seen := belay.probe_step(request, 'inside', 'start', start);
    end if;
    stage := 'done';
    raise sqlstate 'BL000';
  exception
    when lock_not_available or deadlock_detected or serialization_failure then raise;
    when others or assert_failure then null;
  end;
  request := pg_catalog.jsonb_concat(request, pg_catalog.jsonb_build_object('start', start, 'positions', positions));
  return pg_catalog.jsonb_concat(
    belay.probe_step(request, 'outside', 'seen', seen), pg_catalog.jsonb_build_object('outcome', stage, 'positions', positions));
end
$$;
