-- Recipes for the kinds of object that migrations seldom touch.

create or replace function belay.function_name(routine oid)
returns text
language sql stable as $$
  select format('%s.%I', pronamespace::regnamespace, proname) from pg_proc where oid = routine
$$;

create or replace function belay.collation_sql(object oid)
returns text
language sql stable as $$
  select format('create collation %s.%I (%s)', collnamespace::regnamespace, collname, concat_ws(', ',
    'provider = ' || case collprovider when 'i' then 'icu' when 'b' then 'builtin' else 'libc' end,
    -- These columns differ between versions.
    'locale = ' || quote_literal(coalesce(whole ->> 'colllocale', whole ->> 'colliculocale')),
    'rules = ' || quote_literal(whole ->> 'collicurules'),
    'lc_collate = ' || quote_literal(collcollate), 'lc_ctype = ' || quote_literal(collctype),
    'version = ' || quote_literal(collversion), 'deterministic = ' || collisdeterministic))
  from pg_collation c, to_jsonb(c) whole
  where oid = object
$$;

create or replace function belay.cast_sql(object oid)
returns text
language sql stable as $$
  select format('create cast (%s as %s) %s%s', castsource::regtype, casttarget::regtype,
    case castmethod when 'f' then 'with function ' || castfunc::regprocedure when 'i' then 'with inout' else 'without function' end,
    case castcontext when 'a' then ' as assignment' when 'i' then ' as implicit' end)
  from pg_cast where oid = object
$$;

create or replace function belay.operator_definition(object oid)
returns text
language sql stable as $$
  select format('create operator %s.%s (%s)', oprnamespace::regnamespace, oprname, concat_ws(', ',
    'function = ' || belay.function_name(oprcode), 'leftarg = ' || nullif(oprleft, 0)::regtype, 'rightarg = ' || oprright::regtype,
    'commutator = ' || belay.operator_sql(oprcom), 'negator = ' || belay.operator_sql(oprnegate),
    'restrict = ' || belay.function_name(oprrest), 'join = ' || belay.function_name(oprjoin),
    case when oprcanhash then 'hashes' end, case when oprcanmerge then 'merges' end))
  from pg_operator where oid = object and oprcode <> 0
$$;

create or replace function belay.dictionary_sql(object oid)
returns text
language sql stable as $$
  select format('create text search dictionary %s (template = %s.%I%s)', object::regdictionary, tmplnamespace::regnamespace, tmplname,
    ', ' || dictinitoption)
  from pg_ts_dict d join pg_ts_template t on t.oid = dicttemplate where d.oid = object
$$;

-- A property for each kind of token.
create or replace function belay.mapping_properties(object oid)
returns jsonb
language sql stable as $$
  select coalesce(jsonb_object_agg('mapping for ' || alias,
    belay.property('objects', dictionaries, false, format('%s; alter %s add mapping for %I with %s', unset, target, alias, dictionaries))
      || jsonb_build_object('unset', unset)), '{}')
  from pg_ts_config, ts_token_type(cfgparser),
    lateral (
      select string_agg(mapdict::regdictionary::text, ', ' order by mapseqno) from pg_ts_config_map where mapcfg = object and maptokentype = tokid
    ) m (dictionaries),
    format('text search configuration %s', object::regconfig) target,
    format('alter %s drop mapping if exists for %I', target, alias) unset
  where oid = object and dictionaries is not null
$$;

-- Of a kind that is not listed here, it knows enough to take back the CREATE.
create or replace function belay.rare_recipe(class oid, object oid)
returns jsonb
language plpgsql stable as $$
declare
  keyword text := (select replace(type, 'foreign-data', 'foreign data') from pg_identify_object(class, object, 0));
  target text := (select keyword || ' ' || identity from pg_identify_object(class, object, 0));
  recipe jsonb;
  owner oid;
  properties jsonb := '{}';
begin
  if target is null then
    return null;
  end if;
  case class::regclass::text
  when 'pg_collation' then
    select belay.named(keyword, collnamespace, collname) || jsonb_build_object('stage', 'types', 'create', belay.collation_sql(object)), collowner
    into recipe, owner from pg_collation where oid = object;
  when 'pg_cast' then
    recipe := jsonb_build_object('create', belay.cast_sql(object));
  when 'pg_operator' then
    select jsonb_build_object('create', belay.operator_definition(object)), oprowner into recipe, owner from pg_operator where oid = object;
  when 'pg_ts_dict' then
    select belay.named(keyword, dictnamespace, dictname) || jsonb_build_object('create', belay.dictionary_sql(object)), dictowner
    into recipe, owner from pg_ts_dict where oid = object;
  when 'pg_ts_config' then
    select belay.named(keyword, cfgnamespace, cfgname)
        || jsonb_build_object('create', format('create %s (parser = %s.%I)', target, prsnamespace::regnamespace, prsname)),
      cfgowner, belay.mapping_properties(object)
    into recipe, owner, properties from pg_ts_config c join pg_ts_parser p on p.oid = cfgparser where c.oid = object;
  else
    null;
  end case;
  return jsonb_build_object('stage', 'objects', 'drop', format('drop %s if exists%s', keyword, substr(target, length(keyword) + 1)),
      'properties', properties || belay.comment_property(target, obj_description(object, class::regclass::text))
        || case when owner is null then '{}' else belay.owner_property(target, owner) end)
    || coalesce(recipe, '{}');
end
$$;
