-- What the drill of a schema change compares. It shares nothing with the recipes that the inverse is made from: it
-- takes whole catalog rows, drops what is merely physical, and puts names in place of OIDs. Whatever it does not know
-- keeps its OIDs, so it can only match if it was never touched.

create or replace function belay.rights(acl aclitem[], kind "char", owner oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_build_object(
      'owner', owner::regrole::text,
      'rights', array(select item::text from unnest(coalesce(acl, acldefault(kind, owner))) item order by 1)));
end
$$;

-- `left_out` has the stamps of columns that are known to be as they were. A comment can change without the stamp.
create or replace function belay.relation_parts(relations oid[], left_out text[])
returns table (id text, member integer, part jsonb)
language plpgsql stable as $$
begin
  if relations <@ '{0}' then
    return;
  end if;
  return query
    select belay.id_of(c), 0,
      to_jsonb(c) - '{oid,relnamespace,reltype,reloftype,relowner,relacl,relpartbound,reloptions,relfilenode,relpages,
        reltuples,relallvisible,relallfrozen,reltoastrelid,relhasindex,relnatts,relchecks,relhasrules,relhastriggers,
        relhassubclass,relfrozenxid,relminmxid,relrewrite}'::text[]
      || belay.rights(relacl, case when relkind = 'S' then 's' else 'r' end::"char", relowner)
      || jsonb_build_object(
        'of', reloftype::regtype::text,
        'options', array(select unnest(reloptions) order by 1),
        'toast', array(select unnest(t.reloptions) from pg_class t where t.oid = c.reltoastrelid order by 1),
        'row type', (select belay.rights(typacl, 'T', typowner) from pg_type where oid = c.reltype),
        'bound', pg_get_expr(relpartbound, c.oid),
        'partitioning', pg_get_partkeydef(c.oid),
        'parents', array(select inhparent::regclass::text from pg_inherits where inhrelid = c.oid order by inhseqno),
        'query', case when relkind in ('v', 'm') then pg_get_viewdef(c.oid, true) end,
        'index', (
          select to_jsonb(i) - '{indexrelid,indrelid,indkey,indcollation,indclass,indexprs,indpred,indcheckxmin,
                   indisvalid,indisready}'::text[] || jsonb_build_object('text', pg_get_indexdef(c.oid, 0, true))
          from pg_index i where indexrelid = c.oid),
        'sequence', (select to_jsonb(s) - 'seqrelid' from pg_sequence s where seqrelid = c.oid),
        'owned by', (
          select pg_describe_object(refclassid, refobjid, refobjsubid) from pg_depend
          where relkind = 'S' and classid = c.tableoid and objid = c.oid and deptype in ('a', 'i') and refobjsubid > 0),
        'foreign', (select to_jsonb(f) - 'ftrelid' from pg_foreign_table f where ftrelid = c.oid))
    from pg_class c
    where c.oid = any (relations)
    union all
    -- A table's column is an object of its own, and has no position: one that is dropped comes back last.
    select belay.id_of(c), case when relkind in ('r', 'p', 'f') then attnum else 0 end::integer,
      to_jsonb(a) - '{attrelid,attnum,atttypid,attcollation,attacl,atthasmissing,attmissingval,attcacheoff,attndims}'::text[]
      - case when relkind in ('i', 'I') then 'attname' else '' end
      || jsonb_build_object(
        'position', case when relkind not in ('r', 'p', 'f') then rank() over (partition by attrelid order by attnum) end,
        'type', format_type(atttypid, atttypmod),
        'collation', attcollation::regcollation::text,
        'rights', array(select item::text from unnest(attacl) item order by 1),
        'default', (select pg_get_expr(adbin, adrelid, true) from pg_attrdef where adrelid = attrelid and adnum = attnum),
        'comment', description)
    from pg_class c,
      lateral (select a, concat(ctid, xmin) as stamp from pg_attribute a where attrelid = c.oid and attnum > 0 and not attisdropped offset 0) kept,
      lateral (select (a).*) fields
      left join lateral (select description from pg_description where objoid = attrelid and classoid = c.tableoid and objsubid = attnum offset 0) d on true
    where c.oid = any (relations) and (stamp <> all (left_out) or description is not null);
