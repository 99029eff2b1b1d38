-- Whether an object has changed. Any write gives a catalog row a new place, so an object's stamp, which sums those of
-- its rows, changes whenever anything about it does.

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
create or replace function belay.id_of(c pg_class)
returns text
language sql stable as $$
  select case when c.relkind = 'c' then belay.object_id('pg_type'::regclass, c.reltype) else belay.object_id('pg_class'::regclass, c.oid) end
$$;

create or replace function belay.relation_id(relation oid)
returns text
language plpgsql stable strict as $$
begin
  return (select belay.id_of(c) from pg_class c where oid = relation);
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

-- Each row of these is an object, or else belongs to a relation or a constraint.
create or replace function belay.object_catalogs()
returns text[]
language sql immutable as $$
  select '{pg_class,pg_type,pg_constraint,pg_trigger,pg_rewrite,pg_policy,pg_proc,pg_namespace,pg_extension,pg_statistic_ext,
           pg_default_acl}'::text[] || belay.rare_catalogs()
$$;

-- A change to any other catalog has no inverse.
create or replace function belay.followed_catalogs()
returns text[]
language sql immutable as $$
  select belay.object_catalogs() || '{pg_attribute,pg_attrdef,pg_index,pg_inherits,pg_sequence,pg_foreign_table,pg_partitioned_table,
    pg_aggregate,pg_enum,pg_range,pg_amop,pg_amproc,pg_ts_config_map,pg_description,pg_seclabel,pg_depend,
    pg_database,pg_db_role_setting,pg_shdescription}'::text[]
$$;

-- For `belay.catalog_rows`. Most of a query's time goes into starting it, so only those that are needed are started.
create or replace function belay.relation_rows(relations oid[], catalogs text[], files boolean)
returns table (object oid, hash integer, writer xid)
language plpgsql stable as $$
begin
  if 'pg_class' = any (catalogs) then
    return query
      select oid, case when files then hashtid(ctid) else hashtext(concat(
          relname, relnamespace, relowner, relacl, reloptions, relam, reltablespace, relpersistence, relrowsecurity,
          relforcerowsecurity, relreplident, relispartition, reloftype,
          -- A sequence's new file changes what it holds. The witness sees to a materialized view's.
          relispopulated, case when relkind = 'S' then relfilenode end)) end, xmin
      from pg_class where oid = any (relations);
  end if;
  if 'pg_attribute' = any (catalogs) then
    return query
      select attrelid, case when files then hashtid(ctid) else hashtext(concat(
          attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attidentity, attgenerated, attislocal, attinhcount, attacl,
          attstorage, attcompression, attstattarget, attoptions, attfdwoptions)) end, xmin
      from pg_attribute where attrelid = any (relations) and attnum > 0;
  end if;
  if 'pg_index' = any (catalogs) then
    return query
      select indexrelid, case when files then hashtid(ctid) else indisreplident::integer end, xmin
      from pg_index where indexrelid = any (relations);
  end if;
  if 'pg_attrdef' = any (catalogs) then
    return query select adrelid, hashtid(ctid), xmin from pg_attrdef where adrelid = any (relations);
  end if;
  if 'pg_rewrite' = any (catalogs) then
    return query select ev_class, hashtid(ctid), xmin from pg_rewrite where ev_class = any (relations) and rulename = '_RETURN';
  end if;
  if 'pg_trigger' = any (catalogs) then
    return query
      select tgrelid, hashtid(ctid), xmin from pg_trigger where tgrelid = any (relations) and tgname in ('belay_capture', 'belay_truncate');
  end if;
  if 'pg_type' = any (catalogs) then
    return query
      select c.oid, hashtid(t.ctid), t.xmin from pg_class c, lateral (select ctid, xmin from pg_type where oid = c.reltype offset 0) t
      where c.oid = any (relations);
  end if;
  if catalogs && '{pg_inherits,pg_sequence,pg_foreign_table,pg_partitioned_table}' then
    return query
      select inhrelid, hashtid(ctid), xmin from pg_inherits where 'pg_inherits' = any (catalogs) and inhrelid = any (relations)
      union all select seqrelid, hashtid(ctid), xmin from pg_sequence where 'pg_sequence' = any (catalogs) and seqrelid = any (relations)
      union all select ftrelid, hashtid(ctid), xmin from pg_foreign_table where 'pg_foreign_table' = any (catalogs) and ftrelid = any (relations)
      union all
      select partrelid, hashtid(ctid), xmin from pg_partitioned_table where 'pg_partitioned_table' = any (catalogs) and partrelid = any (relations);
  end if;
end
$$;

-- The objects' rows in those catalogs, each found through an index. `files` is false to overlook what REINDEX, CLUSTER
-- and TRUNCATE do.
create or replace function belay.catalog_rows(ids text[], catalogs text[], files boolean)
returns table (class oid, object oid, hash integer, writer xid)
language plpgsql stable rows 100 set enable_seqscan = off set jit = off set enable_bitmapscan = off set plan_cache_mode = force_generic_plan as $$
declare
  objects oid[];
