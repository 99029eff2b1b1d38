-- Which objects a statement touched. Any write gives a catalog row a new place, so an object's stamp, which
-- sums those of its rows, changes whenever anything about it does.

create or replace function belay.object_id(class oid, object oid)
returns text
language sql immutable as $$
  select class::text || '/' || object::text
$$;

create or replace function belay.addresses(ids text[])
returns table (class oid, object oid)
language sql immutable rows 10 as $$
  select split_part(id, '/', 1)::oid, split_part(id, '/', 2)::oid from unnest(ids) id
$$;

-- A composite type keeps its attributes in pg_class, and a table has a row in pg_type. Each is one object to a user.
create or replace function belay.relation_id(relation oid)
returns text
language plpgsql stable as $$
begin
  return (
    select case when relkind = 'c' then belay.object_id('pg_type'::regclass, reltype)
                else belay.object_id('pg_class'::regclass, oid) end
    from pg_class where oid = relation);
end
$$;

-- Catalogs whose rows are objects of their own, and that only `belay.fingerprints` knows in no detail.
create or replace function belay.rare_catalogs()
returns text[]
language sql immutable as $$
  select '{pg_am,pg_cast,pg_collation,pg_conversion,pg_event_trigger,pg_foreign_data_wrapper,pg_foreign_server,
           pg_language,pg_opclass,pg_operator,pg_opfamily,pg_publication,pg_publication_namespace,pg_publication_rel,
           pg_transform,pg_ts_config,pg_ts_dict,pg_ts_parser,pg_ts_template}'::text[]
$$;

-- For each catalog that is followed: the object that a row belongs to, and which rows count.
create or replace function belay.stamp_sources()
returns table (catalog text, address_sql text, condition text)
language sql immutable as $$
  select catalog, format('%L::regclass::oid, %s::oid', coalesce(class, catalog), object), condition
  from (values
    ('pg_namespace', null, 'oid', 'true'),
    ('pg_extension', null, 'oid', 'true'),
    ('pg_proc', null, 'oid', 'true'),
    ('pg_constraint', null, 'oid', 'true'),
    ('pg_policy', null, 'oid', 'true'),
    ('pg_statistic_ext', null, 'oid', 'true'),
    ('pg_default_acl', null, 'oid', 'true'),
    ('pg_aggregate', 'pg_proc', 'aggfnoid', 'true'),
    ('pg_enum', 'pg_type', 'enumtypid', 'true'),
    ('pg_range', 'pg_type', 'rngtypid', 'true'),
    ('pg_attrdef', 'pg_class', 'adrelid', 'true'),
    ('pg_index', 'pg_class', 'indexrelid', 'true'),
    ('pg_inherits', 'pg_class', 'inhrelid', 'true'),
    ('pg_sequence', 'pg_class', 'seqrelid', 'true'),
    ('pg_foreign_table', 'pg_class', 'ftrelid', 'true'),
    ('pg_partitioned_table', 'pg_class', 'partrelid', 'true'),
    ('pg_rewrite', 'pg_class', 'ev_class', $sql$rulename = '_RETURN'$sql$),
    ('pg_rewrite', null, 'oid', $sql$rulename <> '_RETURN'$sql$),
    ('pg_trigger', 'pg_constraint', 'tgconstraint', 'tgisinternal'),
    ('pg_trigger', 'pg_class', 'tgrelid', $sql$tgname in ('belay_capture', 'belay_truncate')$sql$),
    ('pg_trigger', null, 'oid', $sql$not tgisinternal and tgname not in ('belay_capture', 'belay_truncate')$sql$),
    ('pg_class', null, 'oid', 'true'),
    ('pg_attribute', 'pg_class', 'attrelid', 'attnum > 0'),
    ('pg_type', 'pg_class', 'typrelid', 'typrelid <> 0'),
    ('pg_type', null, 'oid', $sql$typrelid = 0 and not (typtype = 'b' and typcategory = 'A' and typarray = 0)$sql$),
    ('pg_amop', 'pg_opfamily', 'amopfamily', 'true'),
    ('pg_amproc', 'pg_opfamily', 'amprocfamily', 'true'),
    ('pg_ts_config_map', 'pg_ts_config', 'mapcfg', 'true')
  ) plain (catalog, class, object, condition)
  union all
  select catalog, format('%L::regclass::oid, oid', catalog), 'true' from unnest(belay.rare_catalogs()) catalog
  union all
  values
    ('pg_description', 'classoid, objoid', 'true'),
    ('pg_seclabel', 'classoid, objoid', 'true'),
    ('pg_depend', 'classid, objid',
     $sql$deptype in ('e', 'x') or classid = 'pg_class'::regclass
          and (deptype = 'a' and refobjsubid > 0 or deptype = 'i' and refclassid = 'pg_constraint'::regclass)$sql$)
