-- Recipes: for each object, the DDL that makes it, drops it, and gives it each of its properties. The gateway derives
-- a statement's inverse from the recipes before and after it. `schema/recipe.ts` describes their shape.

create or replace function belay.property(stage text, value text, usual boolean, statement text)
returns jsonb
language sql stable as $$
  select jsonb_build_object('stage', stage, 'value', value, 'usual', coalesce(usual, false), 'sql', statement)
$$;

-- Postgres prints two common forms in a way that it reads back slightly differently: IN on a varchar, and BETWEEN
-- ahead of an AND. They are put back as they were written.
create or replace function belay.rereadable(definition text)
returns text
language sql immutable as $$
  select regexp_replace(
    regexp_replace(definition,
      $re$\(\((ARRAY\[(?:'(?:[^']|'')*'::character varying(?:, )?)+\])\)::text\[\]\)$re$, '(\1)', 'g'),
    $re$\(\(\(([\w."]+) >= ((?:\(-?[\d.]+\))?[^()]*)\) AND \(\1 <= ((?:\(-?[\d.]+\))?[^()]*)\)\) AND $re$,
    '((\1 BETWEEN \2 AND \3) AND ', 'g')
$$;

create or replace function belay.collate_sql(wanted oid, type oid)
returns text
language plpgsql stable as $$
begin
  if wanted = 0 then
    return null;
  end if;
  return (
    select ' collate ' || wanted::regcollation::text from pg_type where oid = type and wanted not in (0, typcollation));
end
$$;

create or replace function belay.options_sql(options text[], prefix text default '')
returns text
language plpgsql immutable as $$
begin
  return (
    select string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') from pg_options_to_table(options));
end
$$;

-- Postgres's own obj_description is planned anew in each query that calls it.
create or replace function belay.comment_on(class regclass, object oid, member integer default 0)
returns text
language plpgsql stable as $$
begin
  return (select description from pg_description where objoid = object and classoid = class and objsubid = member);
end
$$;

create or replace function belay.comment_property(target text, comment text)
returns jsonb
language plpgsql immutable as $$
begin
  return jsonb_build_object('comment',
    belay.property('comments', comment, comment is null, format('comment on %s is %L', target, comment)));
end
$$;

create or replace function belay.owner_property(target text, owner oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object('owner', belay.property(
    'owners', owner::text, owner::regrole::text = quote_ident(current_user), format('alter %s owner to %s', target, owner::regrole)))
$$;

create or replace function belay.grantee_sql(grantee oid)
returns text
language sql stable as $$
  select case when grantee = 0 then 'public' else grantee::regrole::text end
$$;

-- `revoke` names everyone who holds a right now, or would be given one on a new object. The gateway runs that of the
-- later state, then the `sql` of the earlier.
create or replace function belay.grants_property(
  target text, acl aclitem[], usual aclitem[], columns text default '', prefix text default '')
returns jsonb
language plpgsql stable as $$
begin
  if acl is null and usual is null and columns <> '' then
    return jsonb_build_object('grants', belay.property('grants', null, true, null)
      || jsonb_build_object('revoke', format('%srevoke all%s on %s from ', prefix, columns, target), 'holders', '[]'::jsonb));
  end if;
  return (
    with granted as (select * from aclexplode(nullif(coalesce(acl, usual), '{}'))),
    by_default as (select (aclexplode(defaclacl)).grantee from pg_default_acl where defaclacl <> '{}' and columns = '')
    select jsonb_build_object('grants', belay.property(
      'grants',
      (select string_agg(g::text, ' ' order by g::text) from granted g),
      acl is null and not exists (select from by_default),
      (select string_agg(statement, '; ' order by first) from (
         select min(n) as first, format('%sgrant %s on %s to %s%s', prefix, string_agg(privilege_type || columns, ', '), target,
           belay.grantee_sql(grantee), case when is_grantable then ' with grant option' end) as statement
         from (select *, row_number() over () as n from granted) g
         group by grantee, is_grantable) s))
      || jsonb_build_object(
        'revoke', format('%srevoke all%s on %s from ', prefix, columns, target),
        'holders', array(
          select belay.grantee_sql(grantee)
          from (select grantee from granted union select grantee from by_default
                union select grantee from aclexplode(nullif(usual, '{}'))) holders))));
end
$$;

-- The parts that every object in a schema has.
create or replace function belay.named(keyword text, schema oid, name name, suffix text default '')
returns jsonb
language sql stable as $$
  select jsonb_build_object(
    'name', quote_ident(name),
    'place', jsonb_build_object('keyword', keyword, 'schemaId', schema, 'schema', schema::regnamespace::text, 'suffix', suffix),
    'drop', format('drop %s if exists %s.%I%s', keyword, schema::regnamespace, name, suffix))
$$;

create or replace function belay.schema_recipe(object oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_build_object(
      'name', quote_ident(nspname), 'rename', format('alter schema %I rename to ', nspname), 'renameStage', 'rename schemas',
      'stage', 'schemas', 'create', format('create schema %I', nspname), 'drop', format('drop schema if exists %I', nspname),
      'properties', belay.owner_property(target, nspowner) || belay.comment_property(target, belay.comment_on('pg_namespace', oid))
        || belay.grants_property(target, nspacl, acldefault('n', nspowner)))
    from pg_namespace, format('schema %I', nspname) target
    where oid = object);
end
$$;

create or replace function belay.extension_recipe(object oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object(
    'stage', 'extensions', 'drop', format('drop extension if exists %I', extname),
    'create', format('create extension %I schema %s version %L', extname, extnamespace::regnamespace, extversion),
    'properties', jsonb_build_object(
      'schema', belay.property('extensions', extnamespace::text, true,
        format('alter extension %I set schema %s', extname, extnamespace::regnamespace)),
      'comment', belay.property('comments', belay.comment_on('pg_extension', oid), false,
        format('comment on extension %I is %L', extname, belay.comment_on('pg_extension', oid)))))
  from pg_extension
  where oid = object
$$;

-- Lets older images find the labels or attributes that come back under new numbers.
create or replace function belay.origins_property(value text, statement text)
returns jsonb
language sql stable as $$
  select jsonb_build_object('origins', belay.property('arm', value, false, statement) || '{"shown": ""}')
$$;

create or replace function belay.type_recipe(object oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select belay.named(keyword, typnamespace, typname) || jsonb_build_object(
      'stage', 'types',
      'create', case typtype
        when 'e' then format('create type %s as enum (%s)', name,
          (select string_agg(quote_literal(enumlabel), ', ' order by enumsortorder) from pg_enum where enumtypid = object))
        when 'd' then format('create domain %s as %s%s', name, format_type(typbasetype, typtypmod),
          belay.collate_sql(typcollation, typbasetype))
        when 'c' then format('create type %s as (%s)', name,
          (select string_agg(belay.column_sql(a), ', ' order by attnum) from belay.columns(typrelid) a))
        when 'r' then (
          select format('create type %s as range (subtype = %s, multirange_type_name = %s%s%s)', name, rngsubtype::regtype,
            rngmultitypid::regtype, ', subtype_diff = ' || nullif(rngsubdiff, 0)::regproc,
            ', collation = ' || nullif(rngcollation, 0)::regcollation)
          from pg_range where rngtypid = object)
      end,
      'labels', (
        select jsonb_agg(jsonb_build_object('id', belay.label_origin(oid), 'name', enumlabel) order by enumsortorder)
        from pg_enum where enumtypid = object),
      'nestedIn', case when typtype in ('e', 'c') then array(
        select distinct belay.identity_of(relation) from belay.columns_holding(object)
        where (typtype = 'c' or not directly) and belay.identity_of(relation) is not null) end,
      'attributes', (
        select jsonb_agg(jsonb_build_object(
          'id', belay.attribute_origin(typrelid, attnum), 'name', quote_ident(attname),
          'type', concat(format_type(atttypid, atttypmod), belay.collate_sql(attcollation, atttypid)),
          'properties', belay.comment_property(format('column %s.%I', name, attname), belay.comment_on('pg_class', typrelid, attnum))) order by attnum)
        from belay.columns(typrelid)),
      'properties', belay.owner_property(keyword || ' ' || name, typowner)
        || belay.comment_property(keyword || ' ' || name, belay.comment_on('pg_type', object))
        || belay.grants_property('type ' || name, typacl, acldefault('T', typowner))
        || case typtype
           when 'e' then belay.origins_property(null, format('select belay.note_labels_return(%L, %L, %L)', name, belay.lineage(),
             (select jsonb_object_agg(enumlabel, oid::bigint) from pg_enum where enumtypid = object)))
           when 'c' then (
             select belay.origins_property(string_agg(attnum::text, ' ' order by attnum),
               format('select belay.note_return(%L, %L, %s, %L)', name, belay.lineage(), typrelid, jsonb_object_agg(attname, attnum)))
             from belay.columns(typrelid))
           when 'd' then jsonb_build_object(
             'default', belay.property('objects', pg_get_expr(typdefaultbin, 0), typdefaultbin is null,
               format('alter domain %s %s', name, coalesce('set default ' || pg_get_expr(typdefaultbin, 0), 'drop default'))),
             -- From Postgres 17 on it is a constraint with a name.
             'not null', belay.property('constraints', bare::text, not bare,
               format('alter domain %s %s not null', name, case when bare then 'set' else 'drop' end)))
           else '{}' end)
    from pg_type t,
      format('%s.%I', typnamespace::regnamespace, typname) name,
      lateral (select case when typtype = 'd' then 'domain' else 'type' end,
                      typnotnull and not exists (select from pg_constraint where contypid = object and contype = 'n')) k (keyword, bare)
    where t.oid = object and typtype <> 'm');
end
$$;

create or replace function belay.aggregate_sql(object oid)
returns text
language sql stable as $$
  select format('create or replace aggregate %s.%I(%s) (%s)', pronamespace::regnamespace, proname,
    coalesce(nullif(pg_get_function_arguments(object), ''), '*'),
    concat_ws(', ',
      'sfunc = ' || aggtransfn, 'stype = ' || aggtranstype::regtype, 'sspace = ' || nullif(aggtransspace, 0),
      'finalfunc = ' || nullif(aggfinalfn, 0)::regproc, case when aggfinalextra then 'finalfunc_extra' end,
      'combinefunc = ' || nullif(aggcombinefn, 0)::regproc, 'initcond = ' || quote_literal(agginitval),
      'msfunc = ' || nullif(aggmtransfn, 0)::regproc, 'minvfunc = ' || nullif(aggminvtransfn, 0)::regproc,
      'mstype = ' || nullif(aggmtranstype, 0)::regtype, 'minitcond = ' || quote_literal(aggminitval),
      'parallel = ' || case proparallel when 's' then 'safe' when 'r' then 'restricted' end))
  from pg_aggregate
  join pg_proc p on p.oid = aggfnoid
  where aggfnoid = object
$$;

create or replace function belay.indexes_calling(routine oid)
returns setof regclass
language plpgsql stable as $$
begin
  return query
    select distinct index::regclass
    from pg_depend, lateral (select case classid
      when 'pg_class'::regclass then objid
      when 'pg_constraint'::regclass then (select conindid from pg_constraint where oid = objid and contype = 'x') end) i (index)
    where refclassid = 'pg_proc'::regclass and refobjid = routine and (select relkind = 'i' from pg_class where oid = index);
end
$$;

create or replace function belay.routine_recipe(object oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select belay.named(keyword, pronamespace, proname, arguments) || jsonb_build_object(
      'stage', 'objects', 'create', definition, 'replace', definition, 'definition', definition,
      'signature', object::regprocedure::text, 'parameters', pg_get_function_arguments(object),
      'indexes', array(select index::text from belay.indexes_calling(object) index order by 1),
      'generates', exists (
        select from pg_depend
        where refclassid = p.tableoid and refobjid = object and exists (
          select from pg_attrdef d, pg_attribute
          where classid = d.tableoid and d.oid = objid and attrelid = adrelid and attnum = adnum and attgenerated = 's')),
      'properties', belay.owner_property(keyword || target, proowner)
        || belay.comment_property(keyword || target, belay.comment_on('pg_proc', object))
        || belay.grants_property('routine ' || object::regprocedure, proacl, acldefault('f', proowner)))
    from pg_proc p,
      lateral (select
        case prokind when 'a' then 'aggregate' when 'p' then 'procedure' else 'function' end,
        format('(%s)', coalesce(nullif(pg_get_function_identity_arguments(object), ''), case when prokind = 'a' then '*' end)),
        case when prokind = 'a' then belay.aggregate_sql(object) else pg_get_functiondef(object) end
      ) k (keyword, arguments, definition),
      format(' %s.%I%s', pronamespace::regnamespace, proname, arguments) target
    where p.oid = object);
end
$$;

create or replace function belay.default_rights_recipe(object oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object(
    'stage', 'default rights',
    'definition', defaclacl::text,
    'create', concat_ws('; ', wanted ->> 'revoke' || everyone, wanted ->> 'sql'),
    -- It goes away once it says nothing beyond the built-in default.
    'drop', concat_ws('; ', wanted ->> 'revoke' || everyone, belay.grants_property(kind, null, usual, '', prefix) #>> '{grants,sql}'))
  from pg_default_acl,
    lateral (select
      case defaclobjtype when 'r' then 'tables' when 'S' then 'sequences' when 'f' then 'functions' when 'T' then 'types'
                         when 'n' then 'schemas' else 'large objects' end,
      format('alter default privileges for role %s%s ', defaclrole::regrole, ' in schema ' || nullif(defaclnamespace, 0)::regnamespace),
      case when defaclnamespace = 0 then acldefault(translate(defaclobjtype::text, 'S', 's')::"char", defaclrole) end
    ) k (kind, prefix, usual),
    lateral (select belay.grants_property(kind, defaclacl, usual, '', prefix) -> 'grants') w (wanted),
    lateral (select string_agg(value, ', ') from jsonb_array_elements_text(wanted -> 'holders')) e (everyone)
  where oid = object
$$;

-- What has just been `made` is dropped whole, so its recipe does not say how to make it.
create or replace function belay.recipes(ids text[], left_out text[] default '{}', made text[] default '{}')
returns jsonb
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  class regclass;
  object oid;
  is_new boolean;
  recipe jsonb;
  recipes jsonb[] := '{}';
  remade constant jsonb := belay.remade();
begin
  for class, object in select * from belay.addresses(ids) order by 2 loop
    is_new := belay.object_id(class, object) = any (made) and not remade ? belay.object_id(class, object);
    case class::text
      when 'pg_namespace' then recipe := belay.schema_recipe(object);
      when 'pg_extension' then recipe := belay.extension_recipe(object);
      when 'pg_type' then recipe := belay.type_recipe(object);
      when 'pg_proc' then recipe := belay.routine_recipe(object);
      when 'pg_default_acl' then recipe := belay.default_rights_recipe(object);
      when 'pg_class' then recipe := belay.relation_recipe(object, left_out, is_new);
      when 'pg_constraint' then recipe := belay.constraint_recipe(object);
      when 'pg_trigger' then recipe := belay.trigger_recipe(object);
      when 'pg_rewrite' then recipe := belay.rule_recipe(object);
      when 'pg_policy' then recipe := belay.policy_recipe(object);
      when 'pg_statistic_ext' then recipe := belay.statistics_recipe(object);
      when 'pg_publication_rel' then recipe := belay.published_table_recipe(object);
      when 'pg_database' then recipe := belay.database_recipe(object);
      when 'pg_authid' then recipe := belay.role_recipe(object);
      else recipe := belay.rare_recipe(class, object);
    end case;
    continue when recipe is null;
    -- A NOT NULL constraint that is made anew stands for the one before it.
    if is_new and recipe ->> 'identity' is null then
      recipe := recipe - '{create,createAlone,replace,properties}'::text[];
    end if;

    -- What is part of an extension, an identity column or a range type comes and goes with it.
    if exists (
      select from pg_depend
      where classid = class and objid = object and objsubid = 0 and deptype in ('e', 'i') and (refclassid, refobjid) <> (class, object))
    then
      recipe := recipe - '{create,createAlone,drop}'::text[] || '{"dependent": true}';
    end if;
    recipes := recipes || (jsonb_build_object(
      'id', belay.object_id(class, object), 'remadeFrom', remade -> belay.object_id(class, object), 'properties', '{}'::jsonb) || recipe);
  end loop;
  return to_jsonb(recipes);
end
$$;
