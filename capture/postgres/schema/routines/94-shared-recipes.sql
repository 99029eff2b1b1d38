-- Recipes for a database and a role. Only comments, grants and default settings have a way back.

-- A value that lists names is stored with quotes that SET does not take.
create or replace function belay.setting_value_sql(name text, value text)
returns text
language sql immutable as $$
  select case when lower(name) !~ '^(search_path|temp_tablespaces|(session|local)_preload_libraries)$' then quote_literal(value) else (
    select coalesce(string_agg(quote_literal(coalesce(replace(item[1], '""', '"'), item[2])), ', ' order by n), '''''')
    from regexp_matches(value, '"((?:[^"]|"")*)"|([^\s,]+)', 'g') with ordinality i (item, n)) end
$$;

-- `alteration` is the statement up to SET or RESET.
create or replace function belay.setting_properties(alteration text, settings text[])
returns jsonb
language sql stable as $$
  select coalesce(jsonb_object_agg(alteration || ' ' || lower(option_name),
    belay.property('settings', option_value, false,
      format('%s set %I to %s', alteration, option_name, belay.setting_value_sql(option_name, option_value)))
    || jsonb_build_object('unset', format('%s reset %I', alteration, option_name))), '{}')
  from pg_options_to_table(settings)
$$;

create or replace function belay.database_recipe(object oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object('properties',
    belay.comment_property(target, shobj_description(object, 'pg_database'))
      || belay.grants_property(target, datacl, acldefault('d', datdba))
      || belay.setting_properties('alter ' || target, (select setconfig from pg_db_role_setting where setdatabase = object and setrole = 0)))
  from pg_database, format('database %I', datname) target
  where oid = object
$$;

create or replace function belay.role_recipe(object oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object('properties', belay.comment_property(target, shobj_description(object, 'pg_authid')) || (
    select coalesce(jsonb_object_agg(key, value), '{}')
    from pg_db_role_setting
    left join pg_database d on d.oid = setdatabase,
      jsonb_each(belay.setting_properties(concat('alter ', target, ' in database ' || quote_ident(datname)), setconfig))
    where setrole = object))
  from pg_roles, format('role %I', rolname) target
  where oid = object
$$;