end
$$;

create or replace function belay.object_part(class regclass, object oid)
returns jsonb
language plpgsql stable as $$
declare
  part jsonb;
begin
  case class::text
  when 'pg_namespace' then
    select belay.rights(nspacl, 'n', nspowner) into part from pg_namespace where oid = object;
  when 'pg_extension' then
    select jsonb_build_array(extversion, extnamespace::regnamespace::text) into part from pg_extension where oid = object;
  when 'pg_type' then
    select to_jsonb(t) - '{oid,typnamespace,typowner,typacl,typrelid,typelem,typarray,typbasetype,typcollation,
        typdefaultbin,typdefault,typndims}'::text[]
      || belay.rights(typacl, 'T', typowner)
      || jsonb_build_object(
        'base', format_type(typbasetype, typtypmod), 'collation', typcollation::regcollation::text,
        'default', coalesce(pg_get_expr(typdefaultbin, 0, true), typdefault),
        'labels', array(
          -- One that an undo has renamed out of the way counts as gone.
          select enumlabel from pg_enum where enumtypid = object and enumlabel !~ ' \(undone \d+\)$' order by enumsortorder),
        'range', (
          select to_jsonb(r) - '{rngtypid,rngsubtype,rngmultitypid}'::text[]
            || jsonb_build_object('of', rngsubtype::regtype::text, 'multi', rngmultitypid::regtype::text)
          from pg_range r where rngtypid = object))
    into part from pg_type t where oid = object;
  when 'pg_proc' then
    select to_jsonb(p) - '{oid,pronamespace,proowner,proacl,prolang,prorettype,proargtypes,proallargtypes,provariadic,
        proargdefaults,prosqlbody}'::text[]
      || belay.rights(proacl, 'f', proowner)
      || jsonb_build_object(
        'language', (select lanname from pg_language where oid = prolang),
        'arguments', pg_get_function_arguments(object), 'result', pg_get_function_result(object),
        'body', pg_get_function_sqlbody(object),
        'aggregate', (
          select to_jsonb(a) - '{aggtranstype,aggmtranstype,aggsortop}'::text[] || jsonb_build_object(
            'types', array[aggtranstype, aggmtranstype]::regtype[]::text, 'order', aggsortop::regoperator::text)
          from pg_aggregate a where aggfnoid = object))
    into part from pg_proc p where oid = object;
  when 'pg_constraint' then
    select to_jsonb(c) - '{oid,connamespace,conrelid,contypid,conindid,conparentid,confrelid,conkey,confkey,conpfeqop,
        conppeqop,conffeqop,confdelsetcols,conexclop,conbin,connoinherit}'::text[]
      || jsonb_build_object(
        'text', pg_get_constraintdef(object, true), 'has parent', conparentid <> 0,
        'switched', array(
          select concat(tgfoid::regproc, tgenabled) from pg_trigger
          where tgconstraint = object and tgisinternal and tgenabled <> 'O' order by 1))
    into part from pg_constraint c where oid = object;
  when 'pg_trigger' then
    select jsonb_build_array(pg_get_triggerdef(object, true), tgenabled, tgparentid <> 0)
    into part from pg_trigger where oid = object;
  when 'pg_rewrite' then
    select jsonb_build_array(pg_get_ruledef(object, true), ev_enabled) into part from pg_rewrite where oid = object;
  when 'pg_policy' then
    select jsonb_build_array(polcmd, polpermissive, array(select unnest(polroles) order by 1),
      pg_get_expr(polqual, polrelid, true), pg_get_expr(polwithcheck, polrelid, true))
    into part from pg_policy where oid = object;
  when 'pg_statistic_ext' then
    select jsonb_build_array(pg_get_statisticsobjdef(object), stxstattarget, stxowner)
    into part from pg_statistic_ext where oid = object;
  when 'pg_default_acl' then
    select to_jsonb(array(select item::text from unnest(defaclacl) item order by 1))
    into part from pg_default_acl where oid = object;
  when 'pg_publication_rel' then
    select jsonb_build_array(pg_get_expr(prqual, prrelid, true), belay.column_names(prrelid, prattrs::int2[]))
    into part from pg_publication_rel where oid = object;
  when 'pg_database' then
    select to_jsonb(d) - '{datdba,datacl,datfrozenxid,datminmxid,dathasloginevt}'::text[] || belay.rights(datacl, 'd', datdba)
      || jsonb_build_object('comment', shobj_description(object, 'pg_database'), 'settings', array(
        select unnest(setconfig) from pg_db_role_setting where setdatabase = object and setrole = 0 order by 1))
    into part from pg_database d where oid = object;
  when 'pg_tablespace' then
    part := to_jsonb(shobj_description(object, 'pg_tablespace'));
  when 'pg_authid' then
    part := jsonb_build_array(shobj_description(object, 'pg_authid'),
      array(select setdatabase || ' ' || unnest(setconfig) from pg_db_role_setting where setrole = object order by 1));
  else
    -- An extension's script makes the same members each time.
    if exists (select from pg_depend where classid = class and objid = object and deptype = 'e') then
      return '{}';
    end if;
    execute format('select to_jsonb(c) from %s c where oid = $1', class) into part using object;
    part := jsonb_build_array(part,
      array(select xmin from pg_amop where class = 'pg_opfamily'::regclass and amopfamily = object order by oid),
      array(select xmin from pg_amproc where class = 'pg_opfamily'::regclass and amprocfamily = object order by oid),
      array(select m::text from pg_ts_config_map m where class = 'pg_ts_config'::regclass and mapcfg = object order by 1));
  end case;
  return part;
