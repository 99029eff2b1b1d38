-- Which objects a statement may have touched, from the transaction's locks, the catalogs' counters and the OIDs that were
-- given out. The work follows what the transaction has locked, and not the number of tables.

-- The catalogs that were written since `counters` were read. The two left out only echo what others say.
create or replace function belay.moved_catalogs(counters jsonb)
returns text[]
language plpgsql as $$
begin
  return array(
    select key from jsonb_each(belay.catalog_counters())
    where value is distinct from counters -> key and key not in ('pg_shdepend', 'pg_init_privs'));
end
$$;

create or replace function belay.catalog_deletions()
returns bigint
language plpgsql as $$
begin
  return (select sum(pg_stat_get_xact_tuples_deleted(catalog)) from unnest(belay.catalogs()) catalog);
end
$$;

-- Every object that is made from now on has a later OID. Making a large object is the one way to draw an OID that is
-- open to all and is no DDL. It moves the counters, so read those after the first call and before the second.
create or replace function belay.next_oid()
returns oid
language plpgsql as $$
declare
  drawn oid;
begin
  drawn := lo_create(0);
  raise sqlstate 'BL000';
exception when sqlstate 'BL000' then
  return drawn;
end
$$;

create or replace function belay.is_running(id bigint)
returns boolean
language plpgsql as $$
begin
  return coalesce(pg_xact_status(id::text::xid8) = 'in progress', false);
exception when invalid_parameter_value then -- a frozen row keeps its writer's id, which may by now be in the future
  return false;
end
$$;

-- A row that we can see though its transaction is still running is one that we wrote. `top` is this transaction's age.
create or replace function belay.is_own_row(writer xid, top integer)
returns boolean
language sql as $$
  select case when age(writer) >= top then age(writer) = top
    else belay.is_running(pg_current_xact_id()::text::bigint + top - age(writer)) end
$$;

-- No subtransaction that begins from now on gets an earlier id. Those before the last one to be rolled back all have one.
create or replace function belay.xid_floor()
returns xid
language sql as $$
  select pg_snapshot_xmax(pg_current_snapshot())::xid
$$;

-- Those of the objects of which this transaction wrote a row.
create or replace function belay.own_among(ids text[], catalogs text[])
returns text[]
language plpgsql as $$
declare
  top constant integer := age(pg_current_xact_id()::xid);
begin
  if ids = '{}' then
    return ids;
  end if;
  return array(
    select distinct belay.object_id(class, object) from belay.catalog_rows(ids, catalogs, true)
    where belay.is_own_row(writer, top));
end
$$;

-- `belay.stamps`, and from the same reading those of the objects that its subtransactions from `since` on have written.
create or replace function belay.stamps_in_subtransaction(ids text[], catalogs text[], since xid, out stamps jsonb, out written text[])
language plpgsql as $$
declare
  top constant integer := age(pg_current_xact_id()::xid);
begin
  select coalesce(jsonb_object_agg(id, stamp), '{}'), coalesce(array_agg(id) filter (where is_written), '{}')
  into stamps, written
  from (
    select belay.object_id(class, object), sum(hash), bool_or(age(writer) < top and age(writer) <= age(since) and belay.is_own_row(writer, top))
    from belay.catalog_rows(ids, catalogs, true) group by class, object) summed (id, stamp, is_written);
end
$$;