begin
  if ids = '{}' then
    return;
  end if;
  for class, objects in select a.class, array_agg(a.object) from belay.addresses(ids) a group by 1 loop
    case class
    when 'pg_class'::regclass then
      return query select class, * from belay.relation_rows(objects, catalogs, files);
    when 'pg_constraint'::regclass then
      return query
        select class, oid, hashtid(ctid), xmin from pg_constraint where 'pg_constraint' = any (catalogs) and oid = any (objects)
        union all
        select class, tgconstraint, hashtid(ctid), xmin from pg_trigger
        where 'pg_trigger' = any (catalogs) and tgconstraint = any (objects) and tgisinternal;
    when 'pg_trigger'::regclass then
      return query
        select class, oid, hashtid(ctid), xmin from pg_trigger
        where 'pg_trigger' = any (catalogs) and oid = any (objects) and not tgisinternal and tgname not in ('belay_capture', 'belay_truncate');
    when 'pg_rewrite'::regclass then
      return query
        select class, oid, hashtid(ctid), xmin from pg_rewrite where 'pg_rewrite' = any (catalogs) and oid = any (objects) and rulename <> '_RETURN';
    when 'pg_type'::regclass then
      return query
        select class, oid, hashtid(ctid), xmin from pg_type
        where 'pg_type' = any (catalogs) and oid = any (objects) and typrelid = 0 and not (typtype = 'b' and typcategory = 'A' and typarray = 0)
        union all select class, enumtypid, hashtid(ctid), xmin from pg_enum where 'pg_enum' = any (catalogs) and enumtypid = any (objects)
        union all select class, rngtypid, hashtid(ctid), xmin from pg_range where 'pg_range' = any (catalogs) and rngtypid = any (objects);
    when 'pg_proc'::regclass then
      return query
        select class, oid, hashtid(ctid), xmin from pg_proc where 'pg_proc' = any (catalogs) and oid = any (objects)
        union all select class, aggfnoid::oid, hashtid(ctid), xmin from pg_aggregate where 'pg_aggregate' = any (catalogs) and aggfnoid = any (objects);
    when 'pg_database'::regclass, 'pg_authid'::regclass, 'pg_tablespace'::regclass then
      return query
        select class, oid, hashtid(ctid), xmin from pg_database where 'pg_database' = any (catalogs) and tableoid = class and oid = any (objects)
        union all
        select class, coalesce(nullif(setrole, 0), setdatabase), hashtid(ctid), xmin from pg_db_role_setting
        where 'pg_db_role_setting' = any (catalogs) and case when class = 'pg_authid'::regclass
          then setrole = any (objects) else setrole = 0 and setdatabase = any (objects) end
        union all
        select class, objoid, hashtid(ctid), xmin from pg_shdescription
        where 'pg_shdescription' = any (catalogs) and objoid = any (objects) and classoid = class;
    else
      continue when class::regclass::text <> all (belay.object_catalogs());
      if class::regclass::text = any (catalogs) then
        return query execute format('select tableoid, oid, hashtid(ctid), xmin from %s where oid = any ($1)', class::regclass) using objects;
      end if;
      if class in ('pg_opfamily'::regclass, 'pg_ts_config'::regclass) then
        return query
          select class, amopfamily, hashtid(ctid), xmin from pg_amop where amopfamily = any (objects)
          union all select class, amprocfamily, hashtid(ctid), xmin from pg_amproc where amprocfamily = any (objects)
          union all select class, mapcfg, hashtid(ctid), xmin from pg_ts_config_map where mapcfg = any (objects);
      end if;
    end case;

    if catalogs && '{pg_description,pg_seclabel}' then
      return query
        select class, objoid, hashtid(ctid), xmin from pg_description where 'pg_description' = any (catalogs) and objoid = any (objects) and classoid = class
        union all
        select class, objoid, hashtid(ctid), xmin from pg_seclabel where 'pg_seclabel' = any (catalogs) and objoid = any (objects) and classoid = class;
    end if;
    if 'pg_depend' = any (catalogs) then
      -- Any other dependency comes and goes with its object's own rows.
      return query
        select class, objid, hashtid(ctid), xmin from pg_depend
        where classid = class and objid = any (objects) and (deptype in ('e', 'x')
          or classid = 'pg_class'::regclass and (deptype = 'a' and refobjsubid > 0 or deptype = 'i' and refclassid = 'pg_constraint'::regclass))
          -- An array comes and goes with its element, though from Postgres 17 on an extension lists it too.
          and case when classid = 'pg_type'::regclass
            then (select not (typtype = 'b' and typcategory = 'A' and typarray = 0) from pg_type where oid = objid) else true end;
    end if;
  end loop;
end
$$;

-- By id. An object that does not exist has none.
create or replace function belay.stamps(ids text[], catalogs text[], files boolean default true)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select coalesce(jsonb_object_agg(belay.object_id(class, object), stamp), '{}')
    from (select class, object, sum(hash) from belay.catalog_rows(ids, catalogs, files) group by 1, 2) summed (class, object, stamp));
end
$$;

create or replace function belay.differing(a jsonb, b jsonb)
returns text[]
language plpgsql immutable as $$
begin
  return array(
    select key from jsonb_each(a) where value is distinct from b -> key
    union all
    select key from jsonb_object_keys(b) key where not a ? key);
end
$$;

-- Whose an object is: 'user', 'belay', or null if it is gone, temporary, or storage for a table's long values.
create or replace function belay.holder(class oid, object oid)
returns text
language plpgsql stable as $$
declare
  address record := pg_identify_object_as_address(class, object, 0);
begin
  return case
    when address.object_names[1] ~ '^belay(\.|$)' and address.type not in ('extension', 'publication', 'server', 'event trigger', 'database', 'role') then 'belay'
    when address.object_names[1] !~ '^pg_(temp(_\d+)?|toast(_temp_\d+)?)(\.|$)' then 'user' end;
end
$$;

create or replace function belay.lasting(ids text[], holder text default 'user')
returns text[]
language plpgsql stable as $$
begin
  if ids = '{}' then
    return ids;
  end if;
  return array(
    select distinct case when class = 'pg_class'::regclass then belay.relation_id(object) else belay.object_id(class, object) end
    from belay.addresses(ids) where belay.holder(class, object) = holder);
end
$$;