end
$$;

-- A digest without OIDs, for those of the kinds that `belay.object_part` does not know which an undo can make again.
create or replace function belay.likeness(class regclass, object oid)
returns text
language plpgsql stable as $$
declare
  part jsonb;
begin
  case class::text
  when 'pg_collation' then
    select to_jsonb(c) - '{oid,collnamespace,collencoding}'::text[] into part from pg_collation c where oid = object;
  when 'pg_cast' then
    select jsonb_build_array(castfunc::regprocedure, castcontext, castmethod) into part from pg_cast where oid = object;
  when 'pg_operator' then
    select jsonb_build_array(oprowner, oprcanmerge, oprcanhash, oprresult::regtype, oprcom::regoperator, oprnegate::regoperator,
      array[oprcode, oprrest, oprjoin]::regprocedure[])
    into part from pg_operator where oid = object;
  when 'pg_ts_dict' then
    select jsonb_build_array(dictowner, pg_describe_object('pg_ts_template'::regclass, dicttemplate, 0), dictinitoption)
    into part from pg_ts_dict where oid = object;
  when 'pg_ts_config' then
    select jsonb_build_array(cfgowner, cfgparser, array(
      select concat(maptokentype, ' ', mapdict::regdictionary) from pg_ts_config_map where mapcfg = object order by maptokentype, mapseqno))
    into part from pg_ts_config where oid = object;
  else
    return null;
  end case;
  return md5(jsonb_build_array(part, obj_description(object, class::text),
    array(select pg_describe_object(refclassid, refobjid, 0) from pg_depend where classid = class and objid = object and deptype = 'e'))::text);
end
$$;