-- What this transaction made between drawing those two OIDs.
create or replace function belay.made_between(first oid, last oid, catalogs text[])
returns text[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  ids text[];
  catalog text;
begin
  if last::bigint = first::bigint + 1 then
    return '{}';
  end if;
  -- The counter wraps around.
  if first > last then
    return belay.made_between(first, 4294967295::oid, catalogs) || belay.made_between(0, last, catalogs);
  end if;
  ids := array(
    select belay.object_id(tableoid, oid) from pg_class where 'pg_class' = any (catalogs) and oid between first and last
    union all select belay.object_id(tableoid, oid) from pg_type where 'pg_type' = any (catalogs) and oid between first and last
    union all select belay.object_id(tableoid, oid) from pg_constraint where 'pg_constraint' = any (catalogs) and oid between first and last
    union all select belay.object_id(tableoid, oid) from pg_trigger where 'pg_trigger' = any (catalogs) and oid between first and last
    union all select belay.object_id(tableoid, oid) from pg_proc where 'pg_proc' = any (catalogs) and oid between first and last
    union all select belay.object_id(tableoid, oid) from pg_rewrite where 'pg_rewrite' = any (catalogs) and oid between first and last);
  -- The commonest are above, with a plan that is kept.
  foreach catalog in array catalogs loop
    continue when catalog <> all (belay.object_catalogs()) or catalog in ('pg_class', 'pg_type', 'pg_constraint', 'pg_trigger', 'pg_proc', 'pg_rewrite');
    execute format('select $3 || array(select belay.object_id(tableoid, oid) from %I where oid between $1 and $2)', catalog)
    into ids using first, last, ids;
  end loop;
  return belay.own_among(ids, catalogs);
end
$$;

-- What the transaction has locked strongly enough to alter or drop.
create or replace function belay.locked_objects()
returns text[]
language plpgsql as $$
begin
  return array(
    select distinct belay.object_id(coalesce(classid, 'pg_class'::regclass), coalesce(objid, relation))
    from pg_lock_status()
    where pid = pg_backend_pid() and locktype in ('relation', 'object')
      and mode not in ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock', 'SIReadLock'));
end
$$;

-- A table's lock stands for what hangs on it, and an index's for its constraint.
create or replace function belay.with_parts(ids text[], catalogs text[])
returns text[]
language plpgsql stable set enable_seqscan = off set jit = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan as $$
declare
  relations oid[] := array(select object from belay.addresses(ids) where class = 'pg_class'::regclass);
begin
  if relations = '{}' then
    return ids;
  end if;
  if 'pg_constraint' = any (catalogs) then
    relations := relations || array(select indrelid from pg_index where indexrelid = any (relations));
  end if;
  return array(
    select unnest(ids)
    union
    select belay.object_id(class::regclass, object)
    from (
      select 'pg_class', indexrelid from pg_index where catalogs && '{pg_class,pg_index,pg_constraint}' and indrelid = any (relations)
      union all select 'pg_constraint', oid from pg_constraint where 'pg_constraint' = any (catalogs) and conrelid = any (relations)
      union all select 'pg_policy', oid from pg_policy where 'pg_policy' = any (catalogs) and polrelid = any (relations)
      union all select 'pg_rewrite', oid from pg_rewrite where 'pg_rewrite' = any (catalogs) and ev_class = any (relations)
      union all
      select case when tgisinternal then 'pg_constraint' else 'pg_trigger' end, case when tgisinternal then tgconstraint else oid end
      from pg_trigger where 'pg_trigger' = any (catalogs) and tgrelid = any (relations) and tgname not in ('belay_capture', 'belay_truncate')
    ) parts (class, object));
end
$$;

-- Postgres takes no lock to grant a right, to replace a function or to alter a type, so these are looked for. With
-- `locks_all`, the statement is known to lock each relation and type that it alters, and the large catalogs are not read.
create or replace function belay.written_without_lock(catalogs text[], locks_all boolean)
returns text[]
language plpgsql as $$
declare
  top constant integer := age(pg_current_xact_id()::xid);
  source record;
  found text[];
  ids text[] := '{}';
begin
  -- No such statement changes a built-in routine, and those are most of the catalog.
  if locks_all and 'pg_proc' = any (catalogs) then
    ids := array(select belay.object_id(tableoid, oid) from pg_proc where oid >= 16384 and belay.is_own_row(xmin, top));
    catalogs := array_remove(catalogs, 'pg_proc');
  end if;
  if locks_all and catalogs <@ '{pg_class,pg_type,pg_attribute,pg_attrdef,pg_index,pg_constraint,pg_trigger,pg_rewrite,pg_policy,
    pg_sequence,pg_depend,pg_description}' then
    return ids;
  end if;
  for source in
    select catalog, 'belay.object_id(tableoid, oid)' as id, catalog in ('pg_class', 'pg_constraint') as is_large
    from unnest(catalogs) catalog
    where catalog = any (belay.object_catalogs()) and catalog not in ('pg_type', 'pg_trigger', 'pg_rewrite', 'pg_policy')
    union all
    values
      ('pg_type', $sql$case typrelid when 0 then belay.object_id(tableoid, oid) else belay.object_id('pg_class'::regclass, typrelid) end$sql$, true),
      ('pg_attribute', $sql$belay.object_id('pg_class'::regclass, attrelid)$sql$, true),
      ('pg_database', 'belay.object_id(tableoid, oid)', false),
      ('pg_db_role_setting', $sql$case setrole when 0 then belay.object_id('pg_database'::regclass, setdatabase)
        else belay.object_id('pg_authid'::regclass, setrole) end$sql$, false),
      ('pg_enum', $sql$belay.object_id('pg_type'::regclass, enumtypid)$sql$, false),
      ('pg_amop', $sql$belay.object_id('pg_opfamily'::regclass, amopfamily)$sql$, false),
      ('pg_amproc', $sql$belay.object_id('pg_opfamily'::regclass, amprocfamily)$sql$, false),
      ('pg_ts_config_map', $sql$belay.object_id('pg_ts_config'::regclass, mapcfg)$sql$, false)
  loop
    continue when source.catalog <> all (catalogs) or source.is_large and locks_all;
    execute format('select array(select distinct %s from %I where age(xmin) <= $1 and belay.is_own_row(xmin, $1))', source.id, source.catalog)
    into found using top;
    ids := ids || found;
  end loop;
  -- Taking a member from one of these leaves no row to be found.
  if catalogs && '{pg_amop,pg_amproc,pg_ts_config_map}' then
    ids := ids || array(
      select belay.object_id(tableoid, oid) from pg_opfamily union all select belay.object_id(tableoid, oid) from pg_ts_config);
  end if;
  -- Nor does resetting the last setting of a database or a role.
  if 'pg_db_role_setting' = any (catalogs) and pg_stat_get_xact_tuples_deleted('pg_db_role_setting'::regclass) > 0 then
    ids := ids || array(
      select belay.object_id(tableoid, oid) from pg_database union all select belay.object_id('pg_authid'::regclass, oid) from pg_roles);
  end if;
  return ids;
end
$$;

-- All that the transaction can have changed in those catalogs, and some more.
create or replace function belay.within_reach(catalogs text[], locks_all boolean)
returns text[]
language plpgsql as $$
begin
  return belay.with_parts(belay.locked_objects(), catalogs) || belay.written_without_lock(catalogs, locks_all);
end
$$;

create or replace function belay.unfollowed_among(catalogs text[])
returns text[]
language plpgsql immutable as $$
begin
  return array(select unnest(catalogs) except select unnest(belay.followed_catalogs() || '{pg_shdepend,pg_init_privs}'));
end
$$;

-- For the proof, when the counters show catalog writes that no captured step accounts for. Temporary objects and
-- rollbacks move them too, so the gateway compares these stamps with those of the last step, or else with what everyone
-- else sees. It asks for that by `ids`. A catalog that is not followed has one stamp, under its name.
create or replace function belay.catalog_stamps(request jsonb)
returns jsonb
language plpgsql security definer as $$
declare
  catalogs constant text[] := belay.texts(request -> 'catalogs');
  ids text[] := belay.texts(request -> 'ids');
  stamps jsonb := '{}';
  catalog text;
  stamp text;
begin
  perform belay.require_gateway(request ->> 'key');
  foreach catalog in array belay.unfollowed_among(catalogs) loop
    stamp := null;
    if has_table_privilege(catalog, 'select') then
      execute format('select coalesce(sum(hashtextextended(concat(ctid, xmin), 0)), 0) from %I', catalog) into stamp;
    end if;
    stamps := stamps || jsonb_build_object(catalog, stamp);
  end loop;
  ids := coalesce(ids, belay.within_reach(catalogs, false));
  return jsonb_build_object('ids', ids, 'stamps', stamps || belay.lasting_stamps(ids));
end
$$;

-- 0 for an object that is gone or temporary.
create or replace function belay.lasting_stamps(ids text[])
returns jsonb
language plpgsql stable as $$
declare
  stamps constant jsonb := belay.stamps(ids, belay.followed_catalogs(), false);
begin
  return (
    select coalesce(jsonb_object_agg(id, case when stamps ? id and belay.holder(class, object) is not null then stamps -> id else '0' end), '{}')
    from unnest(ids) id, belay.addresses(array[id]));
end
$$;