$$;

-- The catalogs that were written since `counters` were read. The two left out only echo what others say.
create or replace function belay.moved_catalogs(counters jsonb)
returns text[]
language sql as $$
  select array(
    select key from jsonb_each(belay.catalog_counters())
    where value is distinct from counters -> key and key not in ('pg_shdepend', 'pg_init_privs'))
$$;

-- Null stands for all the catalogs that are followed. What came with Postgres, other than schema public, counts as
-- one object, 0/0, which has no inverse.
create or replace function belay.stamps(catalogs text[])
returns table (id text, stamp bigint, youngest integer)
language plpgsql stable as $$
declare
  catalog_rows text;
begin
  select string_agg(format('select %s, ctid, xmin from %I where %s', address_sql, catalog, condition), ' union all ')
  into catalog_rows
  from belay.stamp_sources()
  where catalog = any (catalogs) or catalogs is null;

  if catalog_rows is not null then
    return query execute format($sql$
      select belay.object_id(class, object), stamp, youngest
      from (
        select case when object >= 16384 or object = 2200 then class else 0 end,
               case when object >= 16384 or object = 2200 then object else 0 end,
               sum(hashtid(place)), min(age(xmin))
        from (%s) r (class, object, place, xmin)
        group by 1, 2
      ) summed (class, object, stamp, youngest)
      $sql$, catalog_rows);
  end if;
end
$$;

create or replace function belay.all_stamps(catalogs text[])
returns jsonb
language sql stable as $$
  select coalesce(jsonb_object_agg(id, stamp), '{}') from belay.stamps(catalogs)
$$;

create or replace function belay.changed_since(earlier jsonb, catalogs text[])
returns table (id text, existed boolean, is_ours boolean)
language sql as $$
  select id, old.stamp is not null,
    -- A row that we can see though its transaction is still running is one that we wrote.
    coalesce(pg_xact_status(
      (pg_current_xact_id()::text::bigint + age(pg_current_xact_id()::xid) - youngest)::text::xid8) = 'in progress', false)
  from belay.stamps(catalogs) new
  full join (select key, value::bigint from jsonb_each_text(earlier)) old (id, stamp) using (id)
  where new.stamp is distinct from old.stamp
$$;

-- Not temporary, not storage for a table's long values, and not Belay's own.
create or replace function belay.lasting(ids text[])
returns text[]
language sql stable as $$
  select array(
    select distinct case when class = 'pg_class'::regclass then belay.relation_id(object) else belay.object_id(class, object) end
    from belay.addresses(array_remove(ids, '0/0')), pg_identify_object_as_address(class, object, 0)
    where object_names[1] !~ '^(pg_temp(_\d+)?|pg_toast(_temp_\d+)?|belay)(\.|$)'
       or object_names[1] = 'belay' and type in ('extension', 'publication', 'server', 'event trigger'))
$$;

create or replace function belay.locked_objects()
returns setof text
language sql as $$
  select belay.object_id(coalesce(classid, 'pg_class'::regclass), coalesce(objid, relation))
  from pg_lock_status()
  where pid = pg_backend_pid() and locktype in ('relation', 'object')
    and mode in ('ShareUpdateExclusiveLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
$$;