-- By name, since an object that is made again has a new OID: {"<address>": {"label", "digest", "id"}}.
create or replace function belay.fingerprints(ids text[], left_out text[] default '{}')
returns jsonb
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  if ids = '{}' then
    return '{}';
  end if;
  return (
    with parts as (
      select belay.object_id(class, object) as id, 0 as member, jsonb_build_array(
        case when class = 'pg_class'::regclass then '{}' else belay.object_part(class, object) end,
        (select description from pg_description where classoid = class and objoid = object and objsubid = 0),
        array(select concat(provider, label) from pg_seclabel where classoid = class and objoid = object order by 1),
        array(
          select concat(deptype, pg_describe_object(refclassid, refobjid, 0)) from pg_depend
          where classid = class and objid = object and deptype in ('e', 'x') order by 1)) as part
      from belay.addresses(ids)
      union all
      select * from belay.relation_parts(array(
        select case when class = 'pg_class'::regclass then object else (select typrelid from pg_type where oid = object) end
        from belay.addresses(ids)
        where class in ('pg_class'::regclass, 'pg_type'::regclass)), left_out)
    )
    select coalesce(jsonb_object_agg(
      jsonb_build_array(type, object_names, object_args)::text,
      jsonb_strip_nulls(jsonb_build_object('id', id, 'member', member, 'digest', md5(whole),
        'unclustered', case when type = 'index' then nullif(md5(replace(whole, '"indisclustered": true', '"indisclustered": false')), md5(whole)) end,
        'label', type || ' ' || case when member > 0 then format('%I.%I.%I', variadic object_names)
          else (pg_identify_object(class, object, 0)).identity end,
        'likeness', case when class <> 'pg_class'::regclass then belay.likeness(class, object) end))), '{}')
    from (select id, member, string_agg(part, '' order by part collate "C") as whole from (select id, member, part::text from parts offset 0) p group by 1, 2) d,
      belay.addresses(array[id]),
      pg_identify_object_as_address(class, object, member)
    where object_names is not null
  );
end
$$;

-- Older Supabase projects take any new function of this name for their GraphQL resolver.
create or replace function belay.objects_at(addresses jsonb)
returns table (class oid, object oid, member integer)
language plpgsql as $$
declare
  address jsonb;
begin
  for address in select value::jsonb from jsonb_array_elements_text(addresses) loop
    begin
      -- A prefix operator is printed with one argument, and looked up only with two.
      if address ->> 0 = 'operator' and jsonb_array_length(address -> 2) = 1 then
        return query select 'pg_operator'::regclass::oid,
          format('%I.%s(none, %s)', address #>> '{1,0}', address #>> '{1,1}', address #>> '{2,0}')::regoperator::oid, 0;
      else
        return query select * from pg_get_object_address(address ->> 0, belay.texts(address -> 1), belay.texts(address -> 2));
      end if;
    exception when syntax_error_or_access_rule_violation or invalid_schema_name then
      null;
    end;
  end loop;
end
$$;

-- The live objects at these addresses. A column stands for its table.
create or replace function belay.find_objects(addresses jsonb)
returns text[]
language plpgsql as $$
begin
  return (select array(select distinct belay.object_id(class, object) from belay.objects_at(addresses)));
end
$$;

-- What would go along if these objects were dropped, other than the `known`: someone's index, trigger or policy.
create or replace function belay.attached_to(addresses jsonb, known text[])
returns text[]
language plpgsql as $$
begin
  return (
    select array(
      select distinct pg_describe_object(classid, objid, 0)
      from belay.objects_at(addresses)
      join pg_depend on refclassid = class and refobjid = object and member in (0, refobjsubid)
      where deptype = 'a' and classid <> all ('{pg_attrdef,pg_amop,pg_amproc}'::regclass[])
        and belay.object_id(classid, objid) <> all (known)
        -- The column's own fingerprint shows whether someone has made it NOT NULL.
        and not exists (select from pg_constraint c where c.tableoid = classid and c.oid = objid and contype = 'n' and conrelid <> 0)
        and not exists (select from pg_trigger t where t.tableoid = classid and t.oid = objid and tgname in ('belay_capture', 'belay_truncate'))));
end
$$;
